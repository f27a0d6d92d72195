"""One run: the parts that the loop is handed, and their wiring."""
