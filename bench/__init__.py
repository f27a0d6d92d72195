"""The benchmarks. README.md gives their methods."""
