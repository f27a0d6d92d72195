"""`loopd demo`."""

import os
import sys
import tempfile
from pathlib import Path

import click

from loopd.cli import options, output
from loopd.cli.running import perform
from loopd.demo.build import build
from loopd.reports.log import print_lines
from loopd.run.request import Request


@click.command("demo")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@options.as_json
def command(folder: Path | None, as_json: bool) -> None:
    folder = (folder or Path(tempfile.mkdtemp(prefix="loopd-demo-")) / "market").resolve()
    build(folder)
    os.chdir(folder)
    # The example runs on loopd's own Python, and no setting meant for a real project may steer it.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    for name in [name for name in os.environ if name.startswith("LOOP_")]:
        del os.environ[name]
    record = perform(Request("run"), *options.open_project(None), log_format="text")
    print_lines([(f"The repo is {folder}. Read its LOOP.md and `git log`.", "")], sys.stderr)
    output.conclude(record, as_json)
