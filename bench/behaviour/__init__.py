"""This benchmark measures `loopd diff`. README.md gives the method."""
