"""The chain asks providers in turn, until one gives a patch that passes the gate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from loopd.fixers.provider import Case, Provider, StaleInvariant
from loopd.patch.values import Patch, Proposal, Refused
from loopd.state.events import Emit, ProviderTried


@dataclass
class Chain:
    providers: Sequence[Provider]
    on_nothing: Callable[[], None]
    on_stale: Callable[[Case, str], None]

    def propose(self, case: Case) -> Proposal | None:
        doubtful = None
        for provider in self.providers:
            try:
                proposal = provider.propose(case)
            except StaleInvariant as stale:
                self.on_stale(case, str(stale))
                return None
            # An undo that may go against what someone meant waits until the models have had a turn.
            if proposal and proposal.strategy == "undo" and not case.bundle.tried and case.doubt(proposal.contents):
                doubtful = proposal
            elif proposal:
                return proposal
        if not doubtful:
            self.on_nothing()
        return doubtful


@dataclass
class Submitted:
    """This provider offers a coding agent's own patch, once."""

    patch: Patch | None
    emit: Emit

    def propose(self, case: Case) -> Proposal | None:
        patch, self.patch = self.patch, None
        if patch is None:
            return None
        try:
            contents = case.check(patch)
        except Refused as refusal:
            reason = f"{refusal.reason}\n{refusal.help_text}".strip()
            self.emit(ProviderTried(provider="agent", result="refused", reason=reason))
            return None
        self.emit(ProviderTried(provider="agent", result="patch"))
        return Proposal(patch, contents, "agent")
