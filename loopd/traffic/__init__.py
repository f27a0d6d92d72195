"""Record the requests that a suite makes, replay them, and compare the replies."""
