"""A patch, and the gate that it must pass."""
