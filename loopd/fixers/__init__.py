"""Ask providers for a patch."""
