"""Two versions of the service are sent the same requests, to find the replies that a change of code altered."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from loopd import hidden
from loopd.budget import Budget
from loopd.config.load import Settings
from loopd.errors import UserError, WillNotStart
from loopd.languages import role_of
from loopd.patch.protected import Protection
from loopd.repo.git import Repo
from loopd.repo.workspace import Workspace
from loopd.reports import changes
from loopd.results import BEFORE
from loopd.state.events import ChangedField, ChangedReply, Progress, Unreached
from loopd.state.store import Journal
from loopd.steps.unreached import find_unreached, united
from loopd.targets import readiness
from loopd.targets.abilities import abilities
from loopd.targets.shell import Shell
from loopd.targets.target import Code, Live, Target
from loopd.text import count
from loopd.trace.coverage import Coverage
from loopd.traffic.calls import Call, HttpRequest
from loopd.traffic.changed_code import ChangedCode
from loopd.traffic.compare import Sample, changed_fields
from loopd.traffic.confirming import NEW, OLD, QUICK_RUNS, REPEATS, Confirmation, any_index, size
from loopd.traffic.first_run import FirstRun
from loopd.traffic.replay import ENDLESS, Address, Replay, Script, Step, recorded_samples

MAX_RESTARTS = 8  # in one run of one version
MAX_REPEATED_REQUESTS = 3000  # in one run of one version
MAX_MENTIONING_FILES = 30
PROBE_SECONDS = 1.0
SIDES = ("old", "new")
_TOLD_OF = ("package.json", "pyproject.toml")  # protected, yet they may change what the service does


class Replies(NamedTuple):
    """What one request got from each of two versions, over several starts."""

    olds: Sequence[Sample]
    news: Sequence[Sample]


@dataclass(frozen=True, eq=False)
class ChangedRequest:
    """A changed request is one that the two versions answer differently. It is not redacted, but its row is."""

    step: Step
    request: HttpRequest  # as the new version was sent it
    invariant: str  # that made it, or its neighbour; empty where the runner cannot tell
    fields: tuple[ChangedField, ...]
    row: ChangedReply
    group: int  # shared by the requests that show the same change
    replies: Replies
    hidden: bool

    def is_unlike(self, third: Replies) -> bool:
        """Tell whether a changed field is not, noise aside, as a third version gives it."""
        return not third.olds or _overlap(self.fields, changed_fields(*third))


@dataclass(frozen=True)
class Comparison:
    changed: tuple[ChangedRequest, ...] = ()  # before grouping
    unreached: tuple[Unreached, ...] = ()
    requests: int = 0  # that were compared
    untraced: tuple[str, ...] = ()  # changed files of which the tracer cannot tell what ran
    unanswered: int = 0  # requests that neither version answered, or that were given up as the service kept stopping
    new: Code = field(default_factory=Code)
    script: Script = field(default_factory=lambda: Script(()), repr=False)
    confirmation: Confirmation = field(default_factory=lambda: Confirmation((), False), repr=False)

    @property
    def changes(self) -> tuple[ChangedReply, ...]:
        return rows(self.changed)

    def off_the_routes_of(self, calls: Iterable[Call]) -> tuple[ChangedRequest, ...]:
        """Pick the changed requests whose route, a method and a path less its ids, none of these calls uses."""
        routes = {self.script.routes.of(call.request) for call in calls}
        return tuple(each for each in self.changed if each.step.route not in routes)


def rows(changed: Iterable[ChangedRequest]) -> tuple[ChangedReply, ...]:
    """Give one row for each change, the shortest request first. An invariant's own request stands for its group."""
    groups = defaultdict(list)
    for each in changed:
        groups[each.group].append(each)
    leaders = sorted(groups.values(), key=lambda group: size(group[0].step))
    return tuple(group[0].row.model_copy(update={"similar": len(group) - 1}) for group in leaders)


class Behaviour:
    """It remembers each version's replies to the suite's calls. It serves code, so use it from one thread at a time."""

    def __init__(
        self,
        repo: Repo,
        workspace: Workspace,
        target: Target,
        shell: Shell,
        settings: Settings,
        budget: Budget,
        journal: Journal,
    ) -> None:
        self._repo, self._workspace, self._target, self._shell = repo, workspace, target, shell
        self._settings, self._config, self._budget, self._journal = settings, settings.config, budget, journal
        self._passes: dict[Hashable, list[list[Sample]]] = defaultdict(list)
        self.starts = 0

    def remember(self, code: Code, calls: Sequence[Call]) -> None:
        """Count a pass of the suite on this code as a run, for as long as it made the calls that are being compared.

        Give all of the pass's calls, once. It must have begun on a fresh service.
        """
        replayable = [call for call in calls if call.replayable]
        self._passes[self._key(code)].append(recorded_samples(replayable, self.folders()))

    def gather(self, old: Code, calls: Sequence[Call]) -> None:
        """Get ahead of time what `compare` will need of the old version's replies to these calls."""
        insist_on_a_disposable_target(self._settings)
        script, passes = Script(calls, self.folders()), self._passes[self._key(old)]
        whole = sum(len(script.align(samples)) == len(script.steps) for samples in passes)
        for _ in range(whole, QUICK_RUNS) if script.steps else ():
            with closing(self._open(old, OLD, script)) as run:
                run.send_all(script.steps)
                self._keep(old, script, run)

    def compare(
        self, old: Code, new: Code, calls: Sequence[Call], neighbours: int, thorough: bool = False
    ) -> Comparison:
        """Send both versions the calls and this many neighbours. With `thorough`, spend more starts on confirming.

        Raise WillNotStart if a version does not come up, and OverBudget once the time is spent.
        """
        insist_on_a_disposable_target(self._settings)
        script, codes = Script(calls, self.folders()), (old, new)
        if not script.steps:
            return Comparison()
        files = self._changed_files(old, new)
        views = (
            ChangedCode(files, self._file_finder(old)),
            ChangedCode({file: (after, before) for file, (before, after) in files.items()}, self._file_finder(new)),
        )
        # Code that was deleted can only be reached in the version that has it.
        only_deletes = views[NEW].hunks and not any(hunk.lines for hunk in views[NEW].hunks)
        first = OLD if only_deletes and neighbours else NEW
        known = [[script.align(samples) for samples in self._passes[self._key(code)]] for code in codes]
        coverage: dict[int, Coverage] = {}
        with closing(self._open(codes[first], first, script, traced=True)) as run:
            sent = FirstRun(script, views[first], run.send, lambda: run.coverage().lines)
            sent.run(neighbours)
            confirmation = Confirmation(dict.fromkeys([*script.steps, *sent.steps]), thorough)
            for side in (OLD, NEW):
                for aligned in known[side]:
                    confirmation.add(side, aligned)
            coverage[first] = run.coverage()
            self._finish(run, codes[first], first, script, confirmation)
        loses_rows = any(len(hunk.other_lines) > len(hunk.lines) for hunk in views[NEW].hunks)
        self._confirm(codes, script, confirmation, coverage if loses_rows else None)
        unreached, untraced = find_unreached(views, coverage)
        given_up = len(confirmation.abandoned) + sum(map(confirmation.is_never_answered, script.steps))
        changed = self._changed_requests(script, confirmation)
        return Comparison(changed, unreached, confirmation.compared, untraced, given_up, new, script, confirmation)

    def against(
        self, third: Code, comparison: Comparison, among: Collection[ChangedRequest]
    ) -> dict[ChangedRequest, Replies]:
        """Give a third version's replies to some of the changed requests, beside the new version's."""
        confirmation = comparison.confirmation.against_another({each.step for each in among})
        for samples in self._passes[self._key(third)]:
            confirmation.add(OLD, comparison.script.align(samples))
        self._confirm((third, comparison.new), comparison.script, confirmation, None)
        return {
            each: Replies(confirmation.samples(OLD, each.step), confirmation.samples(NEW, each.step))
            for each in among
            if each.step not in confirmation.abandoned
        }

    def _confirm(
        self, codes: Sequence[Code], script: Script, confirmation: Confirmation, coverage: dict[int, Coverage] | None
    ) -> None:
        """Run either version until every difference is confirmed or gone. Trace each one that `coverage` lacks."""
        while planned := confirmation.next_run():
            side, steps, wanted = planned
            traced = coverage is not None and side not in coverage
            with closing(self._open(codes[side], side, script, traced)) as run:
                run.send_all(confirmation.steps if traced else steps)
                confirmation.abandoned |= wanted - run.samples.keys()
                if traced and coverage is not None:
                    coverage[side] = run.coverage()
                self._finish(run, codes[side], side, script, confirmation)

    def _finish(self, run: "_ServedCode", code: Code, side: int, script: Script, confirmation: Confirmation) -> None:
        """Take a run's replies, and repeat the requests that differ while its service is still up."""
        confirmation.add(side, run.samples)
        self._keep(code, script, run)
        left = MAX_REPEATED_REQUESTS
        for step in confirmation.to_repeat(side):
            if (left := left - REPEATS * (len(script.leading_to(step)) + 1)) < 0:
                break
            confirmation.add_repeats(side, step, run.repeat(step))

    def _keep(self, code: Code, script: Script, run: "_ServedCode") -> None:
        samples = []
        for step in script.steps:
            if step not in run.samples:
                break
            samples.append(run.samples[step])
        self._passes[self._key(code)].append(samples)

    def _open(self, code: Code, side: int, script: Script, traced: bool = False) -> "_ServedCode":
        served = Code(self._commit(code), code.overlay, traced=traced and self._config.loop.trace)

        def start(stack: ExitStack) -> tuple[Live, Replay]:
            self._budget.seconds_left()
            self.starts += 1
            self._journal.emit(Progress(text=f"Starting the {SIDES[side]} version"))
            try:
                live = stack.enter_context(self._target.serve(served))
                live.wait(self._budget.deadline)
                if (before := self._config.commands.before) and not (
                    done := self._shell.run(before, live.environment)
                ).ok:
                    raise WillNotStart(self._shell.failure(BEFORE, done), f"Try {BEFORE} by hand on that code.")
            except WillNotStart as error:
                raise WillNotStart(f"The {SIDES[side]} version does not start. {error.problem}", error.remedy) from None
            return live, Replay(script, Address(live.environment.url, self.folders()))

        def report(sent: int) -> None:
            self._journal.emit(Progress(text=f"Sent the {SIDES[side]} version {count(sent, 'request')}"))

        return _ServedCode(start, script, self._budget, self._config.target.ready, report)

    def _changed_requests(self, script: Script, confirmation: Confirmation) -> tuple[ChangedRequest, ...]:
        differing, found = confirmation.differing(), []
        for number, group in enumerate(confirmation.groups()):
            for step in group:
                source, request = script.source(step), confirmation.samples(NEW, step)[0].request
                call, fields = script.calls[step.call], differing[step]
                row = changes.row(request, source, fields, 0, self._journal.redactor)
                replies = Replies(confirmation.samples(OLD, step), confirmation.samples(NEW, step))
                found.append(
                    ChangedRequest(step, request, call.invariant, fields, row, number, replies, hidden=call.hidden)
                )
        return tuple(found)

    def _commit(self, code: Code) -> str:
        return code.commit or self._workspace.base.commit

    def _key(self, code: Code) -> Hashable:
        return self._repo.resolve(self._commit(code), "tree"), frozenset(code.overlay.items())

    def folders(self) -> list[str]:
        """List the folders whose paths may show in a reply."""
        return [str(self._repo.root), str(self._workspace.scratch().root)]

    def _content(self, code: Code, file: str) -> bytes:
        return code.overlay[file] if file in code.overlay else self._repo.file(self._commit(code), file) or b""

    def _changed_files(self, old: Code, new: Code) -> dict[str, tuple[bytes, bytes]]:
        """Give each changed file that could be part of the service, before and after."""
        files = {*self._repo.changed_files(self._commit(old), self._commit(new)), *old.overlay, *new.overlay}
        contents = {
            file: (self._content(old, file), self._content(new, file)) for file in sorted(self._of_the_service(files))
        }
        return {file: pair for file, pair in contents.items() if pair[0] != pair[1]}

    def _of_the_service(self, files: Iterable[str]) -> list[str]:
        suite, project = self._config.suite, self._settings.from_root()
        protection = Protection((posixpath.join(project, path) for path in hidden.all_paths(suite)), ())
        return [
            file
            for file in files
            if role_of(file) != "prose"
            if protection.why(file) in (None, "a database migration") or posixpath.basename(file) in _TOLD_OF
        ]

    def _file_finder(self, code: Code) -> Callable[[Collection[str]], Mapping[str, bytes]]:
        def find(names: Collection[str]) -> dict[str, bytes]:
            commit, listing = self._commit(code), "\n".join(sorted(names)).encode(errors="replace")
            done = self._repo.attempt("grep", "-lzIwF", "--no-color", "-f", "-", commit, "--", stdin=listing)
            files = [each.removeprefix(f"{commit}:") for each in os.fsdecode(done.stdout).split("\0")[:-1]]
            sources = [file for file in self._of_the_service(files) if role_of(file) == "code"]
            return {file: self._content(code, file) for file in sources[:MAX_MENTIONING_FILES]}

        return find


def insist_on_a_disposable_target(settings: Settings) -> None:
    target = settings.config.target
    if not abilities(target).starts_each_pass:
        raise UserError(
            "Comparing replies needs a service that loopd starts.", "Set target.start, and disposable = true."
        )
    if not target.disposable:
        raise UserError(
            "The target is not disposable, and comparing replies sends it many requests that write.",
            "If its data is throwaway and its calls cost nothing, set target.disposable = true.",
        )


class _ServedCode:
    """This is one run of one version. If a request stops the service, a fresh one is brought to the same state."""

    def __init__(
        self,
        start: Callable[[ExitStack], tuple[Live, Replay]],
        script: Script,
        budget: Budget,
        ready: str | None,
        report: Callable[[int], None],
    ) -> None:
        self._start, self._script, self._budget, self._ready, self._report = start, script, budget, ready, report
        self._stack = ExitStack()
        self._served: tuple[Live, Replay] | None = None
        self._label = ""
        self._restarts = -1
        self._earlier = Coverage()  # of the services that were lost
        self._latest: Coverage | None = None
        self._history: list[Step] = []
        self.samples: dict[Step, Sample] = {}

    def close(self) -> None:
        self._stack.close()

    def send_all(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.send(step, "others")

    def send(self, step: Step, label: str) -> Sample | None:
        """Send a step, and trace it under this label. Give None once the service has been lost too often."""
        if not (served := self._served or self._bring_up()):
            return None
        live, replay = served
        if live.tracer and label != self._label:
            live.tracer.switch(label)
        self._label, self._latest = label, None
        sample = self.samples[step] = replay.send(step, self._budget.seconds_left())
        self._budget.seconds_left()  # a reply that the budget cut off is no sample
        if (sample.reply is None or sample.reply.body == ENDLESS) and not self._still_answers(live):
            self._earlier = self.coverage()
            self._served = None
            self._stack.close()
        elif sample.reply and (step.role != "neighbour" or step.writes):
            self._history.append(step)
        if len(self.samples) % 25 == 0:
            self._report(len(self.samples))
        return sample

    def repeat(self, step: Step) -> list[Sample]:
        """Send a step again and again, each time after what leads up to it. Give nothing unless all are answered."""
        repeats: list[Sample] = []
        while self._served and len(repeats) < REPEATS:
            replay = self._served[1]
            for each in (*self._script.leading_to(step), step):
                sample = replay.send(each, self._budget.seconds_left(), again=len(repeats) + 1)
                if sample.reply is None or sample.reply.body == ENDLESS:
                    self._served = None  # it may be stuck, and then every further repeat would wait in vain
                    return []
            repeats.append(sample)
        return repeats

    def coverage(self) -> Coverage:
        if self._latest is None:
            tracer = self._served[0].tracer if self._served else None
            now = tracer.collect() if tracer else Coverage()
            lines = {**self._earlier.lines, **now.lines}
            if both := self._earlier.lines.get("others"):
                lines["others"] = united([both, lines["others"]])
            self._latest = replace(now, lines=lines, startup=now.startup or self._earlier.startup)
        return self._latest

    def _bring_up(self) -> tuple[Live, Replay] | None:
        if self._restarts == MAX_RESTARTS:
            return None
        self._restarts += 1
        self._served, self._label = self._start(self._stack), ""
        if self._history and (tracer := self._served[0].tracer):
            tracer.switch("others")
        for step in self._history:
            self._served[1].send(step, self._budget.seconds_left())
        return self._served

    def _still_answers(self, live: Live) -> bool:
        path = None if "://" in (self._ready or "") else self._ready
        with suppress(readiness.NoAnswer):
            return bool(readiness.get(readiness.join(live.environment.url, path), {}, PROBE_SECONDS))
        return False


def _overlap(changed: Sequence[ChangedField], others: Iterable[ChangedField]) -> bool:
    """Tell whether any of the other fields is one that changed, holds it or lies in it. A status holds them all."""
    pairs = [(f"{any_index(one.at)}/", f"{any_index(other.at)}/") for other in others for one in changed]
    return any(one.startswith(other) or other.startswith(one) or other == "/status/" for one, other in pairs)
