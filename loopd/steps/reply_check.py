"""Find the replies that a patch changed, and hold back one that changed more than it should."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from loopd.config.schema import Config
from loopd.errors import OverBudget, UserError, WillNotStart
from loopd.reports import changes
from loopd.results import START
from loopd.state.events import ChangedReply
from loopd.state.store import Journal
from loopd.steps.behaviour import Behaviour, Comparison, rows
from loopd.steps.claim import Claim
from loopd.steps.runner import Runner
from loopd.steps.verdicts import Verdicts
from loopd.targets.target import Code
from loopd.text import one_line
from loopd.traffic.calls import Call

REPORT_NEIGHBOURS = 30
GATE_NEIGHBOURS = 80
CHANGES_TOLD = 3


@dataclass
class ReplyCheck:
    behaviour: Behaviour
    runner: Runner
    config: Config
    journal: Journal
    last_green: Callable[[str], str | None]

    def gather(self, before: Verdicts) -> None:
        """Get the unpatched code's replies while a provider thinks."""
        if self.config.loop.compare != "off" and self._can_replay and before.commit:
            with suppress(UserError, OverBudget):  # the comparison meets it again
                self.behaviour.gather(Code(before.commit), _visible(before.calls()))

    def review(self, claim: Claim) -> None:
        """Fill in what the patch changed. If that is too much, or cannot be told, a gated patch is only proposed."""
        is_search = claim.attempts[0].strategy == "search"
        is_gated = is_search or self.config.loop.compare == "gate"
        if START in claim.mended or not (is_gated or self.config.loop.compare == "report"):
            return  # a service that did not start has no replies to compare with
        if not self._can_replay:
            if is_gated:
                text = "No patch was gated on its replies: that needs a start target and disposable = true."
                self.journal.note("compare", text)
            return
        try:
            excess = self._compare(claim, is_gated)
        except (UserError, OverBudget) as error:
            why = one_line(str(error).partition("\n")[0]).rstrip(".")
            self.journal.note("compare", f"A patch's replies could not be compared: {why}.")
            if is_gated:
                claim.hold = claim.hold or f"its replies could not be compared: {why}"
            return
        if excess and not claim.hold:
            told = "\n".join(text for text, _ in changes.lines(excess, most=CHANGES_TOLD))
            claim.hold = f"it also changes {_routes(excess)}, which no mended invariant calls"
            # What search finds next would be no better a guess, and might hide the fault on one route alone.
            if not is_search and claim.mended <= claim.after.passing:
                claim.advice = f"{claim.hold}. Mend the failure and leave these replies as they were:\n{told}"

    @property
    def _can_replay(self) -> bool:
        return bool(self.config.target.start and self.config.target.disposable)

    def _compare(self, claim: Claim, is_gated: bool) -> tuple[ChangedReply, ...]:
        """Give the changes for which a gated patch is held back."""
        old, new = Code(claim.before.commit or claim.old), Code(claim.new)
        if calls := claim.after.calls():
            self.behaviour.remember(new, calls)
        elif is_gated:
            calls = self.runner.record(new).calls()
        if not any(call.replayable for call in _visible(calls)):
            if is_gated:
                raise UserError("the invariants made no request that can be replayed", "")
            return ()
        found = self.behaviour.compare(old, new, _visible(calls), GATE_NEIGHBOURS if is_gated else REPORT_NEIGHBOURS)
        claim.changes, claim.unreached = found.changes, found.unreached
        return self._excess(claim, found, calls) if is_gated and found.changed else ()

    def _excess(self, claim: Claim, found: Comparison, calls: Sequence[Call]) -> tuple[ChangedReply, ...]:
        mended = [call for call in calls if call.invariant in claim.mended]
        if not mended:  # the runner cannot tell whose a call is, so the mended invariants run by themselves
            mended = list(self.runner.record(found.new, claim.mended).calls())
        excess = found.off_the_routes_of(mended)
        for green in dict.fromkeys(filter(None, map(self.last_green, sorted(claim.mended)))):
            with suppress(WillNotStart):  # then it vouches for nothing
                excess = self.behaviour.unlike(Code(green), found, excess)
        return rows(excess)


def _visible(calls: Sequence[Call]) -> list[Call]:
    return [call for call in calls if not call.hidden]


def _routes(changed: Sequence[ChangedReply]) -> str:
    routes = list(dict.fromkeys(one_line(f"{each.method} {each.path}", 120) for each in changed))
    return ", ".join(routes[:CHANGES_TOLD]) + " and more" * (len(routes) > CHANGES_TOLD)
