"""One pass of the suites over one version of the code."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from loopd import hidden
from loopd.budget import Budget
from loopd.config.load import Settings
from loopd.config.schema import SuiteConfig
from loopd.errors import NothingMatches, SuiteBroken, WillNotStart
from loopd.results import BEFORE, START, Job, LogLines, Result, Results, Selection, Suite, is_among
from loopd.state.events import Emit, Noted, Progress
from loopd.steps.exchanges import attribute, with_exchanges
from loopd.steps.observations import FAILURES
from loopd.steps.verdicts import Verdicts, joined, merged
from loopd.suites import triage
from loopd.suites.several import Suites
from loopd.suites.source import SuiteSources
from loopd.system.orphans import RUN_TAG
from loopd.targets.abilities import abilities
from loopd.targets.address import address_of
from loopd.targets.shell import Shell
from loopd.targets.target import Code, Live, Target
from loopd.text import count, last_lines
from loopd.trace.coverage import EVERY_INVARIANT, Coverage
from loopd.trace.redirect import redirect
from loopd.traffic.calls import Call
from loopd.traffic.proxy import Proxy, can_record
from loopd.traffic.recording import Recording

MAX_RESTARTS = 8
LOG_LINES = 200
TEST_LINES = 15  # taken for the length of a test whose failing line is unknown
NO_REQUEST = (
    "The suite passed without sending one request to the service, so nothing about the service is proven. "
    "Have the invariants call $TARGET_URL. If they import the code instead, set live = false in their suite. "
    "If they reach the service in some other way, set loop.record = false."
)


class _Unprepared(Exception):
    pass


class _SuiteRun(NamedTuple):
    """A suite run is the part of a pass that one service saw."""

    results: Results
    coverage: Coverage | None = None
    death: str | None = None
    recording: Recording | None = None
    ignored_the_service: bool = False


@dataclass(frozen=True)
class _Order:
    """What one suite is to do in a pass."""

    name: str
    code: Code
    only: frozenset[str] | None
    deadline: float
    todays_suite: bool


@dataclass
class _Count:
    """How far a pass has come."""

    expected: int = 0  # 0 if it is not known
    seen: set[str] = field(default_factory=set)
    failed: int = 0

    def after(self, result: Result) -> Progress:
        self.failed += result.verdict in FAILURES and result.id not in self.seen
        self.seen.add(result.id)
        done = len(self.seen)
        ran = f"{done} of {self.expected} invariants" if done < self.expected else count(done, "invariant")
        text = f"Ran {ran}" + f", {self.failed} failed" * bool(self.failed)
        return Progress(text=text, done=done, total=self.expected, within=True)


@dataclass
class Runner:
    target: Target
    suites: Suites
    shell: Shell
    settings: Settings
    budget: Budget
    emit: Emit
    is_known: Callable[[Result], bool] = lambda _: False  # whether the baseline lists it
    usual_size: int = 0  # how many invariants the last whole pass had, if that is known
    judges_start: bool = False  # the code broke the start, so every pass has a result for the start too
    blames_code: bool = False  # the last green commit passed, so no failure is infrastructure
    judges: set[str] = field(default_factory=set)  # files that the runners have named as their own
    _count: _Count = field(default_factory=_Count)
    _passed: dict[str, Results] = field(default_factory=dict)  # in each suite's last whole pass
    _passes_unserved: dict[str, bool] = field(default_factory=dict)  # whether it passed with the service stopped

    def __post_init__(self) -> None:
        self.config = self.settings.config
        target = self.config.target
        is_reachable = abilities(target).starts_each_pass and (not target.url or can_record(target.url))
        is_called = any(map(_calls_the_url, self.config.all_suites.values()))
        self.is_recording = self.config.loop.record and is_reachable and is_called

    def run(
        self, code: Code, only: frozenset[str] | None = None, seconds: float | None = None, todays_suite: bool = False
    ) -> Verdicts:
        """Make one pass. If an invariant kills the service, the ones after it get a fresh one."""
        deadline = time.monotonic() + min(self.budget.seconds_left(), seconds or float("inf"))
        if not self.judges_start:
            return self._run_all(code, only, deadline, todays_suite)
        started = (Result(START, "passed"),)
        try:
            if only == frozenset({START}):
                self.start(code, deadline)
                return Verdicts(started, code.commit)
            verdicts = self._run_all(code, only and only - {START}, deadline, todays_suite)
        except WillNotStart as error:
            return Verdicts((failed_start(error),), code.commit)
        return replace(verdicts, results=started + verdicts.results)

    def start(self, code: Code, deadline: float) -> None:
        """Do what a pass does before its first invariant. Raise WillNotStart if that fails."""
        with self._served(_Order(next(iter(self.suites.members)), code, None, deadline, False)) as (live, deadline):
            live.wait(deadline)

    def record(self, code: Code, only: frozenset[str] | None = None, todays_suite: bool = False) -> Verdicts:
        """Make a pass of the live suites for its calls, even where those that judge go without the proxy."""
        live = {name: suite for name, suite in self.suites.members.items() if self.config.all_suites[name].live}
        if not live:
            return Verdicts((), code.commit)
        size = self.usual_size if len(live) == len(self.suites.members) else 0
        recording = replace(self, suites=replace(self.suites, members=live), usual_size=size)
        recording.is_recording = True
        return recording.run(code, only, todays_suite=todays_suite)

    def stop_recording(self, why: str) -> None:
        """Let the suite call the service directly for the rest of the run."""
        self.is_recording = False
        advice = "Set loop.record = false if this happens in every run."
        self.emit(Noted(topic="record", text=f"{why} So the run went on without the proxy. {advice}"))

    def _run_all(self, code: Code, only: frozenset[str] | None, deadline: float, todays_suite: bool) -> Verdicts:
        """Run the suites in turn. Each gets a service and data of its own, so that none can spoil another's."""
        parts, unmatched = [], None
        self._count = _Count(len(only) if only else self.usual_size)
        for name in self.suites.members:
            own = only and frozenset(each for each in only if self.config.suite_name(each) == name)
            if own or not only:
                try:
                    parts.append(self._run(_Order(name, code, own, deadline, todays_suite)))
                except NothingMatches as error:
                    unmatched = error
        if unmatched and not parts:
            raise unmatched
        if not only:
            self.usual_size = len(self._count.seen)
        return joined(parts, code.commit)

    def _run(self, order: _Order) -> Verdicts:
        suite = self.config.all_suites[order.name]
        first = latest = self._serve_faithfully(order)
        results, recordings, dead = first.results, [first.recording], []
        for restarts in range(MAX_RESTARTS + 1):
            if not latest.death or not latest.results:
                break
            cut_off = [r for r in latest.results if r.verdict == "failed" and triage.lost_connection(r)]
            cut_off = cut_off or [latest.results[-1]]
            blamed = cut_off if restarts == MAX_RESTARTS else cut_off[:1]
            dead += [replace(r, verdict="failed", message=f"{latest.death}\n{r.message}".strip()) for r in blamed]
            if not (rest := frozenset(result.id for result in cut_off[len(blamed) :])):
                break
            latest = self._serve_faithfully(replace(order, code=replace(order.code, traced=False), only=rest))
            results = merged(results, latest.results)
            recordings.append(latest.recording)
        if order.only is None:
            self._passed[order.name] = tuple(result for result in results if result.verdict == "passed")
        if suite.live and not self.blames_code:
            # A 401 is infrastructure only throughout the suite, which a few invariants alone cannot show.
            others = self._passed.get(order.name, ()) if order.only else ()
            results = triage.classify(results + others, suite.infra_patterns)[: len(results)]
        elif not self.blames_code:
            results = triage.classify_in_process(results, suite.infra_patterns)

        @cache
        def calls() -> tuple[Call, ...]:
            return tuple(call for each in recordings if each for call in attribute(each.calls, each.results))

        # Only after triage, whose verdicts must not depend on what was recorded.
        results = tuple(
            with_exchanges(result, calls(), self._source)
            if suite.live and result.verdict in (*FAILURES, "infra")
            else result
            for result in merged(results, dead)
        )
        results, untested = tuple(map(self._with_baseline, results)), NO_REQUEST if first.ignored_the_service else ""
        return Verdicts(results, order.code.commit, first.coverage, calls=calls, untested=untested)

    def _with_baseline(self, result: Result) -> Result:
        is_known = result.verdict in FAILURES and self.is_known(result)
        return replace(result, known=True, blocking=False) if is_known else result

    def _blocks(self, result: Result) -> bool:
        return result.verdict in FAILURES and self._with_baseline(result).blocking

    def _source(self, result: Result) -> str:
        """Give the test's lines up to the one that failed."""
        if not (place := result.location):
            return ""
        failing = [frame.line for frame in result.frames if frame.file == place.file and frame.line >= place.line]
        lines = SuiteSources(self.settings.root).text(place.file).splitlines()
        return "\n".join(lines[place.line - 1 : min(failing, default=place.line + TEST_LINES)])

    def _records(self, order: _Order) -> bool:
        return self.is_recording and order.code.recorded and _calls_the_url(self.config.all_suites[order.name])

    def _serve_faithfully(self, order: _Order) -> _SuiteRun:
        """Run the suite, and run it again without the proxy if that may have changed what it saw."""
        began = time.monotonic()

        def directly() -> _SuiteRun:
            later = min(order.deadline + time.monotonic() - began, self.budget.deadline)
            return self._serve(replace(order, code=replace(order.code, recorded=False), deadline=later))

        try:
            recorded = self._serve(order)
        except SuiteBroken as error:
            is_repeatable = self.config.reruns and not order.code.commit and not isinstance(error, NothingMatches)
            if not (is_repeatable and self._records(order)):
                raise
            direct = directly()
            self.stop_recording("The suite could not run through the recording proxy.")
            return direct
        if not (recording := recorded.recording):
            return recorded
        why = ""
        if recording.shows_the_services_port():
            why = "The service's replies name its own port, which is not that of the recording proxy."
        elif recording.proxy.has_failed and not recorded.death:
            why = "The recording proxy could not pass a connection on."
        elif not (_failed(recorded.results) and recording.may_have_been_turned_away()):
            return recorded
        direct = directly()
        if not why and _failed(direct.results) == _failed(recorded.results):
            return recorded
        self.stop_recording(why or "The service turns away requests that name the recording proxy's port.")
        return direct._replace(recording=recording)

    def _serve(self, order: _Order) -> _SuiteRun:
        only, is_live = order.only, self.config.all_suites[order.name].live
        try:
            with self._served(order) as (live, deadline):
                job = self._job(live, replace(order, deadline=deadline))
                results, recording = self._run_suite(self.suites.members[order.name], job, self._records(order))
                death = live.death()
                if not death:
                    live.insist_on_database(self._needs_a_database(order) and not any(map(self._blocks, results)))
                if is_live and (death or order.code.logged or any(result.verdict in FAILURES for result in results)):
                    results = _with_logs(results, live.log(), bool(death), order.code.logged)
                coverage = live.tracer.collect() if live.tracer else None
                is_idle = bool(recording and not recording.proxy.was_called and only is None and not death)
                ignored = is_idle and self._ignores_the_service(order.name, results, live, job)
        except _Unprepared as problem:
            return _SuiteRun((Result(BEFORE, "infra", str(problem)),))
        asked = tuple(each for each in results if only is None or each.unloaded or is_among(each.id, only))
        return _SuiteRun(asked, coverage, death, recording, ignored)

    def _needs_a_database(self, order: _Order) -> bool:
        """Tell whether something must have connected by now. Of several suites, one may need no database."""
        is_last = self.config.all_suites[order.name].live or order.name == list(self.suites.members)[-1]
        return is_last and order.only is None and self.suites.selection == Selection()

    def _ignores_the_service(self, name: str, results: Results, live: Live, job: Job) -> bool:
        """Tell whether a suite that never called the proxy has passed, and did not reach the service past it."""
        target, passed = self.config.target, _passed(results)
        has_failed = any(map(self._blocks, results))
        knows_the_port = target.url or any("{port}" in value for value in target.env.values())
        if has_failed or not passed or knows_the_port or self.suites.selection != Selection():
            return False
        if name not in self._passes_unserved:
            # It may have read the port from a file, or used a socket or a queue. Then it fails with no service.
            live.stop()
            try:
                again = self.suites.members[name].run(replace(job, wait=lambda: None, switch=None, report=None))
            except SuiteBroken:
                again = ()
            self._passes_unserved[name] = passed <= _passed(again)
        return self._passes_unserved[name]

    def _run_suite(self, suite: Suite, job: Job, is_recorded: bool) -> tuple[Results, Recording | None]:
        if not is_recorded:
            return suite.run(job), None
        with closing(Proxy(job.url)) as proxy:
            limits = job.limits and job.limits.also_connecting(address_of(proxy.url))
            results = suite.run(replace(job, url=proxy.url, env={**job.env, "TARGET_URL": proxy.url}, limits=limits))
        return results, Recording(proxy, results)

    @contextmanager
    def _served(self, order: _Order) -> Iterator[tuple[Live, float]]:
        """Serve the code, and put off the deadline by what its build took, since only some passes need one."""
        began = time.monotonic()
        if self.config.all_suites[order.name].live:
            serving = self.target.serve(replace(order.code, tests_of=None))
        else:
            serving = self.target.without_service(order.code, order.name, order.todays_suite)
        with serving as live:
            yield live, min(order.deadline + time.monotonic() - began, self.budget.deadline)

    def _job(self, live: Live, order: _Order) -> Job:
        environment, root, suite = live.environment, self.settings.root, self.config.all_suites[order.name]
        tree = root if order.todays_suite and suite.live else environment.tree

        def wait() -> None:
            live.wait(order.deadline)
            if before := self.config.commands.before:
                with live.ignoring_connections():
                    done = self.shell.run(before, environment)
                if not done.ok:
                    raise _Unprepared(self.shell.failure(BEFORE, done))
            if live.tracer and suite.kind in ("command", "testsprite"):
                live.tracer.switch_with_values(EVERY_INVARIANT)

        def switch(invariant: str | None) -> None:
            if live.tracer:
                (live.tracer.switch if invariant in order.code.passing else live.tracer.switch_with_values)(invariant)

        def report(result: Result) -> None:
            live.raise_if_stopped()
            self.emit(self._count.after(result))

        env = {**environment.client_variables, RUN_TAG: self.shell.run_id}
        if not suite.live:  # the runner stands where the service would
            env |= environment.command_variables
            env = live.tracer.env(env) if live.tracer else env
        return Job(
            tree,
            tree / self.settings.from_root(),
            environment.url,
            {**env, "PYTHONDONTWRITEBYTECODE": "1"} if tree == root else redirect(env, root, tree),
            wait,
            order.deadline,
            order.only,
            until_failure=order.code.until_failure,
            switch=switch if live.tracer else None,
            flush_log=live.flush_log,
            report=report,
            limits=None if tree == root else environment.limits,  # the user's tree holds no patch
            protect=self.judges.update,
        )


def _calls_the_url(suite: SuiteConfig) -> bool:
    return suite.live and suite.kind != "testsprite"


def failed_start(error: WillNotStart) -> Result:
    return Result(START, "failed", str(error), log=error.problem)


def _passed(results: Results) -> set[str]:
    return {result.id for result in results if result.verdict == "passed"}


def _failed(results: Results) -> set[str]:
    return {result.id for result in results if result.verdict in FAILURES}


def _with_logs(results: Results, log: LogLines, died: bool, passes_too: bool) -> Results:
    """Give each failure what the service printed meanwhile, less anything that a hidden invariant may have caused."""
    times, unseen = [at for at, _ in log], hidden.only(results)
    is_timed = all(times)

    def during(result: Result) -> str:
        lines = log
        if is_timed and result.started:
            end = len(log) if died and triage.lost_connection(result) else bisect_right(times, result.ended)
            lines = log[bisect_left(times, result.started) : end]
        lines = hidden.visible_log(result, lines, unseen)
        return last_lines("".join(text for _, text in lines[-LOG_LINES:]), LOG_LINES)

    without = ("skipped",) if passes_too else ("passed", "skipped")
    return tuple(r if r.verdict in without else replace(r, log=during(r)) for r in results)
