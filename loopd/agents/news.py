"""Which failures are an agent's to answer for: those that the stored runs do not show from before its work."""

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

Trouble = tuple[str, str]  # an invariant, and "failed" or how it slipped past the ratchet


def troubles(record: Record) -> set[Trouble]:
    failed = {(found.id, "failed") for found in record.end.findings if found.verdict == "failed" and found.blocking}
    return failed | {(slip.id, slip.change) for slip in record.all(e.Ratcheted)}


def new_troubles(record: Record, store: Store, came_before: Callable[[e.RunStarted], bool]) -> set[Trouble]:
    """One is old if a run before the agent's work had it, and no run since has been free of it."""
    new, undecided = set[Trouble](), troubles(record)
    for row in reversed(store.rows()[-SEARCHED_RUNS:]):
        if not undecided:
            break
        with suppress(UserError, ValueError):
            if row["run_id"] != record.start.run_id and (earlier := store.read(row["run_id"])):
                had = troubles(earlier)
                held = {found.id for found in earlier.end.findings if found.verdict in ("passed", "flaky")}
                new |= {trouble for trouble in undecided - had if trouble[0] in held}
                undecided -= new | (had if came_before(earlier.start) else set())
    return new | undecided


def before_work(transcript: object, first_stop: float) -> Callable[[e.RunStarted], bool]:
    """The transcript says when the session began. Without one, all that is known is when it first stopped."""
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
