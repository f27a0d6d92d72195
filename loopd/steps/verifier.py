"""Make passes and keep them all, so that a verdict rests on every observation of its code."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import tenacity

from loopd.budget import Budget
from loopd.config.load import Settings
from loopd.errors import OverBudget, SuiteBroken, WillNotStart
from loopd.results import Result, Results
from loopd.state.events import Progress, Verified
from loopd.state.store import Journal
from loopd.steps.exchanges import without_secrets
from loopd.steps.focus import FEW, Focus, first_failures, is_worthwhile, passing_sample
from loopd.steps.last_green import LastGreenCheck
from loopd.steps.observations import Observation
from loopd.steps.runner import Runner
from loopd.steps.verdicts import Verdicts, finding
from loopd.suites import triage
from loopd.system.polling import last_outcome
from loopd.targets.abilities import pass_abilities
from loopd.targets.shell import Shell
from loopd.targets.target import Code, Target
from loopd.text import one_line
from loopd.trace.coverage import Coverage

PAUSES_SECONDS = (2, 5)
MAX_RETRY_AFTER_SECONDS = 60
REMEDY = (
    "The worktree lacks ignored files and provider keys: "
    "bring in what the service needs with target.link, copy, setup or pass_env."
)
DENIED = re.compile("Permission ?(denied|Error)|EACCES|EPERM|Read-only file system|readonly database|unable to open")


@dataclass
class Verifier:
    runner: Runner
    target: Target
    shell: Shell
    last_green_check: LastGreenCheck
    settings: Settings
    budget: Budget
    journal: Journal
    base: Callable[[], str]  # the snapshot, taken when first wanted
    in_worktree: bool  # whether a re-run happens in the scratch worktree
    noisy: bool = False  # some invariant has given both results on one version of the code
    # By tree: a fixer's trial that may stand for the first pass on that code, with the seconds that it took.
    spare_trials: dict[str | None, tuple[Verdicts, float]] = field(default_factory=dict)
    focus: Focus = field(default_factory=Focus)
    _latest: dict[str | None, Verdicts] = field(default_factory=dict)  # by commit
    _credentials: set[str] = field(default_factory=set)  # seen in traffic; kept for the passes that record none

    def __post_init__(self) -> None:
        self.config = self.settings.config

    def first(self, on_red: Callable[[], None]) -> Verdicts:
        """Judge what the user has. `on_red` is called before a failure is confirmed."""
        try:
            first = self.run(Code(), "first")
        except WillNotStart as error:
            if not (broken := self.last_green_check.broken_start(error, self._pass)):
                raise
            on_red()
            return self._keep(broken)
        if first.having("infra") and self.last_green_check.is_the_code(first.having("infra"), self._pass):
            first = replace(self.run(Code(), "re-run"), calls=first.calls)
        if not first.failing(self.config):
            return first
        on_red()
        first = replace(first, commit=self.base())
        if not self.config.reruns:
            return self._keep(first)
        try:
            return self._keep(self._confirm_and_try_the_sandbox(first))
        except OverBudget as spent:
            return replace(first, obstacle=f"The failures were not re-run: {spent}.")

    def try_the_sandbox(self, first: Verdicts) -> None:
        """Serve the user's code in the sandbox before any patch, unless a re-run has done so."""
        if self.in_worktree and len(first.observations) < 2:
            self.last_green_check.try_the_sandbox(self.base())

    def patched(self, commit: str, stage: str) -> Verdicts:
        """Make the first pass on patched code."""
        if trial := self.spare_trials.pop(self.last_green_check.repo.resolve(commit, "tree"), None):
            verdicts, seconds = trial
            return self._keep(self._record(replace(verdicts, commit=commit), stage, seconds))
        return self._keep(self.run(Code(commit), stage))

    def again(self, verdicts: Verdicts, stage: str, only: frozenset[str] | None = None) -> Verdicts:
        """Make one more pass on the code of these verdicts, and give the verdicts from all its passes."""
        return self._keep(self.latest(verdicts).including(self.run(Code(verdicts.commit), stage, only)))

    def again_if_they_pass(self, verdicts: Verdicts, only: frozenset[str]) -> Verdicts | None:
        """Repeat just these. If any fails, it may need the others before it, so the pass counts for nothing."""
        with suppress(SuiteBroken):
            if only <= (alone := self.run(Code(verdicts.commit), "proof", only)).having("passed"):
                return self._keep(self.latest(verdicts).including(alone))
        return None

    def trace(self, code: Code, verdicts: Verdicts) -> Coverage | None:
        """Trace a later version of the code."""
        failing = first_failures(verdicts, self.config)
        only = failing | passing_sample(verdicts, failing) if failing and self.focus.alone else None
        return self.run(replace(code, traced=True, passing=_without_values(verdicts, failing)), "traced", only).coverage

    def latest(self, verdicts: Verdicts) -> Verdicts:
        """Give these verdicts with all the passes that have been made on their code since."""
        return self._latest.get(verdicts.commit, verdicts) if verdicts.commit else verdicts

    def run(self, code: Code, stage: str, only: frozenset[str] | None = None, todays_suite: bool = False) -> Verdicts:
        """Make one pass. One that met an infrastructure failure is made again, whole, up to twice."""
        passes: list[Verdicts] = []

        def make() -> Verdicts:
            # The last try on the user's code goes without the recording proxy, in case that is what fails.
            is_direct = code.commit is None and len(passes) == len(PAUSES_SECONDS) and code.recorded
            served = replace(code, recorded=False) if is_direct else code
            passes.append(self._pass(served, "retry" if passes else stage, only, todays_suite))
            if is_direct and self.runner.is_recording:
                passes[-1] = replace(passes[-1], calls=passes[0].calls)
                if not passes[-1].having("infra"):
                    self.runner.stop_recording("Infrastructure failed with the recording proxy, and worked without.")
            return passes[-1]

        def pause(state: tenacity.RetryCallState) -> float:
            asked = triage.retry_after(passes[-1].results)
            return PAUSES_SECONDS[min(state.attempt_number, len(PAUSES_SECONDS)) - 1] if asked is None else asked

        try:
            tenacity.Retrying(
                retry=tenacity.retry_if_result(_is_worth_retrying),
                stop=tenacity.stop_after_attempt(len(PAUSES_SECONDS) + 1),
                wait=pause,
                sleep=self._recover,
                retry_error_callback=last_outcome,
            )(make)
        except (OverBudget, SuiteBroken):
            if not passes:
                raise
        *earlier, last = passes
        # What an earlier pass did judge still counts, though it is no longer a whole pass.
        judged = (tuple(r for r in each.results if r.verdict != "infra" and r.id in last.by_id) for each in earlier)
        partial = tuple(Observation(results, whole=False) for results in judged if results)
        return replace(last, observations=partial).including(last) if partial else last

    def _confirm_and_try_the_sandbox(self, first: Verdicts) -> Verdicts:
        """The re-run also shows whether unpatched code works in the sandbox."""
        tries: list[Verdicts] = []

        def confirms() -> bool:
            tries.append(verdicts := self._confirm(first))
            later = verdicts.observations[len(first.observations) :]
            return not verdicts.obstacle and not (later and fail_differently(first, later[0].results))

        def agrees() -> bool:
            with suppress(WillNotStart, SuiteBroken):
                there = self.runner.run(Code(first.commit, recorded=False))
                is_steady = first.differences(there) <= tries[-1].having("flaky") | tries[-1].intermittent
                return is_steady and not fail_differently(first, there.results)
            return False

        if not self.in_worktree:
            return self._confirm(first)
        return tries[-1 if self.shell.sandbox.works(confirms, agrees) else 0]

    def _confirm(self, first: Verdicts) -> Verdicts:
        try:
            # Without the recording proxy, so that a failure which it caused shows as a difference.
            return self._re_run(first, Code(first.commit if self.in_worktree else None, recorded=False))
        except (WillNotStart, SuiteBroken) as error:
            if not self.in_worktree:
                raise
            return replace(first, obstacle=f"It runs in your tree, but not in the scratch worktree. {REMEDY}\n{error}")

    def _traced(self, first: Verdicts, there: Code, only: frozenset[str] | None = None) -> Verdicts | None:
        if pass_abilities(self.config).starts_each_pass and self.config.loop.trace:
            with suppress(WillNotStart):
                passing = _without_values(first, first.failing(self.config))
                return self.run(replace(there, traced=True, passing=passing), "traced", only)
        return None

    def _re_run_alone(self, first: Verdicts, there: Code) -> tuple[Verdicts, bool]:
        """Run the failures and a few passes. Tell whether that confirms them all, so that no whole re-run is needed."""
        failing = first_failures(first, self.config)
        sample = passing_sample(first, failing)
        try:
            second = self._traced(first, there, failing | sample) or self.run(there, "re-run", failing | sample)
        except SuiteBroken:
            return first, False
        same = (each for each in second.results if each.id in failing and each.verdict == first.verdict(each.id))
        alone = frozenset(each.id for each in same if not fail_differently(first, (each,)))
        self.focus.alone, self.focus.sample = alone, sample & second.passing
        self.focus.doubted |= failing & second.passing
        first = replace(first, coverage=second.coverage)
        return (first.including(second), True) if alone == failing and sample <= second.passing else (first, False)

    def _re_run(self, first: Verdicts, there: Code) -> Verdicts:
        first, is_confirmed = self._re_run_alone(first, there) if is_worthwhile(first, self.config) else (first, False)
        self.focus.suffices = is_confirmed
        if is_confirmed:
            return first
        traced = None if first.coverage else self._traced(first, there)
        # A tracer must never change a verdict, so a traced pass counts only when it agrees.
        second = traced if traced and not traced.differences(first) else self.run(there, "re-run")
        first = replace(first, coverage=traced.coverage if traced else first.coverage)
        if traced and traced.passing - first.passing - second.passing:
            self.noisy = True
        if not (differing := first.differences(second)):
            return first.including(second)

        runs = [second]
        if self.in_worktree and not pass_abilities(self.config).serves_only_commits:
            runs.append(self.run(Code(), "re-run"))
            if steady := differing - first.differences(runs[-1]):
                runs.append(self.run(there, "re-run"))
                if steady := steady - second.differences(runs[-1]):
                    if direct := self._without_the_proxy(first, second, steady):
                        return self._re_run(direct, there) if direct.failing(self.config) else direct
                    return replace(first, obstacle=_disagreement(steady, first, second))
        verdicts = first.including(*runs)
        for result in verdicts.results:
            if result.counts and result.counts[0] == 1:  # it may be flaky, or fail unless others have run before it
                with suppress(SuiteBroken):  # it cannot be run alone
                    verdicts = verdicts.including(self._pass(there, "alone", frozenset({result.id})))
        return verdicts

    def _without_the_proxy(self, first: Verdicts, there: Verdicts, differing: frozenset[str]) -> Verdicts | None:
        """Give a pass in place of the first, if it is the proxy and not the worktree that makes these differ."""
        if not self.runner.is_recording:
            return None
        direct = self.run(Code(recorded=False), "re-run")
        agreeing = differing - there.differences(direct)
        if not agreeing or agreeing & first.differences(self.run(Code(), "re-run")):
            return None
        self.runner.stop_recording("Some invariants kept giving another result through the recording proxy.")
        return replace(direct, commit=first.commit, coverage=first.coverage, calls=first.calls)

    def _keep(self, verdicts: Verdicts) -> Verdicts:
        self._latest[verdicts.commit] = verdicts
        self.noisy = self.noisy or bool(verdicts.intermittent)
        return verdicts

    def observe(self, code: Code, only: frozenset[str] | None = None, todays_suite: bool = False) -> Verdicts:
        """Make one pass, and neither keep it nor store it."""
        self.budget.spend_suite_run()
        self.journal.emit(Progress(text="Running the invariants", within=True))
        verdicts = self.runner.run(code, only, todays_suite=todays_suite)
        results = self._without_secrets(verdicts)
        return replace(
            verdicts, results=results, observations=(Observation(results, only is None, only or frozenset()),)
        )

    def _pass(self, code: Code, stage: str, only: frozenset[str] | None = None, todays_suite: bool = False) -> Verdicts:
        began = time.monotonic()
        verdicts = self.observe(code, only, todays_suite)
        return self._record(verdicts, stage, time.monotonic() - began)

    def _record(self, verdicts: Verdicts, stage: str, seconds: float) -> Verdicts:
        findings = tuple(finding(result, exchanges=True) for result in verdicts.reported)
        self.journal.emit(Verified(stage=stage, commit=verdicts.commit, seconds=round(seconds, 3), findings=findings))
        return verdicts

    def _without_secrets(self, verdicts: Verdicts) -> Results:
        """Take out of each failure the credentials that only its traffic shows to be such."""
        if verdicts.having("passed", "skipped") == verdicts.by_id.keys():
            return verdicts.results
        return without_secrets(verdicts.results, verdicts.calls(), self._credentials, self.journal.redactor)

    def _recover(self, pause_seconds: float) -> None:
        shell = self.shell
        if command := self.config.commands.recover:
            done = shell.run(command, shell.environment(self.settings.root, self.config.target.url))
            told = "Ran commands.recover." if done.ok else shell.failure("commands.recover", done)
            self.journal.note("recover", told)
        self.journal.emit(Progress(text=f"Infrastructure failed; trying again in {pause_seconds:g} s"))
        time.sleep(max(0, min(pause_seconds, self.budget.seconds_left())))


def _without_values(verdicts: Verdicts, failing: frozenset[str]) -> frozenset[str]:
    """Name the invariants of which a trace needs only the lines."""
    return verdicts.passing | frozenset([each.id for each in verdicts.results if each.id in failing][FEW:])


def _is_worth_retrying(verdicts: Verdicts) -> bool:
    is_passing_trouble = any(not verdicts.by_id[each].unloaded for each in verdicts.having("infra"))
    return is_passing_trouble and (triage.retry_after(verdicts.results) or 0) <= MAX_RETRY_AFTER_SECONDS


def fail_differently(here: Verdicts, there: Results) -> bool:
    """Tell whether an invariant that fails in both places meets something else there, as when access is refused."""

    def gist(result: Result) -> object:
        """Leave out the message's details, which may differ from run to run."""
        kind = re.match(r"[A-Za-z.]*", result.message)
        lines = [frame.line for frame in result.frames if result.location and frame.file == result.location.file]
        return kind and kind[0], lines, bool(DENIED.search(f"{result.message}\n{result.log}"))

    both = (each for each in there if each.verdict == "failed" == here.verdict(each.id))
    return any(gist(each) != gist(here.by_id[each.id]) for each in both)


def _disagreement(invariants: Iterable[str], here: Verdicts, there: Verdicts) -> str:
    lines = [
        f"{each}: {here.verdict(each)} in your tree, {there.verdict(each)} in the worktree"
        + (f" ({one_line(found.message, 2000)})" if (found := there.by_id.get(each)) and found.message else "")
        for each in sorted(invariants)[:10]
    ]
    return "\n".join(
        [f"Your tree and the scratch worktree keep disagreeing, so no patch can be proven. {REMEDY}", *lines]
    )
