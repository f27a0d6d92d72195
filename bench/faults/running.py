"""The command lines of the fault benchmarks share this: their options, scratch folders and file of results."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import TypeVar

from bench.faults import measures, report
from bench.faults.measures import Row
from loopd.errors import UserError

Key = TypeVar("Key")
Result = TypeVar("Result")
Task = tuple[Row, Callable[[Path], Row]]  # the head of a row, and what measures the rest in a scratch folder


def parse(parser: argparse.ArgumentParser, results: Path) -> argparse.Namespace:
    add = parser.add_argument
    add("--jobs", type=int, default=1, help="cases at a time (default: 1)")
    add("--results", type=Path, default=results, metavar="FILE", help=f"default: .bench/{results.name}")
    add("--again", action="store_true", help="also measure what the results already hold")
    add("--checkout", type=Path, metavar="FOLDER", help="locate with the loopd in this checkout's .venv")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    return options


def python_of(checkout: Path | None) -> Path:
    python = checkout.absolute() / ".venv/bin/python" if checkout else Path(sys.executable)
    if not python.exists():
        raise UserError(f"{checkout} has no .venv.", "Run `make lint` there, which makes one.")
    return python


def insist_on_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder.", "Name a new or empty one.")


def in_scratch(tasks: Mapping[Key, Callable[[Path], Result]], jobs: int) -> Iterator[tuple[Key, Result]]:
    """Outside this project, whose pytest settings a repo below it would inherit."""

    def run(key: Key) -> tuple[Key, Result]:
        with tempfile.TemporaryDirectory(prefix="loopd-bench-", ignore_cleanup_errors=True) as folder:
            return key, tasks[key](Path(folder).resolve())

    pool = ThreadPoolExecutor(jobs)
    try:
        yield from (future.result() for future in as_completed([pool.submit(run, key) for key in tasks]))
    finally:
        pool.shutdown(cancel_futures=True)


def is_sound(tasks: Mapping[str, Callable[[Path], list[str]]], jobs: int) -> bool:
    sound = True
    for name, problems in in_scratch(tasks, jobs):
        print(f"{name}: {'; '.join(problems) or 'sound'}", flush=True)
        sound &= not problems
    return sound


def key_of(row: Row) -> tuple[str, ...]:
    return row["measure"], row["label"], row["id"]


def read_results(file: Path) -> dict[tuple[str, ...], Row]:
    """The latest row for each."""
    rows = map(json.loads, file.read_text("utf-8").splitlines()) if file.exists() else ()
    return {key_of(row): row for row in rows}


def scored(head: Row, task: Callable[[Path], Row], folder: Path) -> Row:
    try:
        return head | task(folder)
    except measures.NoResult as error:
        return {**head, "error": str(error)}


def measure(planned: Sequence[Task], results: Path, again: bool, jobs: int) -> list[Row]:
    """Give a row for each task. Those that `results` lacks are measured, and appended to it."""
    done = {} if again else read_results(results)
    results.parent.mkdir(parents=True, exist_ok=True)
    tasks = {key_of(head): partial(scored, head, task) for head, task in planned if key_of(head) not in done}
    for count, (key, row) in enumerate(in_scratch(tasks, jobs), 1):
        done[key] = row
        with results.open("a", encoding="utf-8") as file:
            print(json.dumps(row), file=file)
        print(f"{row['measure']} {count}/{len(tasks)} {row['id']}: {report.miss(row) or 'ok'}", file=sys.stderr)
    return [done[key_of(head)] for head, _ in planned]


def exit_with(main: Callable[[], int]) -> None:
    try:
        sys.exit(main())
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
