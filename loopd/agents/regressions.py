"""Find what an agent broke, by the invariants and the config as they were when it began."""

import json
import re
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cache

from loopd import hidden
from loopd.agents.beginning import Beginning, with_working_files
from loopd.agents.earlier_runs import Failure, before_work, new_failures
from loopd.agents.original_suite import HOLDS, SuitePass, run_suite, suite_change, with_deadline
from loopd.agents.sessions import AgentSession
from loopd.config.load import BASELINE_FILE, Settings
from loopd.locate.bundle import Bundle
from loopd.repo import history
from loopd.repo.git import Repo
from loopd.reports import words
from loopd.results import STAND_INS, START, containers_of
from loopd.run.memory import Memory
from loopd.run.request import Request
from loopd.run.secrets import redactor_for
from loopd.run.session import execute
from loopd.state import events as e
from loopd.state.check_log import CheckLog, Watched
from loopd.state.record import Record
from loopd.state.store import Store
from loopd.targets.abilities import pass_abilities

SUITE = "(the suite)"  # stands for all the invariants, when none of them got a verdict
COMPARING_SECONDS = 40  # kept back for the run on the earlier code
HANG_RATIO = 3  # a suite hangs if it has not ended in this many times its earlier duration
_BAD = ("failed", "timeout", "infra")
_INTENDED = re.compile(r"^Loopd-Intended:.*", re.IGNORECASE | re.MULTILINE)


@dataclass
class Regressions:
    failures: list[e.Finding] = field(default_factory=list)
    loosened: list[e.Ratcheted] = field(default_factory=list)
    bundles: list[Bundle] = field(default_factory=list)
    original: list[e.Finding] = field(default_factory=list)  # all that the original suite found, if it was run
    intended: str = ""  # the commit and the mark that excused something
    obstacle: str = ""  # why some or all of the invariants could not be judged
    has_verdicts: bool = False
    is_slow: bool = False
    run_id: str = ""

    @property
    def owed(self) -> set[Failure]:
        return {(each.id, "failed") for each in self.failures} | {(each.id, each.change) for each in self.loosened}


class RegressionCheck:
    """`original` is the config at the beginning. `today` is the present one, or the reason why it cannot be read."""

    def __init__(
        self,
        repo: Repo,
        session: AgentSession,
        beginning: Beginning,
        now: Beginning,
        original: Settings,
        today: Settings | str,
        deadline: float,
    ) -> None:
        self.repo, self.session, self.beginning, self.now = repo, session, beginning, now
        self.original, self.today, self.deadline = original, today, deadline
        self.store = Store.of(repo.home, original)
        self.memory = Memory(repo, self.store, original.from_root(), redactor_for(original))
        self.change = suite_change(repo, original, beginning.commit, now.commit)
        has_same_config = not isinstance(today, str) and _without_the_cap(today) == _without_the_cap(original)
        self.has_same_suite = has_same_config and not self.change.may_differ
        self._suite = beginning.model_copy(update={"at": beginning.at or session.first_stop})
        self._run_on = cache(self._run)

    def find(self) -> Regressions:
        found = Regressions()
        # First, so that nothing which the agent has added to the suite can use up the time.
        original = None if self.has_same_suite and not self.session.owed else self._run_original_suite()
        today, record = self._check(found)
        if original and original.is_broken and not self._run_on(self.beginning.commit).findings:
            original = None  # there was no working suite to go by
        if original and record:
            original = self._without_checkout_failures(original, today, record)
        judged = original or today

        suspects = _not_holding(judged)
        if original:  # the tests may import the service's code, or the agent may have made one stricter
            counted = original.findings.keys() | {START} if self.beginning.at else today.findings.keys()
            suspects |= {name: each for name, each in _not_holding(today).items() if name in counted}
            found.original, found.loosened = list(original.findings.values()), _loosened(original, today)
            self._tell_the_status(found, original)
        if not found.loosened:
            found.loosened = self._no_longer_run({**judged.findings, **today.findings}, record)
        found.failures = self._new(suspects, record) or self._breakage(judged, today)
        self._excuse_what_was_intended(found)

        undecided = [each for each in suspects.values() if each.verdict != "failed"]
        found.obstacle = today.problem or judged.problem
        if undecided and not found.obstacle:
            found.obstacle = f"inconclusive: {words.tally(undecided)}"
        found.has_verdicts = bool(judged.findings) and judged.findings.keys().isdisjoint(STAND_INS)
        found.is_slow = judged.ran_out_of_time
        return found

    def _run(self, service: str) -> SuitePass:
        """Run the original suite on a commit. Only a service that loopd starts can be put back to one."""
        if not pass_abilities(self.original.config).starts_each_pass:
            return SuitePass()
        return run_suite(self.repo, self.original, self._suite, service, self.deadline + COMPARING_SECONDS)

    def _run_original_suite(self) -> SuitePass:
        first = run_suite(self.repo, self.original, self._suite, None, self.deadline)
        if not self.change.imported or not first.findings:
            return first
        # A module that the tests import may be a helper or the code under test, so both versions are tried.
        commit = with_working_files(self.repo, self.beginning.commit, self.change.imported)
        second = run_suite(
            self.repo, self.original, self._suite.model_copy(update={"commit": commit}), None, self.deadline
        )
        return replace(first, findings={**first.findings, **_not_holding(second)})

    def _without_checkout_failures(self, original: SuitePass, today: SuitePass, record: Record) -> SuitePass:
        """Take today's pass for an unedited invariant that fails in a separate checkout, whichever code it meets."""
        known = Memory(self.repo, self.store, self.original.from_root(), redactor_for(self.original)).known
        passed = (today.passing & _not_holding(original).keys()) - {each.id for each in record.all(e.Ratcheted)}
        unedited = (name for name in passed if known.get(name, {}).get("hash") == original.hashes.get(name))
        replaced = {
            name: today.findings[name]
            for name in unedited
            if name != START and name in _not_holding(self._run_on(self.beginning.commit))
        }
        return replace(original, findings={**original.findings, **replaced})

    def _check(self, found: Regressions) -> tuple[SuitePass, Record | None]:
        """Make an ordinary check, which gives the bundles and brings the status up to date."""
        if isinstance(self.today, str):
            return SuitePass(problem=self.today, is_broken=True), None
        if time.monotonic() >= self.deadline:
            return SuitePass(problem="The hook's time ran out."), None
        settings = with_deadline(self.today, self.deadline)
        request = Request("check", trigger="hook", explain=True, keep_bundle=found.bundles.append)
        record = execute(request, self.repo, settings)
        end, found.run_id = record.end, record.start.run_id
        findings = {each.id: each for each in end.findings}
        is_judged = end.outcome in ("green", "red") or any(each.verdict in _BAD for each in end.findings)
        if is_judged:
            return SuitePass(findings), record
        return SuitePass(
            problem=f"{end.outcome}: {hidden.for_agents(record, settings).end.message or words.tally(end.findings)}",
            is_broken=end.outcome == "error" or bool(findings),
            ran_out_of_time=record.seconds >= settings.config.budget.seconds,
            seconds=record.seconds,
        ), record

    def _new(self, suspects: dict[str, e.Finding], record: Record | None) -> list[e.Finding]:
        """Keep the failures that were not there before the agent began."""
        start = record.start if record else e.RunStarted(run_id="", command="check", project=self.original.from_root())
        unexplained = self._new_by_the_records(
            Record([start, e.RunEnded(outcome="red", findings=tuple(suspects.values()))])
        )

        def is_new(found: e.Finding) -> bool:
            failure = (found.id, "failed")
            if failure in self.session.owed:
                return True
            if found.verdict != "failed":
                return self._held_before(found.id)
            if failure in unexplained:
                return not self._failed_before(found)
            return bool(self.beginning.at) and self._held_before(found.id)

        return list(filter(is_new, suspects.values()))

    def _no_longer_run(self, findings: dict[str, e.Finding], record: Record | None) -> list[e.Ratcheted]:
        """Find what was loosened with no edit that git sees, as when a reply of the service makes a test skip."""
        if not record or not findings or not findings.keys().isdisjoint(STAND_INS):
            return []
        slips = {each.id: each for each in record.all(e.Ratcheted)}
        if not self.beginning.at:
            new = self._new_by_the_records(record)
            slips = {name: each for name, each in slips.items() if (name, each.change) in new}
        else:
            slips = {name: each for name, each in slips.items() if each.change != "edited" and self._held_before(name)}
        loaded = {container for name in findings for container in containers_of(name) if container != name}
        for name in dict(self.session.owed).keys() - {START, SUITE} - loaded:
            if name not in findings or findings[name].verdict == "skipped":
                slips[name] = e.Ratcheted(id=name, change="skipped" if name in findings else "missing")
        return list(slips.values())

    def _new_by_the_records(self, record: Record) -> set[Failure]:
        came_before = before_work(self.beginning.at, self.session.first_stop)
        return new_failures(record, self.store, came_before, self._in_the_baseline(record.end.findings))

    def _in_the_baseline(self, findings: Collection[e.Finding]) -> set[str]:
        """Go by the baseline from before the agent began, since the agent can write a new one."""
        try:
            content = self.repo.file(self.beginning.commit, self.original.from_root(BASELINE_FILE))
            keys = set(json.loads(content or "")["known"])
        except (ValueError, LookupError, TypeError):
            return set()
        return {found.id for found in findings if hidden.baseline_key(found, found.id) in keys}

    def _held_before(self, invariant: str) -> bool:
        if self.repo.same_code(self.beginning.commit, self.now.commit):
            return False
        return invariant in self._run_on(self.beginning.commit).passing

    def _failed_before(self, found: e.Finding) -> bool:
        """Tell whether the code at the beginning fails too, and not merely because it runs in the worktree."""
        commit = self.beginning.commit
        if not self.beginning.at or history.changed_submodules(self.repo, commit):
            return False
        before = self._run_on(commit).findings.get(found.id)
        if not before or before.verdict != "failed":
            return False
        green = self.memory.last_green(found.id)
        if green and self.repo.resolve(green) and found.id in self._run_on(green).passing:
            return True
        return _gist(before) == _gist(found) and not (green and self.repo.resolve(green) == commit)

    def _breakage(self, judged: SuitePass, today: SuitePass) -> list[e.Finding]:
        """Blame the agent for a config or a suite that gives no verdicts, if the original did."""
        if self.repo.same_code(self.beginning.commit, self.now.commit):
            return []
        if judged.ran_out_of_time:
            before = self._run_on(self.beginning.commit)
            if not before.findings or before.seconds * HANG_RATIO > judged.seconds:
                return []
            told = f"It took {before.seconds:.0f} s before, and has not ended after {judged.seconds:.0f} s."
            return [e.Finding(id=SUITE, verdict="timeout", message=told)]
        if today.is_broken and (judged.passing or self._run_on(self.beginning.commit).passing) - {START}:
            return [e.Finding(id=SUITE, verdict="failed", message=today.problem)]
        return []

    def _excuse_what_was_intended(self, found: Regressions) -> None:
        """Drop what a marked commit explains. What broke only after the last such commit still counts."""
        if not found.owed or not self.now.head or not self.beginning.head:
            return
        since = {self.beginning.head}
        if not found.failures:  # the agent may be updating invariants that the user's own commit made stale
            since |= {green for each in found.loosened if (green := self.memory.last_green(each.id))}
        for commit in filter(self.repo.resolve, sorted(since)):
            for marked, message in history.messages(self.repo, f"{commit}..{self.now.head}").items():
                if mark := _INTENDED.search(message):
                    is_latest = self.repo.same_code(marked, self.now.commit)
                    held = set() if is_latest or not found.failures else self._run_on(marked).passing
                    left = [each for each in found.failures if each.id in held or (held and each.id == SUITE)]
                    if found.loosened or left != found.failures:
                        found.intended = f"Commit {marked[:12]} is marked `{mark[0].strip()}`"
                    found.failures, found.loosened = left, []
                    return

    def _tell_the_status(self, found: Regressions, original: SuitePass) -> None:
        """Record each invariant that passes only in its new form, which no single check can see."""
        log, branch = CheckLog(self.store.notes, self.original.from_root()), self.repo.branch()
        entries = {
            slip.id: Watched(
                id=slip.id,
                shown=hidden.text_about(original.findings[slip.id], slip.id),
                branch=branch and branch.removeprefix("refs/heads/"),
                target="",
                verdict="passed" if slip.id in original.passing else "failed",
                hash=original.hashes.get(slip.id, ""),
                seen=self.now.head,
                change=slip.change,
            )
            for slip in found.loosened
        }
        if entries:
            note = log.read()
            others = (each for each in note.watched if each.id not in entries or each.branch != entries[each.id].branch)
            log.write(note.model_copy(update={"watched": (*others, *entries.values())}))


def _without_the_cap(settings: Settings) -> object:
    return settings.config.model_dump(exclude={"loop": {"max_iterations"}})


def _not_holding(made: SuitePass) -> dict[str, e.Finding]:
    return {
        name: each for name, each in made.findings.items() if each.verdict in _BAD and (each.blocking or each.known)
    }


def _loosened(original: SuitePass, today: SuitePass) -> list[e.Ratcheted]:
    """Compare two suites that ran against the same code."""
    if not today.findings or START in {*today.findings, *original.findings}:
        return []
    slips = []
    for name, before in original.findings.items():
        now = today.findings.get(name)
        if before.verdict == "skipped":
            continue
        if now is None or now.verdict == "skipped":
            slips.append(e.Ratcheted(id=name, change="skipped" if now else "missing"))
        elif before.verdict == "failed" and now.verdict in HOLDS:
            slips.append(e.Ratcheted(id=name, change="edited"))
    return slips


def _gist(found: e.Finding) -> str:
    """Give a failure's first line without ports, ids and times."""
    return re.sub(r"\w*\d{4,}\w*", "", found.message.partition("\n")[0])
