"""One run from end to end: wiring, recovery, memory, and the entry in LOOP.md."""
