"""Serve a commit at a URL."""
