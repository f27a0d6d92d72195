"""A run, as its events tell it. Every view is made from this."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeVar

from loopd.state import events as e

E = TypeVar("E", bound=e.Event)

_EXIT_CODES = {"red": 1, "proposed": 1, "error": 2, "inconclusive": 3, "busy": 4}


@dataclass(frozen=True)
class PatchStory:
    tried: e.PatchTried
    judged: e.PatchJudged | None
    settled: e.PatchSettled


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
        first = [event.findings for event in self.all(e.Verified) if event.stage != "last-green"][:1]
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
    def closed(self) -> str | None:
        """Say how its proposal was closed, if it was."""
        return next((event.how for event in self.all(e.ProposalClosed)), None)

    @property
    def waiting(self) -> list[PatchStory]:
        """List the proposed patches that have been neither applied nor closed."""
        return [] if self.closed else [patch for patch in self.patches if patch.settled.status == "proposed"]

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
