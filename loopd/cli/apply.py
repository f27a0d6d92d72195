from loopd.cli import replaying

command = replaying.command("apply", "Land the patches that a run proposed, verifying them again.")
