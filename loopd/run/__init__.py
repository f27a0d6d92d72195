"""One run from end to end: its objects, recovery, memory, and the entry in LOOP.md."""
