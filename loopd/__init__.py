"""A write-verify-fix loop for live services. The public surface is the command line."""

__version__ = "0.1.0"
