"""This package asks a language model for a patch, through its server's SDK."""
