"""Find the failures that an agent must answer for: those that the stored runs do not show from before its work."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path

from loopd.errors import UserError
from loopd.state import events as e
from loopd.state.record import Record
from loopd.state.store import Store

SEARCHED_RUNS = 500
_DURING_WORK = ("mcp", "save")  # triggers of runs that see an agent's work half done

Failure = tuple[str, str]  # an invariant, and "failed" or how it slipped past the ratchet


def failures_in(record: Record) -> set[Failure]:
    failed = {(found.id, "failed") for found in record.end.findings if found.verdict == "failed" and found.blocking}
    return failed | {(slip.id, slip.change) for slip in record.all(e.Ratcheted)}


def new_failures(record: Record, store: Store, came_before: Callable[[e.RunStarted], bool]) -> set[Failure]:
    """Leave out each failure that a run before the agent's work had, unless a run since has been free of it."""
    new, undecided = set[Failure](), failures_in(record)
    for row in reversed(store.rows()[-SEARCHED_RUNS:]):
        if not undecided:
            break
        with suppress(UserError, ValueError):
            if row["run_id"] != record.start.run_id and (earlier := store.read(row["run_id"])):
                had = failures_in(earlier)
                held = {found.id for found in earlier.end.findings if found.verdict in ("passed", "flaky")}
                new |= {failure for failure in undecided - had if failure[0] in held}
                undecided -= new | (had if came_before(earlier.start) else set())
    return new | undecided


def before_work(transcript: object, first_stop: float) -> Callable[[e.RunStarted], bool]:
    """Make the test for a run that came before the session, which began with its transcript or else its first stop."""
    if began := _first_timestamp(transcript):
        return lambda start: start.at < began
    return lambda start: start.at < first_stop and start.trigger not in _DURING_WORK


def _first_timestamp(transcript: object) -> float | None:
    if not isinstance(transcript, str):
        return None
    with suppress(OSError, ValueError, RuntimeError), Path(transcript).expanduser().open("rb") as stream:
        for line in islice(stream, 50):
            with suppress(ValueError, LookupError, TypeError):
                return datetime.fromisoformat(json.loads(line)["timestamp"]).timestamp()
    return None
