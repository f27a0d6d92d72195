"""This runs inside pytest, in the user's Python: 3.9 and later, with the standard library and pytest only."""
