"""One request to a model's server, through its SDK."""
