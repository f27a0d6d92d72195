"""Score lines by which invariants ran them: the more failures and the fewer passes, the more suspicious."""

import math
from collections import defaultdict
from collections.abc import Iterable

from loopd.results import Results
from loopd.trace.coverage import EVERY_INVARIANT, Coverage

# What the group's own measure counts for, beside the measure over all failures.
OWN_SHARE_AMONG_FEW = 0.00001  # it only breaks ties
OWN_SHARE_AMONG_MANY = 0.5


class Spectrum:
    """Which invariants ran each line in one traced pass. A set of invariants is an int with one bit for each."""

    def __init__(self, coverage: Coverage) -> None:
        self.coverage = coverage
        self._bits = {name: 1 << number for number, name in enumerate(coverage.lines)}
        self._runners: dict[str, dict[int, int]] = {}

    def bits(self, names: Iterable[str]) -> int:
        return sum({self._bits.get(name, 0) for name in names})

    def runners(self, file: str) -> dict[int, int]:
        """Give the invariants that ran each line."""
        if file not in self._runners:
            alike: dict[frozenset[int], int] = defaultdict(int)
            for name, files in self.coverage.lines.items():
                if file in files:
                    alike[files[file]] |= self._bits[name]
            found: dict[int, int] = defaultdict(int)
            for lines, bits in alike.items():
                for line in lines:
                    found[line] |= bits
            self._runners[file] = dict(found)
        return self._runners[file]


class Contrast:
    """One group of failures, set against the invariants that passed."""

    def __init__(self, spectrum: Spectrum, failures: Results, results: Results) -> None:
        self.spectrum = spectrum
        lines = spectrum.coverage.lines
        names = [failure.id for failure in failures if failure.id in lines]
        self.is_exact = bool(names)
        names = names or [name for name in (EVERY_INVARIANT,) if name in lines]
        self.files = frozenset(file for name in names for file in lines[name])
        self.failed = spectrum.bits(names)
        self._all_failed = self.failed | spectrum.bits(each.id for each in results if each.verdict == "failed")
        self.passed = spectrum.bits(result.id for result in results if result.verdict == "passed") & ~self.failed
        # Over many failures, code that every invariant runs would outscore a line that this group alone ran.
        failed = self._all_failed.bit_count()
        self._own_share = OWN_SHARE_AMONG_FEW if failed**2 < failed + self.passed.bit_count() else OWN_SHARE_AMONG_MANY

    def suspicion(self, runners: int) -> float:
        """Apply Ochiai's measure to all failures, since those often have one cause, and mix in this group's own."""
        if not runners & self.failed:
            return 0
        own, overall = self._ochiai(runners, self.failed), self._ochiai(runners, self._all_failed)
        return self._own_share * own + (1 - self._own_share) * overall

    def _ochiai(self, runners: int, failures: int) -> float:
        failed = (runners & failures).bit_count()
        return failed / math.sqrt(failures.bit_count() * (failed + (runners & self.passed).bit_count()))

    def ran(self, file: str) -> dict[int, int]:
        """Give the lines that one of these failures ran, each with all the invariants that ran it."""
        if file not in self.files:
            return {}
        return {line: runners for line, runners in self.spectrum.runners(file).items() if runners & self.failed}

    def files_by_suspicion(self) -> list[str]:
        """List the files that these failures ran, in the order of their most suspicious lines."""
        best = {file: max(map(self.suspicion, set(self.ran(file).values())), default=0) for file in self.files}
        return sorted(best, key=lambda file: (-best[file], file))

    def describe(self, runners: int) -> str:
        if not self.is_exact:
            return "the suite"
        failed, count = (runners & self.failed).bit_count(), self.failed.bit_count()
        who = "the failing invariant" if count == 1 else f"{failed} of {count} failing invariants"
        if not self.passed:
            return who
        return f"{who} and {(runners & self.passed).bit_count()} of {self.passed.bit_count()} passing"
