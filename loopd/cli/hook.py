"""`loopd hook` answers Claude Code's Stop event."""

import click

from loopd.agents.stop_hook import answer


# A usage error exits 2, which Claude Code takes for a block. So click is given nothing that it could refuse.
@click.command("hook", context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[--config FILE]")
@click.pass_context
def command(context: click.Context, words: tuple[str, ...]) -> None:
    if {"-h", "--help"}.intersection(words):
        click.echo(context.get_help())
    else:
        answer(words)
