"""Run the invariants and give each a verdict."""
