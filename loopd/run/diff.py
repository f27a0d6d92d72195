"""`loopd diff` from end to end, for the command line, the MCP server and the action."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from loopd import hidden
from loopd.config.load import Settings
from loopd.errors import CannotJudge, Interrupted, OverBudget, SuiteBroken, UserError, WillNotStart
from loopd.extra_requests import ExtraRequest
from loopd.repo.git import Repo
from loopd.reports.values import DiffReport
from loopd.results import BEFORE, START, Selection
from loopd.run.context import Context, open_context
from loopd.state.events import Emit, Progress, Unreached
from loopd.steps import gaps
from loopd.steps.behaviour import Wanted
from loopd.steps.comparison import ChangedRequest, Comparison, rows
from loopd.steps.recorded_replies import PASSES_TO_SEE_NOISE, RecordedReplies
from loopd.steps.runner import Runner
from loopd.steps.unreached import find_unreached
from loopd.steps.verdicts import Verdicts
from loopd.targets.abilities import abilities
from loopd.targets.target import Code
from loopd.text import one_line
from loopd.traffic.calls import Call
from loopd.traffic.confirming import NEW
from loopd.traffic.dynamic_values import request_text
from loopd.traffic.slots import READS

NEIGHBOURS = 300
USERS_REQUEST = "--request"
AGENTS_REQUEST = "the agent's requests"
_SET_DISPOSABLE = "If its data is throwaway and its calls cost nothing, set target.disposable = true."

Keep = Callable[[Context, Comparison], tuple[Sequence[str], Sequence[str]]]  # gives the files it wrote, and notes


@dataclass(frozen=True)
class DiffOptions:
    ref: str | None = None  # by default, the last green commit
    requests: Sequence[ExtraRequest] = ()
    ask: bool = False
    for_an_agent: bool = False  # which is shown nothing of hidden invariants, and cannot vouch for a request
    keep: Keep | None = None


def diff(repo: Repo, settings: Settings, options: DiffOptions, views: Iterable[Emit] = ()) -> DiffReport:
    """Compare the working tree's replies with those of a commit, or raise UserError."""
    _insist_on_safety(settings, options)
    with open_context(repo, settings, views) as context:
        clean = context.journal.redactor.text
        try:
            report = _Diff(context, options).run()
        except UserError as error:  # it may quote what the service printed
            raise type(error)(clean(error.problem), clean(error.remedy)) from None
    return report._replace(
        unreached=tuple(Unreached(file=clean(each.file), lines=each.lines) for each in report.unreached),
        untraced=tuple(map(clean, report.untraced)),
        notes=tuple(dict.fromkeys(map(clean, report.notes))),
        doubts=tuple(map(clean, report.doubts)),
    )


def _insist_on_safety(settings: Settings, options: DiffOptions) -> None:
    """Where the data matters, send only what the user wrote: the suite's own passes, and reads that they name."""
    target = abilities(settings.config.target)
    if not target.starts_each_pass:
        raise UserError("Comparing replies needs a service that loopd starts.", "Set target.start.")
    if target.runs_many_versions:
        return
    if options.ask or (options.for_an_agent and options.requests):
        raise UserError("The target is not disposable, so it is sent no request that a model chose.", _SET_DISPOSABLE)
    if write := next((each for each in options.requests if each.method not in READS), None):
        raise UserError(
            f"The target is not disposable, and a {write.method} would be sent many times.", _SET_DISPOSABLE
        )
    if options.keep:
        raise UserError("The target is not disposable, and a draft is proved by running it.", _SET_DISPOSABLE)


class _Diff:
    def __init__(self, context: Context, options: DiffOptions) -> None:
        self._context, self._options = context, options
        self._behaviour = context.behaviour()
        self._commit = _old_commit(context, options.ref)
        self._old, self._new = Code(self._commit), Code(context.workspace.base.commit)
        self._wanted = Wanted(options.requests, AGENTS_REQUEST if options.for_an_agent else USERS_REQUEST)
        self._only: frozenset[str] | None = None  # the visible invariants, where the others must stay out
        self._mask: Callable[[str], str] = str
        self._changed: list[ChangedRequest] = []
        self._report = DiffReport(self._commit)

    def run(self) -> DiffReport:
        # Identical code still runs, since a linked file or a dependency may be what changed.
        if self._context.repo.same_code(self._commit, self._context.workspace.base.commit):
            self._note("The working tree holds the same code as that commit.")
        try:
            if abilities(self._context.config.target).runs_many_versions:
                self._compare_replayed()
            else:
                self._compare_recorded()
        except (OverBudget, Interrupted) as stop:
            self._stopped(stop)
        if not (self._report.requests or self._report.partial or self._report.doubts):
            raise CannotJudge(
                "The invariants made no request that can be replayed, and no other request was compared.",
                'Give --request "GET /path" or --ask, or have the invariants call the address in TARGET_URL.',
            )
        return self._report

    def _compare_replayed(self) -> None:
        asker, wanted = None, self._wanted
        if self._options.ask:
            from loopd.run.asking import Asker  # noqa: PLC0415

            asker = Asker(self._context, lambda text: self._mask(text))
            wanted = replace(wanted, ask=asker.ask)
        with self._context.runner(Selection()) as runner:
            verdicts = self._record(runner, self._new)
            calls = own = self._calls(verdicts)
            # An invariant that fails stops short, so the old version may see more of its calls.
            if verdicts.having("failed", "timeout", "infra"):
                with suppress(WillNotStart):  # the comparison says so, with the version's name
                    calls = max(calls, self._calls(self._record(runner, self._old)), key=len)
            self._context.journal.emit(Progress(text="Comparing the replies"))
            found = self._behaviour.compare(self._old, self._new, calls, NEIGHBOURS, wanted, thorough=True)
            self._take(found, calls)
            # Only the suite itself can send what the replay could not, such as a request that it signs.
            if not found.stopped_by and (routes := {step.route for step in found.not_reproduced()}):
                changed = self._compare_passes(runner, own)
                shown = {each.step.route for each in found.changed}
                self._add(each for each in changed if each.step.route in routes - shown)
        if asker:
            self._note(*asker.notes)
            self._doubt(*asker.doubts)
        if self._options.keep and not found.stopped_by:
            files, notes = self._options.keep(self._context, found)
            self._report = self._report._replace(kept=tuple(files))
            self._note(*notes)

    def _compare_recorded(self) -> None:
        context = self._context
        self._note(f"The target is not disposable, so no variation of the suite's requests was sent. {_SET_DISPOSABLE}")
        with context.runner(Selection()) as runner:
            first = self._record(runner, replace(self._new, traced=context.config.loop.trace))
            if calls := self._calls(first):
                self._add(self._compare_passes(runner, calls))
                self._report = self._report._replace(requests=len(calls))
                self._note(*gaps.not_recorded(calls))
        if first.coverage:
            _, views = self._behaviour.changed_code(self._old, self._new)
            unreached, untraced = find_unreached(views, {NEW: first.coverage})
            self._report = self._report._replace(unreached=unreached, untraced=untraced)
        if self._wanted.requests:
            context.journal.emit(Progress(text="Comparing the replies"))
            self._take(self._behaviour.compare_reads(self._old, self._new, calls, self._wanted), ())

    def _compare_passes(self, runner: Runner, first: tuple[Call, ...]) -> list[ChangedRequest]:
        """Run the suite on each version in turn, so that data which piles up is noise in both."""
        recorded = RecordedReplies(runner, self._context.journal.redactor, self._behaviour.folders)
        olds, news = [self._calls(self._record(runner, self._old))], [first]
        if not olds[0]:
            self._doubt("The suite sent the old version no request.")
        elif not any(call.reply and call.reply.status < 500 for call in (*first, *olds[0])):
            self._doubt(gaps.ONLY_SERVER_ERRORS)
        while (changed := recorded.compare(olds, news)) and len(olds) < PASSES_TO_SEE_NOISE:
            news.append(self._calls(self._record(runner, self._new)))
            olds.append(self._calls(self._record(runner, self._old)))
        return [each for each in changed if each.fields]

    def _record(self, runner: Runner, code: Code) -> Verdicts:
        """Record today's invariants. For a model or an agent, leave the hidden ones out, with all that they store."""
        name = "old version" if code is self._old else "working tree"
        self._context.journal.emit(Progress(text=f"Running the invariants on the {name}"))
        try:
            verdicts = runner.record(code, self._only, todays_suite=code is self._old)
        except WillNotStart as error:
            raise WillNotStart(f"The {name} does not start. {error.problem}", error.remedy) from None
        except SuiteBroken as error:
            if code is self._old or not (self._options.ask or self._options.requests):
                raise
            self._note(f"No invariant ran: {one_line(error.problem.partition(chr(10))[0])}")
            return Verdicts((), code.commit)
        if before := verdicts.by_id.get(BEFORE):
            raise CannotJudge(before.message, f"Try {BEFORE} by hand.")
        if self._keeps_hidden_out and self._only is None and hidden.only(verdicts.results):
            self._only = frozenset(result.id for result in hidden.visible(verdicts.results))
            self._mask = _mask_for(verdicts.calls())
            return self._record(runner, code) if self._only else Verdicts((), code.commit)
        return verdicts

    @property
    def _keeps_hidden_out(self) -> bool:
        return self._options.ask or self._options.for_an_agent

    def _calls(self, verdicts: Verdicts) -> tuple[Call, ...]:
        return hidden.visible(verdicts.calls()) if self._keeps_hidden_out else verdicts.calls()

    def _take(self, found: Comparison, calls: Sequence[Call]) -> None:
        """Add a comparison to the report, which may hold what the suite's own passes showed."""
        report, (unreached, untraced) = self._report, found.reach
        if report.requests:
            left = {each.file: each.lines for each in report.unreached}
            both = ((each.file, tuple(sorted({*each.lines} & {*left.get(each.file, ())}))) for each in unreached)
            unreached = tuple(Unreached(file=file, lines=lines) for file, lines in both if lines)
        self._report = report._replace(
            unreached=unreached,
            untraced=untraced,
            requests=report.requests + found.confirmation.compared,
        )
        self._add(found.changed)
        self._note(*gaps.not_recorded(calls), *gaps.left_out(found))
        if found.stopped_by:
            self._stopped(found.stopped_by)
        else:
            self._doubt(*gaps.doubts(found))

    def _add(self, changed: Iterable[ChangedRequest]) -> None:
        taken = max((each.group + 1 for each in self._changed), default=0)
        self._changed += [replace(each, group=taken + each.group) for each in changed]
        self._report = self._report._replace(changes=rows(self._changed))

    def _stopped(self, stop: OverBudget | Interrupted) -> None:
        signal = stop.signal_number if isinstance(stop, Interrupted) else None
        self._report = self._report._replace(partial=True, signal=signal)
        self._doubt(f"This is partial, since {'it was interrupted' if signal else stop}. A change may be noise.")

    def _note(self, *notes: str) -> None:
        self._report = self._report._replace(notes=(*self._report.notes, *notes))

    def _doubt(self, *doubts: str) -> None:
        self._report = self._report._replace(doubts=(*self._report.doubts, *doubts))


def _old_commit(context: Context, ref: str | None) -> str:
    if ref is not None:
        if commit := context.repo.resolve(ref) if ref.isprintable() and ref.strip() else None:
            return commit
        raise UserError(f"{ref!r} names no commit here.", "Check it. A shallow clone needs `git fetch --unshallow`.")
    if commit := context.memory.last_green(START):
        return commit
    raise UserError(
        "There is no last green commit to compare with.",
        "Name a commit, as in `loopd diff HEAD`, or run `loopd check` on a commit whose invariants hold.",
    )


def _mask_for(calls: Sequence[Call]) -> Callable[[str], str]:
    """Mask the words that only hidden invariants sent, since data that outlives a start may hold them."""
    literals = (re.sub(r'["\n]', " ", request_text(call.request)) for call in hidden.only(calls))
    shown = (request_text(call.request) for call in hidden.visible(calls))
    return hidden.masking(" ".join(f'"{each}"' for each in literals), shown)
