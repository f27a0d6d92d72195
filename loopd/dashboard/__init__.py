"""Read-only pages over the stored runs."""
