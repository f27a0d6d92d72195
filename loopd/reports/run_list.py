"""The past runs that `loopd log` lists, with their totals."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Rows = Sequence[Mapping[str, Any]]  # of the store's index, oldest first


class RunList(NamedTuple):
    rows: Rows
    limit: int

    @property
    def newest(self) -> Rows:
        return self.rows[::-1][: self.limit]

    @property
    def totals(self) -> dict[str, int]:
        rows, patches = self.rows, patch_counts(self.rows)
        return {
            "runs": len(rows),
            "iterations": sum(row["iterations"] for row in rows),
            "passes": sum(row["verdicts"].get("passed", 0) for row in rows),
            "real_failures": sum(row["verdicts"].get("failed", 0) + row["mended"] for row in rows),
            "infrastructure_failures": sum(row["verdicts"].get("infra", 0) for row in rows),
            "patches": patches.total(),
            "patches_landed": patches["landed"],
            "tokens": sum(row["usage"]["input_tokens"] + row["usage"]["output_tokens"] for row in rows),
        }


def patch_counts(rows: Rows) -> Counter[str]:
    """Count the patches of each status."""
    counts = Counter[str]()
    for row in rows:
        if row["patches"] and row["command"] == "run":  # apply and revert list an earlier run's patches again
            counts.update(row["patches"])
    return counts
