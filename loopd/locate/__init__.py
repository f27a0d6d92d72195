"""Build the failure bundle: suspects, history and the failing tests."""
