"""Run benchmarks of loopd through its command line. bench/README.md gives their methods."""

import json
import pkgutil
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib import import_module
from pathlib import Path

import click

from bench import benchmarks, report
from bench.case import SETS, Case, Row
from bench.support.commands import CACHE, ROOT, NoResult
from bench.support.project import Project

NAMES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
Folder = click.Path(file_okay=False, resolve_path=True, path_type=Path)

Task = tuple[Case, Path]  # with the checkout whose loopd is measured


def python_of(checkout: Path) -> Path:
    return Path(sys.executable) if checkout == ROOT else checkout / ".venv/bin/python"


def measure(case: Case, checkout: Path, keep: bool) -> Row:
    # Outside this project, whose pytest settings a repo below it would inherit.
    home = Path(tempfile.mkdtemp(prefix="loopd-bench-")).resolve()
    head = {"id": case.id, "set": case.set, "group": case.group, "checkout": str(checkout)}
    try:
        return head | case.measure(Project(home, python_of(checkout)))
    except NoResult as error:
        return head | {"error": str(error)}
    finally:
        if keep:
            click.echo(f"{case.id} is kept in {home}", err=True)
        else:
            shutil.rmtree(home, ignore_errors=True)


def measure_all(tasks: list[Task], file: Path, jobs: int, keep: bool) -> None:
    """Append each row as it comes, so that an interrupted run can resume."""
    file.parent.mkdir(parents=True, exist_ok=True)
    pool = ThreadPoolExecutor(jobs)
    try:
        for count, future in enumerate(as_completed([pool.submit(measure, *task, keep) for task in tasks]), 1):
            row = future.result()
            with file.open("a", encoding="utf-8") as stream:
                print(json.dumps(row), file=stream)
            click.echo(f"{file.stem} {count}/{len(tasks)} {row['id']}: {report.what_went_wrong(row) or 'ok'}", err=True)
    finally:
        pool.shutdown(cancel_futures=True)


def stored(file: Path, tasks: list[Task]) -> dict[Task, Row]:
    """Give the latest row of each task that has one."""
    lines = file.read_text("utf-8").splitlines() if file.exists() else []
    rows = {(row["id"], row["checkout"]): row for row in map(json.loads, lines)}
    return {(case, checkout): row for case, checkout in tasks if (row := rows.get((case.id, str(checkout))))}


@click.command(help=f"{__doc__}\n\nNAME is one of {', '.join(NAMES)}.")
@click.argument("names", nargs=-1, required=True, type=click.Choice(NAMES), metavar="NAME...")
@click.option("--set", "chosen_set", type=click.Choice([*SETS, "all"]), default="tuning", show_default=True)
@click.option("--only", multiple=True, metavar="TEXT", help="Only the cases whose id holds this. May be repeated.")
@click.option("--jobs", type=click.IntRange(min=1), default=1, metavar="N", help="Cases at a time, unless timed.")
@click.option("--again", is_flag=True, help="Also measure the cases that have a result.")
@click.option("--report", "only_report", is_flag=True, help="Print the results so far, and measure nothing.")
@click.option("--list", "only_list", is_flag=True, help="List the cases, and measure nothing.")
@click.option("--keep", is_flag=True, help="Keep each case's repo, to look at.")
@click.option("--checkout", "checkouts", multiple=True, type=Folder, help="Use its .venv's loopd. May be repeated.")
@click.option("--results", type=Folder, default=CACHE / "results", help="Default: .bench/results.")
def main(
    names: tuple[str, ...],
    chosen_set: str,
    only: tuple[str, ...],
    jobs: int,
    again: bool,
    only_report: bool,
    only_list: bool,
    keep: bool,
    checkouts: tuple[Path, ...],
    results: Path,
) -> None:
    for checkout in checkouts:
        if not only_report and not python_of(checkout).exists():
            raise click.UsageError(f"{checkout} has no .venv. Run `make lint` there, which makes one.")

    def is_chosen(case: Case) -> bool:
        return (not case.set or chosen_set in (case.set, "all")) and any(text in case.id for text in only or [""])

    modules = {name: import_module(f"{benchmarks.__name__}.{name}") for name in names}
    cases = {name: list(filter(is_chosen, module.cases())) for name, module in modules.items()}
    if not any(cases.values()):
        raise click.UsageError("--set and --only choose no case. See --list --set all.")
    has_failed = False
    for name, module in modules.items():
        if only_list:
            click.echo("\n".join(f"{name:18}{case.set:10}{case.id}" for case in cases[name]))
            continue
        file = results / f"{name}.jsonl"
        tasks = [(case, checkout) for case in cases[name] for checkout in checkouts or [ROOT]]
        if not only_report:
            done = {} if again else stored(file, tasks)
            left = [task for task in tasks if task not in done]
            measure_all(left, file, 1 if getattr(module, "TIMED", False) else jobs, keep)
        rows = list(stored(file, tasks).values())
        click.echo(report.markdown(name, rows, getattr(module, "FIGURES", None)) + "\n")
        has_failed |= any("error" in row for row in rows)
    sys.exit(has_failed)


if __name__ == "__main__":
    main(prog_name="python -m bench")
