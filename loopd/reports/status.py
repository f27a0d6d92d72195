"""The status answers "do I need to do anything?". The terminal, JSON, the dashboard and agents all show this value."""

from typing import Literal, NamedTuple

from loopd.reports import words
from loopd.reports.next_steps import NextStep
from loopd.state.check_log import BreakingCommit, Broken, FailedTry
from loopd.state.events import RouteCount

State = Literal["holding", "failing", "attention", "unknown"]

MOST_LOOSENED = 10


class LastCheck(NamedTuple):
    run_id: str
    at: float
    outcome: str
    tally: str
    routes: RouteCount | None = None


class WaitingProposal(NamedTuple):
    run_id: str
    branch: str | None
    message: str
    reason: str
    verified: bool
    invariants: tuple[str, ...] = ()  # those that it answers
    may_be_meant: bool = False  # the change that it takes back


class Loosened(NamedTuple):
    id: str
    change: str


class Status(NamedTuple):
    state: State
    headline: str
    project: str = "."
    branch: str | None = None
    details: tuple[str, ...] = ()
    next: tuple[NextStep, ...] = ()
    check: LastCheck | None = None  # the check of the present code that the state rests on
    running: str | None = None  # the run that is under way
    failing: tuple[Broken, ...] = ()
    failing_count: int = 0  # `failing` lists only the first few
    flaky: tuple[Broken, ...] = ()
    last_green: str | None = None
    culprits: tuple[BreakingCommit, ...] = ()
    tried: tuple[FailedTry, ...] = ()
    proposals: tuple[WaitingProposal, ...] = ()
    loosened: tuple[Loosened, ...] = ()
    killed: str | None = None
    log: str = ""  # of a service or a suite that did not start

    @property
    def facts(self) -> list[tuple[str, str]]:
        """Give what lies behind the headline, as labels with their text."""
        facts = [("Fails", f"{each.id}: {each.message}" if each.message else each.id) for each in self.failing]
        facts += [("Flaky", f"{each.id}: {each.message}" if each.message else each.id) for each in self.flaky]
        for culprit in self.culprits:
            since = f"{culprit.commit[:12]} {culprit.subject}" if culprit.commit else "work that is not committed yet"
            facts.append(("Since", since))
        if self.last_green and not self.culprits:
            facts.append(("Last held", f"at {self.last_green[:12]}"))
        for tried in dict.fromkeys(self.tried):
            who = f'{tried.provider}\'s patch "{tried.patch}"' if tried.patch else tried.provider
            facts.append(("Tried", f"{who} {tried.reason}"))
        for each in self.proposals:
            proof = "verified" if each.verified else "not verified"
            facts.append(("Proposed", f"{each.message} ({proof}). Not landed: {each.reason}"))
        facts += [("Loosened", f"{each.id} {words.RATCHET[each.change]}") for each in self.loosened[:MOST_LOOSENED]]
        if self.check and self.check.routes:
            facts.append(("Routes", words.routes(self.check.routes)))
        return facts


def in_one_line(status: Status) -> str:
    step = "".join(f" Next: `{step.command}`" for step in status.next[:1])
    return f"{status.state}. {status.headline}.{step}"
