"""`loopd demo`."""

import os
import sys
import tempfile
from pathlib import Path

import click

from loopd.cli import options, output
from loopd.cli.running import perform
from loopd.demo.build import build
from loopd.fixers.llm import presets
from loopd.run.request import Request
from loopd.state.record import Record


@click.command("demo")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@options.as_json
def command(folder: Path | None, as_json: bool) -> None:
    folder = (folder or Path(tempfile.mkdtemp(prefix="loopd-demo-")) / "market").resolve()
    green = build(folder)
    os.chdir(folder)
    # The example runs on loopd's own Python. Of the settings meant for a real project, only models' names apply.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # whichever happen to be installed beside loopd
    for name in [name for name in os.environ if name.startswith("LOOP_") and not name.endswith("_MODEL")]:
        del os.environ[name]
    record = _mend(green)
    output.note(f"The repo is {folder}. Read its LOOP.md and `git log`.")
    output.finish(record, as_json)


def _mend(green: str) -> Record:
    """Ask the models whose keys are set, and use undo for whatever they leave failing."""
    _, settings = options.open_project(None)
    chain = presets.resolve(settings.config, settings.environ, settings.dotenv)
    if models := [each for each in chain if isinstance(each, presets.Endpoint) and not each.unusable]:
        output.note(f"{models[0].key_name} is set, so a model writes the patches. With no key, bisect and undo do.")
        record = _run(green, [model.name for model in models])
        if record.end.outcome not in ("red", "proposed"):
            return record
        output.note("Some invariants still fail. Trying bisect and undo.")
    return _run(green, [presets.BUILTIN])


def _run(green: str, providers: list[str]) -> Record:
    os.environ["LOOP_PROVIDER_ORDER"] = ",".join(providers)
    return perform(Request("run", since=green), *options.open_project(None), log_format="text")
