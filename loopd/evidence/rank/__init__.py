"""Finds the code that is most likely at fault."""

import re
from collections.abc import Mapping, Sequence

from loopd.evidence.sources import Sources
from loopd.evidence.values import Suspect
from loopd.suite.results import Results
from loopd.trace.coverage import Coverage


class Ranker:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources

    def suspects(
        self,
        failures: Results,
        results: Results,
        tests: str,
        coverage: Coverage | None,
        recent: Mapping[str, frozenset[int]],
        hint: str,
    ) -> tuple[Suspect, ...]:
        words = set(re.findall(r"[a-z]{3,}", " ".join([hint, *(f.id + f.message for f in failures)]).lower()))
        ran = coverage.lines if coverage else {}
        passed = [ran.get(result.id, {}) for result in results if result.verdict == "passed"]
        found = []
        for file in sorted(self.sources.files)[:2000]:
            rows = (self.sources.text(file) or "").splitlines(keepends=True)
            scores = {
                number: len(words.intersection(re.findall(r"[a-z]{3,}", row.lower()))) / 4
                + (number in recent.get(file, ()))
                + any(number in ran.get(failure.id, {}).get(file, ()) for failure in failures)
                / (1 + sum(number in each.get(file, ()) for each in passed))
                for number, row in enumerate(rows, 1)
            }
            for start in range(1, len(rows) + 1, 60):
                end = min(start + 59, len(rows))
                lines = tuple(sorted(range(start, end + 1), key=lambda n: -scores[n]))[:12]
                text = "".join(rows[start - 1 : end])
                found.append((scores[lines[0]], Suspect(file, start, end, text, "matches the failure", lines)))
        return tuple(suspect for _, suspect in sorted(found, key=lambda pair: -pair[0])[:25])


def share_cause(a: Sequence[Suspect], b: Sequence[Suspect]) -> bool:
    return bool(a and b) and (a[0].file, a[0].start_line) == (b[0].file, b[0].start_line)
