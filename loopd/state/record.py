"""A run, as its events tell it. Every view is made from this."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any, TypeVar, get_args

from loopd.results import START
from loopd.state import events as e

E = TypeVar("E", bound=e.Event)

WHAT_TO_DO = "The invariant may be stale: update it if that change was meant, or else apply this proposal."
_EXIT_CODES = {"red": 1, "proposed": 1, "error": 2, "inconclusive": 3, "busy": 4}


@dataclass(frozen=True)
class PatchStory:
    tried: e.PatchTried
    judged: e.PatchJudged | None
    settled: e.PatchSettled

    @property
    def invariants(self) -> frozenset[str]:
        """Name those that it was written for, and any others that it turned out to mend."""
        return frozenset(self.tried.invariants) | self.mends

    @property
    def mends(self) -> frozenset[str]:
        """Name those that it was seen to mend or, if it could not be tried, those that it was written for."""
        return frozenset((self.judged and self.judged.mended) or self.tried.invariants)

    @property
    def commits(self) -> tuple[str, ...]:
        """Give the commits that hold it. A clone that has only fetched its branch has only the last."""
        return tuple(filter(None, (self.tried.commit, self.settled.commit)))


@dataclass
class Record:
    events: list[e.Event] = field(default_factory=list)
    left_behind: str = ""  # what a killed run has left in the user's files, which only the ledger knows

    def all(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def start(self) -> e.RunStarted:
        return self.all(e.RunStarted)[0]

    @property
    def has_ended(self) -> bool:
        return bool(self.all(e.RunEnded))

    @property
    def end(self) -> e.RunEnded:
        """Give the ending, or the little that is known of a run that was killed or is still going."""
        if ends := self.all(e.RunEnded):
            return ends[-1]
        # After a start that failed, a re-run in the scratch worktree comes first. It is no verdict on the user's tree.
        first = [event.findings for event in self.all(e.Verified) if event.stage not in ("last-green", "re-run")][:1]
        findings = first[0] if first else ()
        return e.RunEnded(at=self.events[-1].at, outcome="interrupted", findings=findings, message=self.left_behind)

    @property
    def seconds(self) -> float:
        return self.end.at - self.start.at

    @property
    def exit_code(self) -> int:
        end = self.end
        return 128 + (end.signal or 0) if end.outcome == "interrupted" else _EXIT_CODES.get(end.outcome, 0)

    @property
    def iterations(self) -> int:
        return max((bundle.iteration for bundle in self.all(e.BundleBuilt)), default=0)

    @property
    def patches(self) -> list[PatchStory]:
        judged = {event.number: event for event in self.all(e.PatchJudged)}
        settled = {event.number: event for event in self.all(e.PatchSettled)}
        return [
            PatchStory(
                tried,
                judged.get(tried.number),
                settled.get(tried.number)
                or e.PatchSettled(number=tried.number, status="reverted", reason="the run ended", verified=False),
            )
            for tried in self.all(e.PatchTried)
        ]

    @property
    def failures(self) -> dict[str, list[e.Finding]]:
        """Give each sighting of each failure in the passes on the code that the run began with."""
        found: dict[str, list[e.Finding]] = {}
        for event in takewhile(lambda each: not isinstance(each, e.BundleBuilt | e.PatchTried), self.events):
            if isinstance(event, e.Verified) and event.stage not in ("last-green", "proposal"):
                for finding in (each for each in event.findings if each.verdict in ("failed", "timeout")):
                    found.setdefault(finding.id, []).append(finding)
        return found

    @property
    def proposed(self) -> list[PatchStory]:
        """List the patches of its proposal, whatever has become of them. What `apply` cannot land is not its own."""
        numbers = {event.number for event in self.all(e.PatchSettled) if event.status == "proposed"}
        return [patch for patch in self.patches if patch.tried.number in numbers and self.start.command == "run"]

    def state_of(self, patch: PatchStory) -> e.ProposalState:
        """Say where a proposed patch is in its life."""
        if patch.settled.status != "proposed":
            return "reverted" if patch.settled.status == "reverted" else "applied"
        for closed in self.all(e.ProposalClosed):
            if not closed.numbers or patch.tried.number in closed.numbers:
                return "applied" if closed.how == "merged" else closed.how
        return "waiting"

    @property
    def proposal_state(self) -> e.ProposalState | None:
        """Say where its proposal is in its life, if it made one. It waits while any of its patches does."""
        states = set(map(self.state_of, self.proposed))
        return next((each for each in get_args(e.ProposalState) if each in states), None)

    @property
    def waiting(self) -> list[PatchStory]:
        return [patch for patch in self.proposed if self.state_of(patch) == "waiting"]

    @property
    def closed(self) -> str | None:
        """Say how its proposal was closed, if it was."""
        closings = [] if self.waiting else [event.how for event in self.all(e.ProposalClosed)]
        return "dismissed" if "dismissed" in closings else next(iter(closings), None)

    def closing(self, how: e.Closing) -> e.ProposalClosed:
        """Make the event that closes all of its proposal that still waits."""
        return e.ProposalClosed(how=how, numbers=tuple(patch.tried.number for patch in self.waiting))

    @property
    def may_undo_what_was_meant(self) -> bool:
        """Tell whether a waiting patch goes against a known change. Nobody means to break the start."""
        blamed = {each for culprit in self.all(e.CulpritFound) for each in culprit.invariants}
        return any(
            START not in patch.mends and (blamed & patch.invariants or WHAT_TO_DO in patch.settled.reason)
            for patch in self.waiting
        )

    @property
    def earlier_proposals(self) -> list[e.ProposalSeen]:
        """Give the last that it saw of each earlier run's proposal."""
        return list({event.proposed_by: event for event in self.all(e.ProposalSeen)}.values())

    @property
    def answered(self) -> set[str]:
        """Name the failures for which an earlier run's proposal waits."""
        waiting = {each.proposed_by for each in self.earlier_proposals if each.state == "waiting"}
        return {each for seen in self.all(e.ProposalSeen) if seen.proposed_by in waiting for each in seen.invariants}

    @property
    def awaiting_review(self) -> set[str]:
        """Name the failures for which a proposal waits, whether this run made it or an earlier one."""
        return self.answered.union(*(patch.invariants for patch in self.waiting))

    @property
    def usage(self) -> dict[str, Any]:
        calls = self.all(e.ProviderTried)
        costs = [call.cost for call in calls if call.cost is not None]
        return {
            "input_tokens": sum(call.input_tokens for call in calls),
            "output_tokens": sum(call.output_tokens for call in calls),
            "cost": round(sum(costs), 6) if costs else None,
        }

    def summary(self) -> dict[str, Any]:
        """Give its row in the index, and in `loopd log`."""
        first = next(iter(self.all(e.Verified)), None)
        ended = {finding.id: finding.verdict for finding in self.end.findings}
        return {
            "run_id": self.start.run_id,
            "command": self.start.command,
            "trigger": self.start.trigger,
            "started": timestamp(self.start.at),
            "seconds": round(self.seconds, 2),
            "outcome": self.end.outcome,
            "iterations": self.iterations,
            "verdicts": dict(Counter(ended.values())),
            "mended": sum(f.verdict == "failed" and ended.get(f.id) == "passed" for f in first.findings)
            if first
            else 0,
            "patches": dict(Counter(patch.settled.status for patch in self.patches)),
            "usage": self.usage,
            "branch": self.end.branch,
            "project": self.start.project,
            "on_branch": self.start.branch,
            "selection": self.start.selection,
            "other_target": self.start.other_target,
            "closed": self.closed,
        }


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
