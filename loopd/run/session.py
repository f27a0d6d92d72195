"""A run from end to end: lock, recover, do the command, write it down, and put everything back."""

import errno
import hashlib
import time
import traceback
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import cache, partial
from typing import TYPE_CHECKING

from loopd import __version__
from loopd.config.load import Settings
from loopd.errors import Busy, CannotJudge, Interrupted, OverBudget, UserError
from loopd.fixers.llm import presets
from loopd.repo.git import Repo
from loopd.repo.workspace import run_branch
from loopd.reports import words
from loopd.reports.entry import entry
from loopd.run import commands, proposals, review_refs
from loopd.run.baseline import Baseline
from loopd.run.check_in_progress import CheckInProgress
from loopd.run.check_summary import config_file, config_flag
from loopd.run.context import Context
from loopd.run.loop_md import LoopMd
from loopd.run.pruning import prune
from loopd.run.recovery import forget_run
from loopd.run.request import Request
from loopd.state.check_log import CheckLog
from loopd.state.events import Emit, Outcome, Ratcheted, RunEnded, RunStarted, UncommittedSeen
from loopd.state.notes import NoteFolder
from loopd.state.record import Record
from loopd.state.store import Journal, Store
from loopd.steps.last_green import LastGreenCheck
from loopd.steps.runner import Runner
from loopd.steps.verifier import Verifier
from loopd.system import lock
from loopd.system.files import write_whole
from loopd.system.process import uninterrupted

if TYPE_CHECKING:
    from loopd.run.fixing import Fixing


def execute(request: Request, repo: Repo, settings: Settings, views: Iterable[Emit] = ()) -> Record:
    """Make one run. Whatever happens, a stop signal under `process.stoppable` too, becomes the record's outcome."""
    context = Context(repo, settings, views, request.since)
    store, ledger, journal = context.store, context.ledger, context.journal
    target, branch = settings.config.target, repo.branch()
    start = RunStarted(
        run_id=journal.run_id,
        command=request.command,
        trigger=request.trigger,
        version=__version__,
        head=repo.head(),
        branch=branch and branch.removeprefix("refs/heads/"),
        target=target.start or target.url or ("no target" if settings.config.has_live_suite else "in-process tests"),
        project=settings.from_root(),
        selection=words.selection(request.selection),
        other_target=settings.other_target,
        config=config_file(settings),
        config_flag=config_flag(settings),
    )
    try:
        with lock.held(repo.home):
            journal.store = store
            journal.emit(start)
            try:
                end = _Session(context, request).run()
            except OSError:
                raise  # a full disk, most likely: the ledger stays, and the next run treats this one as killed
            except (Exception, Interrupted) as error:
                end = _ending_for(error, store, journal)
            _record_the_end(end, store, ledger, journal)
            prune(repo, store, settings.config.loop.keep_runs)
    except (Exception, Interrupted) as error:
        journal.store = None
        if not journal.record.events:
            journal.record.events.append(journal.clean(start))
        if not journal.record.has_ended:
            journal.emit(_ending_for(error, store, journal))
    finally:
        repo.close()
    return journal.record


class _Session:
    """What happens while a run holds the lock."""

    def __init__(self, context: Context, request: Request) -> None:
        self.context, self.request = context, request
        self.repo, self.settings, self.config = context.repo, context.settings, context.config
        self.store, self.ledger, self.journal, self.run_id = (
            context.store,
            context.ledger,
            context.journal,
            context.run_id,
        )
        self.loop_md = LoopMd(self.repo, self.settings, self.journal, self.ledger, context.committer)
        self.check: CheckInProgress | None = None
        self.under_review: list[str] = []  # the runs that have an open pull request

    def run(self) -> RunEnded:
        with closing(self.context):
            self._begin()
            try:
                end, noteworthy = self._command()
            except (Interrupted, OSError):
                self._restore_deployment()
                raise
            except Exception as error:
                end = _ending_for(error, self.store, self.journal)
                # Bad input changes nothing. Anything that got as far as a patch is written down.
                got_far = end.outcome != "error" or bool(self.journal.record.iterations)
                noteworthy = self.request.command == "run" and got_far
            if self.check:
                self._follow_proposals(end)
            end = self._finish(end, noteworthy)
        if self.check:
            self.check.finish(self._as_if_ended(end))
        return end

    def _begin(self) -> None:
        self.context.begin()
        if self.request.command != "check":
            self.store.unrecorded.put(self.run_id, {"project": self.settings.from_root()})
            self.under_review = review_refs.take_in(self.repo, self.store, self.journal)
        if problem := self._restore_deployment():
            raise CannotJudge(problem, "Deploy your branch by hand, then run `loopd reset`.")

    def _command(self) -> tuple[RunEnded, bool]:
        """Do what was asked. Give the ending, and whether it belongs in LOOP.md."""
        request, repo, settings, config = self.request, self.repo, self.settings, self.config
        context, store, ledger, journal = self.context, self.store, self.ledger, self.journal
        if request.command != "check" and journal.record.start.head is None:
            raise UserError("This repo has no commits yet, so a patch has nowhere to land.", "Commit your files first.")
        is_replay = request.command in ("apply", "revert")
        source = proposals.own_run(store, request.subject, settings, request.command) if is_replay else None
        if source:
            from loopd.run import replay  # noqa: PLC0415
        if source and request.command == "revert":
            return replay.revert(source, repo, store, ledger, journal, context.committer), True

        check = CheckInProgress(
            request, repo, settings, CheckLog(store.notes, settings.from_root()), journal.record.start
        )
        self.check = check
        if check.is_uncommitted:
            journal.emit(UncommittedSeen())

        # A mistake in the providers should not wait for a red day to show.
        asks = request.command == "run" and not request.patch
        endpoints = presets.resolve(config, settings.environ, settings.dotenv) if asks else ()
        if settings.other_target and not config.has_live_suite:
            raise UserError("No suite is live, so nothing would call that URL.", "Leave out --target-url.")
        baseline = Baseline(settings, repo, store.notes, journal.redactor) if request.with_baseline else None
        is_known = baseline.knows if baseline else lambda _: False
        runner = context.cleanup.enter_context(context.runner(request.selection, request.suite, is_known))
        verifier = self._verifier(runner)

        @cache
        def fixing() -> "Fixing":
            from loopd.run.fixing import Fixing  # noqa: PLC0415

            return Fixing(context, request, verifier, endpoints)

        judged = partial(check.judged, memory=context.memory)
        if source:
            return replay.apply(context, source, verifier, fixing(), judged), bool(journal.record.patches)
        end, mends = commands.verify_and_mend(context, request, verifier, baseline, fixing, judged)
        return end, mends and (
            end.outcome != "green" or bool(journal.record.all(Ratcheted)) or not self.loop_md.was_green()
        )

    def _verifier(self, runner: Runner) -> Verifier:
        context, can = self.context, self.context.abilities
        last_green_check = LastGreenCheck(
            self.config, self.repo, context.workspace, runner, self.journal, context.last_green
        )
        in_worktree = can.starts_each_pass or (can.serves_only_commits and self.request.command != "check")
        return Verifier(
            runner, context.target, context.shell, last_green_check, self.settings, context.budget, self.journal,
            lambda: context.workspace.base.commit, in_worktree,
        )  # fmt: skip

    def _follow_proposals(self, end: RunEnded) -> None:
        """Close the proposals that are over, and tell what has become of each that has a pull request."""
        for closed in self.context.proposals.close_those_settled(self._as_if_ended(end)):
            self.journal.emit(closed)
        told = {each.proposed_by for each in self.journal.record.earlier_proposals}
        for record in filter(None, (self.store.read_if_intact(each) for each in self.under_review if each not in told)):
            if not record.waiting and record.start.project == self.settings.from_root():
                self.journal.emit(proposals.seen(record))

    def _finish(self, end: RunEnded, noteworthy: bool) -> RunEnded:
        is_proposing = end.outcome == "proposed" and self.request.command == "run"
        if is_proposing:
            end = end.model_copy(update={"branch": run_branch(self.run_id)})
        try:
            if self.request.command != "check":
                record = self._as_if_ended(end)
                is_news = noteworthy and not self.loop_md.has_said(record, self.request.propose)
                self._write_down(record if is_news else None, end.outcome != "error")
        finally:
            problem = self._restore_deployment()  # last, so that the URL serves the very commit that the branch is at
        if problem:
            end = end.model_copy(update={"outcome": "error", "message": f"{problem}\nThe next run will try again."})
        if is_proposing:
            end = end.model_copy(update={"branch_commit": self.repo.resolve(f"refs/heads/{end.branch}")})
        if self.config.commands.after and self.request.command == "run" and (noteworthy or end.outcome == "green"):
            self._run_after(self.config.commands.after, self._as_if_ended(end))
        return end.model_copy(update={"at": time.time()})

    def _as_if_ended(self, end: RunEnded) -> Record:
        return Record([*self.journal.record.events, self.journal.clean(end)])

    def _write_down(self, record: Record | None, with_backlog: bool) -> None:
        """Write this run's entry, after those of runs that were interrupted before they could write their own."""
        unrecorded, project = self.store.unrecorded, self.settings.from_root()
        owing = [name for name in unrecorded.names() if (unrecorded.get(name) or {}).get("project") == project]
        backlog = [name for name in owing if name != self.run_id] if record or with_backlog else []
        records = [each for each in (*map(self.store.read, backlog), record) if each]
        if self.request.propose and record and record.end.branch and self.config.loop.commit_log:
            self.loop_md.commit_on(record.end.branch, records)
        elif records:
            for each in records:
                self.loop_md.append(each)
            if not self.request.propose:
                self.loop_md.commit(records[-1])
        for name in (*backlog, self.run_id):
            unrecorded.drop(name)

    def _restore_deployment(self) -> str | None:
        """Have the URL serve the user's branch again, and say what went wrong if anything did."""
        if not self.context.abilities.serves_only_commits or not self.ledger.get("deploy"):
            return None
        try:
            if told := self.context.target.restore():
                self.journal.note("deploy", told)
        except UserError as error:
            return (
                f"The URL may still serve one of loopd's patches, since deploying the branch failed.\n{error.problem}"
            )
        return None

    def _run_after(self, command: str, record: Record) -> None:
        file = self.store.runs / self.run_id / "entry.md"
        write_whole(file, entry(record).encode())
        outcome, branch = record.end.outcome, record.end.branch or record.start.branch or ""
        aimed_at = sorted({each for patch in record.patches for each in patch.tried.invariants})
        environment = self.context.shell.environment(self.repo.root).with_variables(
            LOOPD_OUTCOME=outcome,
            LOOPD_BRANCH=branch,
            LOOPD_ENTRY=str(file),
            LOOPD_FAILURE=hashlib.sha256("\n".join(aimed_at).encode()).hexdigest()[:10] if aimed_at else "",
        )
        done = self.context.shell.run(command, environment.with_placeholders(outcome=outcome, branch=branch))
        if not done.ok:
            self.journal.note("after", self.context.shell.failure("commands.after", done))


def _record_the_end(end: RunEnded, store: Store, ledger: NoteFolder, journal: Journal) -> None:
    with uninterrupted():
        journal.emit(end)
        store.list_run(journal.record)
        forget_run(ledger, journal.run_id)


def _ending_for(error: BaseException, store: Store, journal: Journal) -> RunEnded:
    known = journal.record.end.findings
    if isinstance(error, Interrupted):
        message = f"Stopped by signal {error.signal_number}."
        return RunEnded(outcome="interrupted", signal=error.signal_number, findings=known, message=message)
    outcome: Outcome = "error"
    if isinstance(error, UserError):
        outcome = "busy" if isinstance(error, Busy) else "inconclusive" if isinstance(error, CannotJudge) else "error"
        message = str(error)
    elif isinstance(error, OverBudget):
        outcome, message = "inconclusive", f"Stopped early: {error}."
    elif isinstance(error, OSError) and error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
        message = (
            f"The system refused an operation: {error}.\nCheck its permissions. An agent's sandbox may forbid "
            "writing in .git or listening on a port: there, use the MCP tool `check`, which runs outside it."
        )
    elif isinstance(error, OSError):
        message = (
            f"The system refused an operation: {error}.\nCheck free disk space and permissions, then run it again."
        )
    else:
        file = store.runs / journal.run_id / "traceback.txt"
        with suppress(OSError):
            details = journal.redactor.text("".join(traceback.format_exception(error)))
            write_whole(file, details.encode(errors="replace"))
        message = f"loopd met a bug of its own: {error!r}.\nPlease report it, with {file}."
    return RunEnded(outcome=outcome, message=message, findings=known)
