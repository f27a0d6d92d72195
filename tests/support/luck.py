"""A seeded simulation of useless patches under the acceptance rule, against an invariant that fails by chance."""

import random

from loopd.results import Result
from loopd.steps import proof
from loopd.steps.observations import Observation

FAILED, PASSED = (Observation((Result("racy", verdict),)) for verdict in ("failed", "passed"))


def lands(rate: float, chance: random.Random, iterations: int = 4) -> bool:
    """Tell whether a run lands a useless patch. No pass is made that the rule does not ask for."""

    def passes(seen: list[Observation]):
        def so_far(once_more: bool) -> list[Observation]:
            if once_more:
                seen.append(FAILED if chance.random() < rate else PASSED)
            return seen

        return so_far

    unpatched, noisy = passes([]), False
    for earlier in range(iterations):
        if PASSED in unpatched(earlier == 0):
            return False
        patched = passes([])
        patched(True)
        if proof.Proof(proof.required(earlier, noisy), unpatched, patched).prove(["racy"]):
            return True
        noisy = noisy or len(set(patched(False))) > 1
    return False


def risk(rate: float, runs: int, seed: int = 1) -> float:
    chance = random.Random(seed)
    return sum(lands(rate, chance) for _ in range(runs)) / runs
