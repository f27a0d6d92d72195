"""This folder holds the patch, and the gate that it must pass."""
