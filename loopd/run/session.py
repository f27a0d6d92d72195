"""A run from end to end: lock, recover, do the command, write it down, and put everything back."""

import hashlib
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress

from loopd import __version__
from loopd.config.load import Settings
from loopd.errors import Busy, CannotJudge, Interrupted, OverBudget, UserError
from loopd.repo.git import Repo
from loopd.repo.workspace import run_branch
from loopd.run import commands
from loopd.run.parts import Parts
from loopd.run.pruning import prune
from loopd.run.request import Request
from loopd.state.events import Emit, Outcome, RunEnded, RunStarted
from loopd.state.record import Record
from loopd.system import lock
from loopd.system.files import write_whole
from loopd.system.process import uninterrupted

_LEFT_HALF_DONE = {"publish", "edits", "service", "landing"}


def execute(request: Request, repo: Repo, settings: Settings, views: Iterable[Emit] = ()) -> Record:
    """Whatever happens, including a stop signal under `process.stoppable`, comes back as the record's outcome."""
    parts = Parts(request, repo, settings, views)
    target, branch = settings.config.target, repo.branch()
    start = RunStarted(
        run_id=parts.run_id,
        command=request.command,
        trigger=request.trigger,
        version=__version__,
        head=repo.head(),
        branch=branch and branch.removeprefix("refs/heads/"),
        target=target.start or target.url or "no target",
        project=settings.from_root(),
    )
    try:
        with lock.held(repo.home):
            _run_locked(parts, start)
    except (Exception, Interrupted) as error:
        parts.journal.store = None
        if not parts.journal.record.events:
            parts.journal.record.events.append(parts.journal.clean(start))
        if not parts.journal.record.has_ended:
            parts.journal.emit(_ending_for(parts, error))
    return parts.journal.record


def _run_locked(parts: Parts, start: RunStarted) -> None:
    journal, ledger = parts.journal, parts.ledger
    journal.store = parts.store
    journal.emit(start)
    try:
        with parts.cleanup:
            _begin(parts)
            try:
                end, noteworthy = _command(parts)
            except (Interrupted, OSError):
                _restore_deployment(parts)
                raise
            except Exception as error:
                end = _ending_for(parts, error)
                # Bad input changes nothing. Anything that got as far as a patch is written down.
                noteworthy = start.command == "run" and (end.outcome != "error" or bool(journal.record.iterations))
            end = _finish(parts, end, noteworthy)
    except OSError:
        raise  # a full disk, most likely: the ledger stays, and the next run treats this one as killed
    except (Exception, Interrupted) as error:
        end = _ending_for(parts, error)
    with uninterrupted():
        journal.emit(end)
        parts.store.list_run(journal.record)
        if (ledger.get("run") or {}).get("run_id") == parts.run_id and not _LEFT_HALF_DONE.intersection(ledger.names()):
            ledger.drop("run")
    prune(parts.repo, parts.store, parts.config.loop.keep_runs)


def _begin(parts: Parts) -> None:
    if parts.ledger.names():
        from loopd.run.recovery import recover

        recover(parts.repo, parts.ledger, parts.store, parts.shell, parts.journal)
    parts.ledger.put("run", {"run_id": parts.run_id})
    if parts.request.command != "check":
        parts.store.unrecorded.put(parts.run_id, {"project": parts.settings.from_root()})
    if problem := _restore_deployment(parts):
        raise CannotJudge(problem, "Deploy your branch by hand, then run `loopd reset`.")


def _command(parts: Parts) -> tuple[RunEnded, bool]:
    if parts.request.command in ("run", "check"):
        return commands.verify_and_mend(parts)
    from loopd.run import replay

    return (replay.apply if parts.request.command == "apply" else replay.revert)(parts)


def _finish(parts: Parts, end: RunEnded, noteworthy: bool) -> RunEnded:
    if end.outcome == "proposed":
        end = end.model_copy(update={"branch": run_branch(parts.run_id)})
    try:
        if parts.request.command != "check":
            _write_down(parts, _as_if_ended(parts, end) if noteworthy else None, end.outcome != "error")
    finally:
        problem = _restore_deployment(parts)  # last, so that the URL serves the very commit that the branch is at
    if problem:
        end = end.model_copy(update={"outcome": "error", "message": f"{problem}\nThe next run will try again."})
    if end.branch:
        end = end.model_copy(update={"branch_commit": parts.repo.resolve(f"refs/heads/{end.branch}")})
    if parts.config.commands.after and parts.request.command == "run" and (noteworthy or end.outcome == "green"):
        _after(parts, _as_if_ended(parts, end))
    return end.model_copy(update={"at": time.time()})


def _as_if_ended(parts: Parts, end: RunEnded) -> Record:
    return Record([*parts.journal.record.events, parts.journal.clean(end)])


def _write_down(parts: Parts, record: Record | None, with_backlog: bool) -> None:
    """This run's entry, after those of runs that were interrupted before they could write their own."""
    store, logbook, project = parts.store, parts.logbook, parts.settings.from_root()
    owing = [name for name in store.unrecorded.names() if (store.unrecorded.get(name) or {}).get("project") == project]
    backlog = [name for name in owing if name != parts.run_id] if record or with_backlog else []
    records = [each for each in (*map(store.read, backlog), record) if each]
    if parts.request.propose and record and record.end.branch and parts.config.loop.commit_log:
        logbook.commit_on(record.end.branch, records)
    elif records:
        for each in records:
            logbook.append(each)
        if not parts.request.propose:
            logbook.commit(records[-1])
    for name in (*backlog, parts.run_id):
        store.unrecorded.drop(name)


def _restore_deployment(parts: Parts) -> str | None:
    """Gives what went wrong, if anything did."""
    if not parts.config.target.deploy or not parts.ledger.get("deploy"):
        return None
    from loopd.targets.deployed import Deployed

    try:
        if isinstance(parts.target, Deployed) and (told := parts.target.restore()):
            parts.journal.note("deploy", told)
    except UserError as error:
        return f"The URL may still serve one of loopd's patches, since deploying the branch failed.\n{error.problem}"
    return None


def _after(parts: Parts, record: Record) -> None:
    from loopd.reports.markdown import entry

    file = parts.store.runs / parts.run_id / "entry.md"
    write_whole(file, entry(record).encode())
    end = record.end
    aimed_at = sorted({each for patch in record.patches for each in patch.tried.invariants})
    env = {
        "LOOPD_OUTCOME": end.outcome,
        "LOOPD_BRANCH": end.branch or record.start.branch or "",
        "LOOPD_ENTRY": str(file),
        "LOOPD_FAILURE": hashlib.sha256("\n".join(aimed_at).encode()).hexdigest()[:10] if aimed_at else "",
    }
    command = parts.config.commands.after or ""
    done = parts.shell.run(command, parts.repo.root, env, outcome=end.outcome, branch=env["LOOPD_BRANCH"])
    if not done.ok:
        parts.journal.note("after", parts.shell.failure("commands.after", done))


def _ending_for(parts: Parts, error: BaseException) -> RunEnded:
    known = parts.journal.record.end.findings
    if isinstance(error, Interrupted):
        message = f"Stopped by signal {error.signal_number}."
        return RunEnded(outcome="interrupted", signal=error.signal_number, findings=known, message=message)
    outcome: Outcome = "error"
    if isinstance(error, UserError):
        outcome = "busy" if isinstance(error, Busy) else "inconclusive" if isinstance(error, CannotJudge) else "error"
        message = str(error)
    elif isinstance(error, OverBudget):
        outcome, message = "inconclusive", f"Stopped early: {error}."
    elif isinstance(error, OSError):
        message = (
            f"The system refused an operation: {error}.\nCheck free disk space and permissions, then run it again."
        )
    else:
        file = parts.store.runs / parts.run_id / "traceback.txt"
        with suppress(OSError):
            details = parts.journal.redactor.text("".join(traceback.format_exception(error)))
            write_whole(file, details.encode(errors="replace"))
        message = f"loopd met a bug of its own: {error!r}.\nPlease report it, with {file}."
    return RunEnded(outcome=outcome, message=message, findings=known)
