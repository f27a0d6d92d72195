"""The command line. A command's module is imported only when that command is chosen."""

import atexit
import gc
import sys
from importlib import import_module

import click
from click.shell_completion import CompletionItem

from loopd import __version__
from loopd.errors import UserError
from loopd.fixers.command.marker import is_in_a_checkout
from loopd.suites.boot import head_start

# `loopd --help` reads this table, so that it imports no command.
COMMANDS = {
    "run": "Verify the invariants, and mend those that fail.",
    "check": "Verify only: no provider, no commit, nothing written in the tree.",
    "status": "Say whether anything needs doing, and what. Runs nothing.",
    "baseline": "Record the invariants that fail today, so that only new failures block.",
    "diff": "Show the replies that differ between a commit and the working tree. Default: the last green commit.",
    "strength": "Plant faults in the lines that the invariants run, and show those that none catches.",
    "draft": "Write first invariants from what the service answers. With a SENTENCE, a model writes one.",
    "demo": "Watch the loop mend a small market service. Needs no key.",
    "init": "Try the project's service and tests, and write loopd.toml for them.",
    "doctor": "Check config, git, target, suite and providers, and say how to mend each.",
    "log": "List past runs, newest first, with totals.",
    "show": "Show a run's whole decision trace. Default: the latest.",
    "apply": "Land the patches that a run proposed, verifying them again.",
    "dismiss": "Turn down the patches that a run proposed.",
    "revert": "Undo the patches that a run landed, with revert commits.",
    "reset": "Clear loopd's own state. LOOP.md, your files and branches of proposals stay.",
    "watch": "Keep verifying: on commits, saves and schedules.",
    "ui": "Serve the dashboard on this machine, read-only.",
    "mcp": "Serve loopd's tools to a coding agent, over stdio.",
    "hook": "A Stop hook for Claude Code: hand the agent what it has broken.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [CompletionItem(name, help=text) for name, text in COMMANDS.items() if name.startswith(incomplete)]
        return [*names, *click.Command.shell_complete(self, ctx, incomplete)]

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if is_in_a_checkout() and not ctx.resilient_parsing:
            if args[0] == "hook":
                ctx.exit()
            raise UserError("loopd does not run in a checkout that it made for an agent.", "Run $LOOPD_CHECK instead.")
        if args[0] in ("run", "check") and not ctx.resilient_parsing:
            head_start()  # pytest boots while the command is imported
        return super().resolve_command(ctx, args)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"loopd.cli.{cmd_name}").command
        command.help = COMMANDS[cmd_name]
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="loopd")
def cli() -> None:
    """Keep the invariants of a live service true: verify, find the fault, patch, and prove it."""


def main() -> None:
    # Most objects come from imports and live to the end. Collecting among them costs a sixth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")  # cron's locale may be plain ASCII
    try:
        sys.exit(cli.main(prog_name="loopd", standalone_mode=False) or 0)
    except (UserError, click.ClickException) as error:
        from loopd.cli.output import fail  # noqa: PLC0415

        fail(error, as_json="--json" in sys.argv, command=next((word for word in sys.argv if word in COMMANDS), ""))
    except click.Abort:
        sys.exit(130)
