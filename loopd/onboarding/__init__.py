"""`loopd init` and `loopd doctor` get a project going."""
