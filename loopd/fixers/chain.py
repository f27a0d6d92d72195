"""The chain asks providers in turn, until one gives a patch that passes the gate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from loopd.errors import OverBudget
from loopd.fixers.provider import Case, Provider, StaleInvariant
from loopd.fixers.trials import BuiltinFixer
from loopd.fixers.undo.collateral import takes_out_more
from loopd.patch.values import Patch, Proposal, Refused
from loopd.state.events import Emit, ProviderTried


@dataclass
class Chain:
    providers: Sequence[Provider]
    on_nothing: Callable[[], None]
    on_stale: Callable[[Case, str], None]

    def propose(self, case: Case) -> Proposal | None:
        waiting, wants_a_model = None, False
        for provider in self.providers:
            if wants_a_model and isinstance(provider, BuiltinFixer):
                continue
            try:
                proposal = provider.propose(case)
            except StaleInvariant as stale:
                self.on_stale(case, str(stale))
                return None
            except OverBudget:
                if not waiting:
                    raise
                break
            if proposal and proposal.strategy == "undo":
                wants_a_model = _is_last_resort(proposal, case)
                # An undo that may go against what someone meant waits until the others have had a turn.
                if wants_a_model or (not case.bundle.tried and case.doubt(proposal.contents)):
                    waiting = proposal
                    continue
            if proposal:
                return proposal
        if not waiting:
            self.on_nothing()
        return waiting


def _is_last_resort(undo: Proposal, case: Case) -> bool:
    """An undo that takes out more than the fault waits for a fix that keeps the rest, until the last iteration."""
    culprit = case.bundle.culprit
    if not culprit or (case.is_last and case.bundle.tried):
        return False
    return takes_out_more(undo.contents, case.sources, culprit)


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
