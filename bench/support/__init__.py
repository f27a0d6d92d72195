"""What the benchmarks share: a repo, a scripted provider, a database server and installs."""
