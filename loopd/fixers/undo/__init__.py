"""Undo is the built-in fixer that undoes part of the change that broke an invariant."""
