"""Two versions of the service are sent the same requests, to find the replies that a change of code altered."""

import os
import posixpath
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property

from loopd import hidden
from loopd.budget import Budget
from loopd.config.load import Settings
from loopd.errors import Interrupted, OverBudget, UserError, WillNotStart
from loopd.extra_requests import ExtraRequest
from loopd.languages import role_of
from loopd.patch.protected import Protection
from loopd.repo.git import Repo
from loopd.repo.workspace import Workspace
from loopd.results import BEFORE, Selection
from loopd.state.events import Progress
from loopd.state.store import Journal
from loopd.steps.comparison import ChangedRequest, Comparison, Replies
from loopd.steps.served_code import ServedCode
from loopd.suites.protected_files import protected_files
from loopd.targets.abilities import abilities
from loopd.targets.shell import Shell, expand
from loopd.targets.target import Code, Live, Target
from loopd.traffic.calls import Call
from loopd.traffic.changed_code import ChangedCode
from loopd.traffic.compare import Sample
from loopd.traffic.confirming import NEW, OLD, QUICK_RUNS, Confirmation
from loopd.traffic.extras import Extras
from loopd.traffic.first_run import FirstRun
from loopd.traffic.replay import Address, Replay, Script, Step, recorded_samples
from loopd.traffic.slots import READS

REPEAT_SECONDS = 5.0  # in one run of one version
RUNS_TO_REPRODUCE = 4  # since the suite's reply may have been one of a random few
MAX_TRACED_GROUPS = 50
MAX_MENTIONING_FILES = 30
SIDES = ("old", "new")
_TOLD_OF = ("package.json", "pyproject.toml")  # protected, yet they may change what the service does


@dataclass(frozen=True)
class Wanted:
    """What to send besides the suite's calls and their neighbours."""

    requests: Sequence[ExtraRequest] = ()
    source: str = ""  # who asked for them
    # It is given the comparison so far, while the first service is still up, until it asks for nothing more.
    ask: Callable[[Comparison], tuple[Sequence[ExtraRequest], str]] | None = None


NOTHING_MORE = Wanted()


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
                run.send_all(script.steps, {})
                self._keep(old, script, run)

    def compare(
        self,
        old: Code,
        new: Code,
        calls: Sequence[Call],
        neighbours: int,
        wanted: Wanted = NOTHING_MORE,
        thorough: bool = False,
    ) -> Comparison:
        """Send both versions the calls, the wanted requests, and this many neighbours.

        Raise WillNotStart if a version does not come up, and OverBudget once the time is spent. A `thorough` comparison
        spends more starts on confirming, and if it is stopped, it gives what it has found instead of raising.
        """
        insist_on_a_disposable_target(self._settings)
        script = Script(calls, self.folders())
        return self._compare(self._begin(old, new, script, script, thorough), neighbours, wanted, thorough)

    def compare_reads(self, old: Code, new: Code, calls: Sequence[Call], wanted: Wanted) -> Comparison:
        """Send only the wanted requests, which must be reads. The calls give the logins, and are not sent."""
        if any(each.method not in READS for each in wanted.requests):
            insist_on_a_disposable_target(self._settings)
        found = self._begin(old, new, Script(()), Script(calls, self.folders()), thorough=True)
        return self._compare(found, 0, Wanted(wanted.requests, wanted.source), thorough=True)

    def changed_code(self, old: Code, new: Code) -> tuple[tuple[str, ...], tuple[ChangedCode, ChangedCode]]:
        """Give the service's changed files, and the change as each version sees it."""
        files = self._changed_files(old, new)
        return tuple(files), (
            ChangedCode(files, self._file_finder(old)),
            ChangedCode({file: (after, before) for file, (before, after) in files.items()}, self._file_finder(new)),
        )

    def _begin(self, old: Code, new: Code, script: Script, logins: Script, thorough: bool) -> Comparison:
        files, views = self.changed_code(old, new)
        headers = self._config.target.headers.items()
        extras = Extras(
            logins, {name: expand(text, self._settings, f"target.headers.{name}") for name, text in headers}
        )
        confirmation = Confirmation(script.steps, thorough)
        return Comparison((old, new), files, views, script, extras, confirmation, self._journal.redactor)

    def _compare(self, found: Comparison, neighbours: int, wanted: Wanted, thorough: bool) -> Comparison:
        if not (found.script.steps or wanted.requests or wanted.ask or (neighbours and found.views[NEW].routes)):
            return found
        try:
            self._run_first(found, neighbours, wanted)
            self._confirm(found, finds_causes=thorough)
            for _ in range(RUNS_TO_REPRODUCE * thorough):
                if found.confirmation.differing() or not (steps := set(found.not_reproduced())):
                    break
                self._run(found, NEW, found.confirmation.leading_to(steps), set(), None)
        except (OverBudget, Interrupted) as stop:
            if not thorough:
                raise
            return replace(found, stopped_by=stop)
        return found

    def _run_first(self, found: Comparison, neighbours: int, wanted: Wanted) -> None:
        """Settle on the steps, by sending them to one traced service."""
        script, views, extras, confirmation = found.script, found.views, found.extras, found.confirmation
        # Code that was deleted can only be reached in the version that has it.
        only_deletes = views[NEW].hunks and not any(hunk.lines for hunk in views[NEW].hunks)
        side = OLD if only_deletes and neighbours else NEW
        for each, code in enumerate(found.codes):
            for samples in self._passes[self._key(code)]:
                confirmation.add(each, script.align(samples))
        with closing(self._open(found.codes[side], side, script, traced=True)) as run:
            first = FirstRun(script, views[side], run.send, lambda: run.coverage().lines)
            first.send_calls()
            first.send_extras(extras.add(wanted.requests, wanted.source))
            if neighbours and not script.steps:
                first.send_extras(extras.add_changed_routes(views[side]))
            while wanted.ask:
                found.coverage[side] = coverage = run.coverage()
                distances = {
                    step: views[side].distance(coverage.lines.get(at, {})) for step, at in first.labels.items()
                }
                requests, source = wanted.ask(replace(found, first_replies=run.samples, distances=distances))
                if not requests:
                    break
                first.send_extras(extras.add(requests, source))
            first.send_neighbours(neighbours)
            found.coverage[side] = run.coverage()
            confirmation.extend([*extras.steps, *first.steps])
            confirmation.add(side, run.samples)
            self._finish(found, side, run, first.labels)

    def against(
        self, third: Code, comparison: Comparison, among: Collection[ChangedRequest]
    ) -> dict[ChangedRequest, Replies]:
        """Give a third version's replies to some of the changed requests, beside the new version's."""
        confirmation = comparison.confirmation.against_another({each.step for each in among})
        for samples in self._passes[self._key(third)]:
            confirmation.add(OLD, comparison.script.align(samples))
        self._confirm(
            replace(comparison, codes=(third, comparison.codes[NEW]), confirmation=confirmation), traces=False
        )
        return {
            each: Replies(confirmation.samples(OLD, each.step), confirmation.samples(NEW, each.step))
            for each in among
            if each.step not in confirmation.abandoned
        }

    def _confirm(self, found: Comparison, traces: bool = True, finds_causes: bool = False) -> None:
        """Run either version until every difference is confirmed or gone."""
        confirmation = found.confirmation
        # Rows that were deleted can be traced only in the old version, and those that were added only in the new.
        loses_rows = traces and any(len(hunk.other_lines) > len(hunk.lines) for hunk in found.views[NEW].hunks)
        while planned := confirmation.next_run():
            side, steps, wanted = planned
            labels: dict[Step, str] | None = None
            if finds_causes and side == NEW and (unexplained := confirmation.without_a_cause()):
                labels = {step: str(n) for n, step in enumerate(unexplained[:MAX_TRACED_GROUPS]) if step in wanted}
            if loses_rows and side not in found.coverage:
                steps, labels = confirmation.steps, labels or {}
            self._run(found, side, steps, wanted, labels)

    def _run(
        self, found: Comparison, side: int, steps: Sequence[Step], wanted: set[Step], labels: Mapping[Step, str] | None
    ) -> None:
        """Send one version these steps. With labels it is traced, and each labelled step by itself."""
        with closing(self._open(found.codes[side], side, found.script, traced=labels is not None)) as run:
            try:
                run.send_all(steps, labels or {})
            finally:  # a comparison that is stopped shows what it has
                found.confirmation.add(side, run.samples)
            found.confirmation.abandoned |= wanted - run.samples.keys()
            self._finish(found, side, run, labels)

    def _finish(self, found: Comparison, side: int, run: ServedCode, labels: Mapping[Step, str] | None) -> None:
        """Read a run's trace, and repeat the requests that differ while its service is still up."""
        confirmation = found.confirmation
        self._keep(found.codes[side], found.script, run)
        if labels is not None:
            coverage = run.coverage()
            found.coverage.setdefault(side, coverage)
            for step, label in labels.items() if side == NEW else ():
                confirmation.causes[step] = found.views[NEW].cause(coverage.lines.get(label, {}))
        deadline = time.monotonic() + REPEAT_SECONDS
        for step in confirmation.to_repeat(side):
            if step in run.samples and time.monotonic() < deadline:
                confirmation.add_repeats(side, step, run.repeat(step))

    def _keep(self, code: Code, script: Script, run: ServedCode) -> None:
        samples = []
        for step in script.steps:
            if step not in run.samples:
                break
            samples.append(run.samples[step])
        self._passes[self._key(code)].append(samples)

    def _open(self, code: Code, side: int, script: Script, traced: bool = False) -> ServedCode:
        served = replace(code, commit=self._commit(code), traced=traced and self._config.loop.trace)

        def start(stack: ExitStack) -> tuple[Live, Replay]:
            self._budget.seconds_left()
            self.starts += 1
            self._journal.emit(Progress(text=f"Starting the {SIDES[side]} version", within=True))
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

        def report(what: str) -> None:
            self._journal.emit(Progress(text=f"Sending the {SIDES[side]} version {what}", within=True))

        return ServedCode(start, script, self._budget, self._config.target.ready, report)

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

    @cached_property
    def _protection(self) -> Protection:
        """Tell the suites' files from the service's. The paths of a suite that is not live may hold both."""
        config, project = self._config, self._settings.from_root()
        live = (path for suite in config.all_suites.values() if suite.live for path in suite.paths)
        paths = {posixpath.join(project, path) for path in (*hidden.paths(config), *live)}
        if hidden.paths(config) or config.has_in_process_suite:
            files = self._repo.modes(self._workspace.base.commit)
            found = protected_files(config, Selection(), self._repo.root, self._settings.project, files)
            paths |= found.hidden_files | (found.own if config.has_in_process_suite else set())
        return Protection(paths, ())

    def _of_the_service(self, files: Iterable[str]) -> list[str]:
        return [
            file
            for file in files
            if role_of(file) != "prose"
            if self._protection.why(file) is None or posixpath.basename(file) in _TOLD_OF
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
