"""The fault benchmark. bench/README.md gives its method."""
