"""Watch which lines of the live service each invariant executes."""
