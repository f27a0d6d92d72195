"""This benchmark counts the deliberate changes that loopd undoes."""
