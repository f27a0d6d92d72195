"""`loopd watch`: triggers, notices and the dashboard."""
