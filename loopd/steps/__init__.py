"""What the loop is handed: each takes one step of it."""
