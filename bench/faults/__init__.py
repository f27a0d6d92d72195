"""Open-source services with a fault in them, and the means to judge and score what loopd does there."""
