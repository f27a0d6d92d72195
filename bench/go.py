"""Plant faults in the Go example, and take each from red to green: python -m bench.go

Each fault is in a repo's only commit, so that ranking has no history. A scripted provider gives the fix only if the
prompt shows the faulty line. With --fixer undo the fault is a later commit. With --fixer search nobody knows the fix.
Go is taken from PATH. Its cache is kept in .bench/, and filling that takes most of a minute the first time.
"""

import io
import os
import resource
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import click

from tests.support.examples import EXAMPLES
from tests.support.project import Project, Ran
from tests.support.provider import ScriptedProvider, patch

CACHE = Path(__file__).resolve().parents[1] / ".bench" / "go-cache"
TARGETS = {"build": {"build": "go build -o parcels .", "start": "./parcels"}, "run": {"start": "go run ."}}


class Fault(NamedTuple):
    file: str
    good: str
    bad: str


FAULTS = {
    "rounding": Fault("rates/weight.go", "grams%1000 != 0", "grams%1000 > 1"),
    "boundary": Fault("rates/price.go", "parcel.Grams > maxGrams", "parcel.Grams >= maxGrams"),
    "constant": Fault("rates/price.go", "expressPercent = 150", "expressPercent = 105"),
    "call": Fault("rates/zones.go", "strings.ToUpper(country)", "strings.TrimSpace(country)"),
    "filter": Fault("store/bookings.go", "customer && !booking", "customer || !booking"),
    "statement": Fault("store/bookings.go", "\tbooking.cancelled = true\n\treturn booking.C", "\treturn booking.C"),
    "guard": Fault("handlers.go", 'wanted.Customer == ""', 'wanted.Country == ""'),
}


def mend(home: Path, fault: Fault, command: str, fixer: str, own_cache: bool) -> Ran:
    project = Project(home, "parcels")
    project.env |= {"GOCACHE": str(CACHE), "GOTOOLCHAIN": "local", "GOPROXY": "off"}
    shutil.copytree(EXAMPLES / "parcels", project.root, dirs_exist_ok=True)
    good = project.read(fault.file)
    fix = patch(fault.file, good.replace(fault.good, fault.bad), good)
    provider = ScriptedProvider(lambda request: fix if fault.bad.split("\n")[0].strip() in request.prompt else "")
    try:
        project.configure(
            target={**TARGETS[command], "ready": "/health", "disposable": True},
            fixer={"order": ["scripted" if fixer == "scripted" else "builtin"], "undo": "land"},
            providers={"scripted": provider.table()},
        )
        if fixer == "search":
            project.configure(fixer={"search": "propose"})
        if not own_cache:
            project.configure(target={"writable": [str(CACHE)]})
        since = ["--since", project.commit("Send parcels")] if fixer == "undo" else []
        project.replace(fault.file, fault.good, fault.bad)
        project.commit("Change the service")
        with redirect_stdout(io.StringIO()):
            project.loopd("run", *since, start_new_session=True)  # a child, so that its CPU counts
            return project.loopd("show", "--json", start_new_session=True)
    finally:
        provider.close()


def first_suspects(record: object) -> list[dict[str, str]]:
    """Find the first ranking in a run's events."""
    if isinstance(record, dict) and record.get("suspects"):
        return record["suspects"]
    parts = record.values() if isinstance(record, dict) else record if isinstance(record, list) else ()
    return next(filter(None, map(first_suspects, parts)), [])


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


@click.command(help=__doc__)
@click.option("--fault", "names", multiple=True, type=click.Choice(list(FAULTS)), help="Default: all.")
@click.option("--command", type=click.Choice(list(TARGETS)), help="Default: the two in turns.")
@click.option("--fixer", type=click.Choice(["scripted", "undo", "search"]), default="scripted")
@click.option("--own-cache", is_flag=True, help="Let the sandbox fill a cache of its own, as it does by default.")
def main(names: tuple[str, ...], command: str | None, fixer: str, own_cache: bool) -> None:
    if not shutil.which("go"):
        raise click.ClickException("Go is not on PATH. Install 1.20 or later.")
    CACHE.mkdir(parents=True, exist_ok=True)
    print("| Fault | Command | Traced | Place of the right file | Outcome | CPU seconds |\n|---|---|---|---|---|---|")
    first = fixed = 0
    success = "proposed" if fixer == "search" else "fixed"
    for number, name in enumerate(names := names or tuple(FAULTS)):
        chosen, began = command or list(TARGETS)[number % 2], cpu_seconds()
        with tempfile.TemporaryDirectory(prefix="go-") as home:
            ran = mend(Path(os.path.realpath(home)), FAULTS[name], chosen, fixer, own_cache)
        files = list(dict.fromkeys(suspect["file"] for suspect in first_suspects(ran.json["events"])))
        place = files.index(FAULTS[name].file) + 1 if FAULTS[name].file in files else None
        is_traced = all(note["topic"] != "trace" for note in ran.json["notes"])
        first, fixed = first + (place == 1), fixed + (ran.outcome == success)
        cells = (name, chosen, "yes" if is_traced else "no", place, ran.outcome, f"{cpu_seconds() - began:.0f}")
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        for note in ran.json["notes"]:
            print(note["text"], file=sys.stderr)
    print(f"\nRight file first: {first} of {len(names)}. {success.title()}: {fixed} of {len(names)}.")
    sys.exit(fixed < len(names))


if __name__ == "__main__":
    main()
