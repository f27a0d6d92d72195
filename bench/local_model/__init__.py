"""This benchmark puts ten one-line faults to a real model."""
