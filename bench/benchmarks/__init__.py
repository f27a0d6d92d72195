"""Each module here is a benchmark, and its name is the one that the runner takes."""
