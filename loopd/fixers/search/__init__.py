"""Search is the built-in fixer that tries small edits in the suspect code."""
