"""What runs inside pytest, in the Python of the user: 3.9 and later, with the standard library and pytest only."""
