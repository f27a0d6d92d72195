"""The only place that spawns, waits, polls, locks or writes by rename."""
