"""Write first invariants, and find out whether invariants can fail."""
