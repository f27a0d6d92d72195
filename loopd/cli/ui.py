"""`loopd ui`."""

from pathlib import Path

import click

from loopd.cli import options


@click.command("ui")
@click.option("--port", type=click.IntRange(0, 65535), default=8377, help="Default: 8377. With 0, any free one.")
@options.config
def command(port: int, config: Path | None) -> None:
    import time
    from contextlib import suppress

    from loopd.dashboard.server import serving
    from loopd.errors import Interrupted
    from loopd.system.process import stoppable

    repo, settings = options.open_project(config)
    with suppress(Interrupted), stoppable(), serving(repo, settings, port) as url:
        click.echo(f"The dashboard is at {url}")
        while True:
            time.sleep(1)
