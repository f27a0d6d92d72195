"""Run a patch that a model or a coding agent wants tried, and take it out again. A trial decides nothing."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from glob import escape
from pathlib import PurePosixPath

from loopd import hidden
from loopd.budget import Budget
from loopd.errors import CannotJudge, SuiteBroken, WillNotStart
from loopd.extra_requests import ExtraRequest
from loopd.patch.values import Refused
from loopd.reports.trial import TrialReport
from loopd.results import STAND_INS, Result, containers_of
from loopd.state.events import ChangedReply
from loopd.steps import proof, tampering
from loopd.steps.behaviour import Behaviour, Wanted
from loopd.steps.code_view import CodeView
from loopd.steps.comparison import rows
from loopd.steps.ranking import Group
from loopd.steps.recorded_replies import RecordedReplies
from loopd.steps.verdicts import Verdicts
from loopd.steps.verifier import Verifier
from loopd.targets.target import Code
from loopd.traffic.confirming import NEW, OLD

_PACKAGE_CLAUSE = re.compile(rb"^package [\w.]+;?", re.MULTILINE)  # Go and Java compile no file without it


@dataclass
class ProviderTrials:
    verifier: Verifier
    recorded: RecordedReplies
    behaviour: Behaviour | None  # None where no request may be sent but the suite's
    budget: Budget
    _visible_only: dict[str, Verdicts] = field(default_factory=dict)  # unpatched passes, by commit
    _tried: set[str] = field(default_factory=set)  # the invariants that have had a trial

    def run(self, group: Group, contents: Mapping[str, bytes], requests: Sequence[ExtraRequest] = ()) -> TrialReport:
        view, redactor = group.view, self.verifier.journal.redactor
        self._require_a_spare_pass()
        try:
            before = self._unpatched(view)
            after = self._patched(group, contents)
            if stopped := [each for each in after.results if each.id in STAND_INS and each.verdict != "passed"]:
                return TrialReport(redactor, problem=stopped[0].message)
            changes, statuses = self._compare(before, after, requests, history=not view.hidden_files)
        except (WillNotStart, SuiteBroken) as error:
            return TrialReport(redactor, problem=error.problem)
        except CannotJudge as error:
            raise Refused("trial", f"No trial can be run: {error.problem}") from None
        finally:
            view.enter()

        def results(ids: frozenset[str]) -> tuple[Result, ...]:
            return hidden.visible(_result_of(each, after) for each in sorted(ids))

        # A file that could not be collected has no result of its own once its invariants run.
        unpacked = {each for each in group.ids if "::" not in each and each not in after.by_id}
        appeared = frozenset(after.by_id.keys() - before.by_id.keys()) - after.having("skipped")
        wanted = (group.ids - unpacked) | appeared if appeared else group.ids
        return TrialReport(
            redactor,
            mended=results(after.passing - before.passing),
            unmended=results(wanted - after.passing),
            broken=results(before.passing - after.passing),
            still_passing=len(before.passing & after.passing),
            changes=changes,
            statuses=statuses,
        )

    def _require_a_spare_pass(self) -> None:
        """Keep enough of the budget's passes to prove the final patch."""
        kept = sum(proof.required(1, self.verifier.noisy)) if self.verifier.config.reruns else 2
        if self.budget.limits.suite_runs - self.budget.suite_runs <= kept:
            raise Refused("trial", "No more trials can be run, since budget.suite_runs is nearly spent.")

    def _unpatched(self, view: CodeView) -> Verdicts:
        """Give the pass to compare with. One in which hidden invariants ran may show their data in its replies."""
        if not view.hidden_files:
            return self.verifier.latest(view.verdicts)
        if view.commit not in self._visible_only:
            try:
                self._visible_only[view.commit] = self._without_hidden(view, {})
            except (WillNotStart, SuiteBroken):
                raise Refused("trial", "No trial can be run, since the suite does not run in part.") from None
        return self._visible_only[view.commit]

    def _patched(self, group: Group, contents: Mapping[str, bytes]) -> Verdicts:
        view = group.view
        if view.hidden_files:
            return self._without_hidden(view, contents)
        commit, began = _commit(view, contents), time.monotonic()
        view.scratch.show(commit)
        with tampering.watching(view.root, view.judges, lambda file: bool(view.protection.why(file))) as changed:
            verdicts = self.verifier.observe(Code(commit, logged=True))
        # A later trial is one of several chances to pass by luck, so it must not count towards the proof.
        if contents and self._tried.isdisjoint(group.ids) and not changed and not verdicts.having("infra"):
            self.verifier.spare_trials[view.repo.resolve(commit, "tree")] = verdicts, time.monotonic() - began
        self._tried.update(group.ids if contents else ())
        return verdicts

    def _without_hidden(self, view: CodeView, contents: Mapping[str, bytes]) -> Verdicts:
        # The fixer sees what its code prints, so that code must find no hidden invariant to read.
        view.enter()
        emptied = {file: _emptied((view.root / file).read_bytes()) for file in view.hidden_files}
        for path in map(PurePosixPath, view.hidden_files):
            for compiled in (view.root / path.parent / "__pycache__").glob(f"{escape(path.stem)}.*"):
                compiled.unlink()
        visible = frozenset(each.id for each in hidden.visible(view.verdicts.results))
        only = visible if visible.difference(STAND_INS) else None  # a service that does not start has shown none
        code = Code(_commit(view, {**contents, **emptied}), logged=True, reads_history=False)
        verdicts = self.verifier.observe(code, only)
        return replace(verdicts, results=hidden.visible(verdicts.results))

    def _compare(
        self, before: Verdicts, after: Verdicts, requests: Sequence[ExtraRequest], history: bool
    ) -> tuple[tuple[ChangedReply, ...] | None, list[str]]:
        """Give the changed replies, and the status that each of the fixer's own requests got from both versions."""
        olds, calls = self.recorded.passes(before, 0), after.calls()
        if requests and self.behaviour:
            wanted = Wanted(requests, "your requests")
            old, new = (Code(each.commit, reads_history=history) for each in (before, after))
            found = self.behaviour.compare(old, new, calls, 0, wanted)
            sides = ([found.confirmation.samples(side, step) for side in (OLD, NEW)] for step in found.extras.steps)
            return found.changes, [
                f"{new[0].request.method} {new[0].request.path}: {old[0].status} -> {new[0].status}"
                for old, new in sides
                if old and new
            ]
        changed = [each for each in self.recorded.compare(olds, [calls]) if each.fields] if olds and calls else None
        return None if changed is None else rows(changed), ["They cannot be sent to this target."] * bool(requests)


def _result_of(invariant: str, verdicts: Verdicts) -> Result:
    """Give its result, or else the error that kept its file from loading."""
    found = (verdicts.by_id[each] for each in (invariant, *containers_of(invariant)) if each in verdicts.by_id)
    return replace(next(found, Result(invariant, "skipped", "It was not collected.")), id=invariant)


def _commit(view: CodeView, contents: Mapping[str, bytes]) -> str:
    return view.scratch.commit(view.commit, contents, "Try a patch") if contents else view.commit


def _emptied(source: bytes) -> bytes:
    return clause[0] if (clause := _PACKAGE_CLAUSE.search(source)) else b""
