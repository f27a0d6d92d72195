"""A provider is whatever proposes patches to the loop."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from loopd.extra_requests import ExtraRequest
from loopd.locate.bundle import Bundle
from loopd.locate.sources import Sources
from loopd.patch.values import Patch, Proposal
from loopd.reports.trial import TrialReport

Check = Callable[[Patch], Mapping[str, bytes]]  # gives the patched files, or raises Refused


class Trial(Protocol):
    def __call__(self, contents: Mapping[str, bytes], requests: Sequence[ExtraRequest] = ()) -> TrialReport:
        """Run the suite with these patched files, or raise Refused. The requests join the comparison of replies."""


@dataclass(frozen=True)
class Case:
    bundle: Bundle
    sources: Sources
    check: Check  # the gate, with its decision recorded
    screen: Check  # the same gate, unrecorded, for candidates that may never be proposed
    doubt: Callable[[Mapping[str, bytes]], str] = lambda _: ""  # why these patched files could only be proposed
    meanwhile: Callable[[], None] = lambda: None  # work for the time that a provider spends waiting
    tests: frozenset[str] = frozenset()  # the visible tests and their helpers, which may be read but not patched
    trial: Trial | None = None  # None where a patch cannot be run in the scratch worktree
    is_last: bool = False  # no iteration follows

    @property
    def readable(self) -> Sources:
        return Sources(self.sources.root, self.sources.files | self.tests)


class StaleInvariant(Exception):
    """A provider holds that the code is as someone meant it, and that the invariant is out of date."""


class Provider(Protocol):
    def propose(self, case: Case) -> Proposal | None:
        """Give a patch that passed `case.check`, or None. Either way, emit every try as ProviderTried."""
