"""This folder goes on the PYTHONPATH of the suite, so it holds one uniquely named package and nothing else."""
