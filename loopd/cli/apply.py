"""`loopd apply`."""

from loopd.cli.running import about_a_run

command = about_a_run("apply")
