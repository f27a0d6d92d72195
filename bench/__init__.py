"""Benchmarks. They are not shipped in the wheel."""
