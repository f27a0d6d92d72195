"""Getting a project going: `loopd init` and `loopd doctor`."""
