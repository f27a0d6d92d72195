"""What a patch did to the verdicts. This runs nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from loopd.results import Result
from loopd.steps.attempts import Attempt
from loopd.steps.observations import FAILURES
from loopd.steps.verdicts import Verdicts


@dataclass(frozen=True)
class Claim:
    """A claim that the code at `new` mends what fails at `old`, and harms nothing."""

    old: str
    new: str
    before: Verdicts
    after: Verdicts
    attempts: Sequence[Attempt]
    is_new: bool = True  # False for patches that were accepted before, and are about to land
    changed_judges: frozenset[str] = frozenset()
    mended: frozenset[str] = frozenset()

    @property
    def aimed_at(self) -> frozenset[str]:
        return frozenset().union(*(attempt.aimed_at for attempt in self.attempts))

    @property
    def unpacked(self) -> frozenset[str]:
        """Name the invariants that run now, where their whole file or command failed before."""
        gone = self.before.having(*FAILURES) - self.after.by_id.keys()
        return (
            self.after.having("passed") - self.before.by_id.keys()
            if any("::" not in each for each in gone)
            else frozenset()
        )

    @property
    def gained(self) -> frozenset[str]:
        """Name those that failed before, and have passed in every pass since."""
        return (self.before.having(*FAILURES) & self.after.having("passed")) | self.unpacked

    @property
    def lost(self) -> frozenset[str]:
        return self.before.passing - self.after.passing - (self.before.intermittent & self.after.intermittent)

    @property
    def moved_on(self) -> frozenset[str]:
        """Name those that still fail, but further on."""
        still = self.aimed_at & self.after.having(*FAILURES) & self.before.by_id.keys()
        still -= self.before.intermittent | self.after.intermittent
        return frozenset(each for each in still if has_moved_on(self.before.by_id[each], self.after.by_id[each]))

    @property
    def vanished(self) -> list[Result]:
        """List the failures that are now skipped, or no longer collected."""
        gone = self.before.having(*FAILURES) - self.after.having("passed", "flaky", "infra", *FAILURES)
        results, has_unpacked = (self.before.by_id[each] for each in sorted(gone)), bool(self.unpacked)
        return [
            r for r in results if (r.id not in self.after.loaded if r.unloaded else "::" in r.id or not has_unpacked)
        ]

    @property
    def may_be_bad_luck(self) -> bool:
        """Tell whether a lost invariant has failed just once, so that two passes would show it to be flaky."""
        passes = len(self.after.observations)
        lost = [self.after.by_id[each] for each in self.lost & self.after.having("failed")]
        return any(passes == 1 or (passes, result.counts) == (2, (1, 1)) for result in lost)


def has_moved_on(old: Result, new: Result) -> bool:
    """Tell whether it now fails at a later line of the test, or at the same line after more exchanges."""
    if not old.frames or not new.frames or new.verdict != old.verdict:
        return False
    was, now = old.frames[0], new.frames[0]
    if (was.file, was.function) != (now.file, now.function):  # from a fixture into the test, or back
        return new.exchange_count > old.exchange_count
    return (now.line, new.exchange_count) > (was.line, old.exchange_count)
