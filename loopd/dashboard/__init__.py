"""The dashboard serves read-only pages over the stored runs."""
