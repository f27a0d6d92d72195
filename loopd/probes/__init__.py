"""Code that runs inside the user's processes. It must work on Python 3.9, without loopd installed."""
