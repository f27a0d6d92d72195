"""The command line. Each command's module is light, and imports what it needs when it runs."""

import atexit
import gc
import sys
from importlib import import_module

import click

from loopd import __version__
from loopd.errors import UserError

COMMANDS = (
    "run",
    "check",
    "demo",
    "init",
    "doctor",
    "log",
    "show",
    "apply",
    "revert",
    "reset",
    "watch",
    "ui",
    "mcp",
    "hook",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"loopd.cli.{cmd_name}").command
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
        from loopd.cli.output import fail

        fail(error, as_json="--json" in sys.argv, command=next((word for word in sys.argv if word in COMMANDS), ""))
    except click.Abort:
        sys.exit(130)
