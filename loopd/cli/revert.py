from loopd.cli import replaying

command = replaying.command("revert", "Undo the patches that a run landed, with revert commits.")
