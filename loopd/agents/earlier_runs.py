"""Ask the stored runs which failures were there before an agent began."""

from collections.abc import Callable, Collection
from contextlib import suppress

from loopd.errors import UserError
from loopd.results import START
from loopd.state import events as e
from loopd.state.record import Record
from loopd.state.store import Store

SEARCHED_RUNS = 500
_DURING_WORK = ("mcp", "save")  # triggers of runs that see an agent's work half done

Failure = tuple[str, str]  # an invariant, and "failed" or how it was loosened


def failures_in(record: Record) -> set[Failure]:
    """Give the run's failures, with those that a baseline knows."""
    counted = (found for found in record.end.findings if found.blocking or found.known)
    failed = {(found.id, "failed") for found in counted if found.verdict == "failed"}
    return failed | {(slip.id, slip.change) for slip in record.all(e.Ratcheted)}


def broke_the_start(record: Record) -> bool:
    return (START, "failed") in failures_in(record)


def new_failures(
    record: Record, store: Store, came_before: Callable[[e.RunStarted], bool], known_before: Collection[str]
) -> set[Failure]:
    """Give the run's failures, except those that an earlier run or baseline had and that have not passed since."""
    new, undecided = set[Failure](), failures_in(record)
    project = record.start.project
    ours = [row for row in store.rows() if row.get("project", project) == project and not row.get("other_target")]
    for row in reversed(ours[-SEARCHED_RUNS:]):
        if not undecided:
            break
        with suppress(UserError, ValueError):
            if row["run_id"] != record.start.run_id and (earlier := store.read(row["run_id"])):
                had = failures_in(earlier)
                held = {found.id for found in earlier.end.findings if found.verdict in ("passed", "flaky")}
                if any(found.verdict in ("passed", "flaky", "failed") for found in earlier.end.findings):
                    held.add(START)  # unless it is among that run's failures
                new |= {failure for failure in undecided - had if failure[0] in held}
                undecided -= new | (had if came_before(earlier.start) else set())
    return new | (undecided - {(invariant, "failed") for invariant in known_before})


def before_work(began: float | None, first_stop: float) -> Callable[[e.RunStarted], bool]:
    """Make a test for whether a run came before the agent began. If that time is unknown, use its first stop."""
    if began:
        return lambda start: start.at < began
    return lambda start: start.at < first_stop and start.trigger not in _DURING_WORK
