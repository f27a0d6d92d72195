"""The chain asks providers in turn, until one gives a patch that passes the gate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from loopd.fixers.provider import Case, Provider
from loopd.patch.values import Patch, Proposal, Refused
from loopd.state.events import Emit, ProviderTried


@dataclass
class Chain:
    providers: Sequence[Provider]
    on_nothing: Callable[[], None]

    def propose(self, case: Case) -> Proposal | None:
        for provider in self.providers:
            if proposal := provider.propose(case):
                return proposal
        self.on_nothing()
        return None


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
