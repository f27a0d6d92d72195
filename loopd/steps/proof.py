"""How many passes prove that a patch made the difference. docs/how-it-works.md has the arithmetic."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from loopd.state.events import PatchEvidence
from loopd.steps.observations import Observation

FAILURES_WITHOUT = 4
PASSES_WITH = 3


class Required(NamedTuple):
    failures_without: int
    passes_with: int


@dataclass
class Proof:
    """Gathers the evidence for one patch. It is handed the ways to make a pass, and gives up at the first surprise."""

    required: Required
    unpatched: Callable[[bool], Sequence[Observation]]  # all passes so far, after one more if it is given True
    patched: Callable[[bool], Sequence[Observation]]

    def prove(self, candidates: Collection[str]) -> frozenset[str]:
        """Give those that failed in every pass without the patch, and passed in every pass with it."""
        with_patch, without = self.patched(False), self.unpatched(False)
        while self._steady(candidates, without, with_patch) and len(with_patch) < self.required.passes_with:
            with_patch = self.patched(True)
        # At least one control comes after the patch's passes, so that a failure which has gone away shows.
        wanted = max(self.required.failures_without, len(without) + 1)
        while self._steady(candidates, without, with_patch) and len(without) < wanted:
            without = self.unpatched(True)
        return self._steady(candidates, without, with_patch)

    def _steady(
        self, candidates: Collection[str], without: Sequence[Observation], with_patch: Sequence[Observation]
    ) -> frozenset[str]:
        found = {each: evidence(each, without, with_patch) for each in candidates}
        return frozenset(
            each for each, it in found.items() if (it.failed_without, it.passed_with) == (it.runs_without, it.runs_with)
        )


def required(earlier_patches: int, noisy: bool) -> Required:
    """Ask for more after each patch that had its chance, and for twice as much in a suite that has shown luck."""
    factor = 2 if noisy else 1
    return Required(factor * FAILURES_WITHOUT + earlier_patches, factor * PASSES_WITH + earlier_patches)


def evidence(invariant: str, without: Sequence[Observation], with_patch: Sequence[Observation]) -> PatchEvidence:
    def verdicts(observations: Sequence[Observation]) -> list[str]:
        return [next((r.verdict for r in each.results if r.id == invariant), "missing") for each in observations]

    # One that the unpatched code keeps from being collected has failed there too.
    failed = sum(verdict in ("failed", "timeout", "missing") for verdict in verdicts(without))
    passed = verdicts(with_patch).count("passed")
    return PatchEvidence(
        failed_without=failed, runs_without=len(without), passed_with=passed, runs_with=len(with_patch)
    )
