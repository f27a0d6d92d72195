"""Decide when to run. Whatever comes up during a run is folded into the next."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from cronsim import CronSim

from loopd.config.schema import Config
from loopd.daemon.saves import SaveTracker
from loopd.daemon.watcher import TICK_MS, Accesses, Watcher
from loopd.repo.git import Repo

WHOLE_SUITE = "all"
DEFAULT_TIER = "commit"
SWEEP_SECONDS = 30  # for a commit of which no event tells, as on a network drive
MAX_OWN_COMMITS = 100


@dataclass(frozen=True)
class Trigger:
    name: str  # start, commit, save, schedule or retry
    tier: str = WHOLE_SUITE

    @property
    def mends(self) -> bool:
        return self.name != "save"


class Triggers:
    def __init__(self, repo: Repo, watcher: Watcher, saves: SaveTracker) -> None:
        self.repo, self.watcher, self.saves = repo, watcher, saves
        self._waiting: dict[Trigger, float] = {Trigger("start"): 0}  # and from when, by time.monotonic()
        self._ticks: dict[tuple[str, str], float] = {}  # the next for each schedule, by time.time()
        self._seen = self._position()
        self._sweep_at = 0.0
        self.everyday_tier = WHOLE_SUITE  # what a commit or a save runs

    def next(self, config: Config) -> Trigger | None:
        """Give the trigger that is due, if any, after waiting for one tick at most."""
        on_saves = config.target.disposable if config.watch.saves is None else config.watch.saves
        # A tier that has its own schedule is too slow or dear for every commit.
        self.everyday_tier = (
            DEFAULT_TIER if config.watch.schedules.keys() - {WHOLE_SUITE, DEFAULT_TIER} else WHOLE_SUITE
        )
        accesses = self._wait(on_saves)
        if accesses.git or time.monotonic() >= self._sweep_at:
            self.look_for_commits()
        if accesses.files:
            self.add(Trigger("save", self.everyday_tier), config.watch.settle)
        self._follow(config.watch.schedules)

        now = time.monotonic()
        due = sorted((each for each, at in self._waiting.items() if at <= now), key=self._precedence)
        if not due:
            return None
        first = due[0]
        for each in list(self._waiting):
            replaced = each.mends and each.tier == first.tier  # such as a retry that is not due yet
            covered = each in due and first.tier in (each.tier, WHOLE_SUITE)
            if each == first or (first.mends and (replaced or covered)):
                del self._waiting[each]
        return first if first.mends or (on_saves and self.saves.has_new_saves()) else None

    def add(self, trigger: Trigger, after_seconds: float = 0) -> None:
        self._waiting[trigger] = time.monotonic() + after_seconds

    def look_for_commits(self, landed: Collection[str] = ()) -> None:
        self._sweep_at = time.monotonic() + SWEEP_SECONDS
        now = self._position()
        if now == self._seen or self.repo.operation_under_way():  # a rebase counts once, at its end
            return
        if now[1] != self._seen[1] or not only_ours(self.repo, self._seen[0], now[0], landed):
            self.add(Trigger("commit", self.everyday_tier))
        self._seen = now

    def cover_head(self, tier: str) -> None:
        """Note that a run of this tier is about to verify whatever HEAD now is."""
        if tier in (WHOLE_SUITE, self.everyday_tier):
            self._seen = self._position()

    def _wait(self, on_saves: bool) -> Accesses:
        soonest = min(self._waiting.values(), default=float("inf")) - time.monotonic()
        if not 0 < soonest < TICK_MS / 1000:
            return self.watcher.wait(on_saves)
        time.sleep(soonest)  # a whole tick would make it late
        return Accesses()

    def _precedence(self, trigger: Trigger) -> tuple[bool, bool, float]:
        return not trigger.mends, trigger.tier != WHOLE_SUITE, self._waiting[trigger]

    def _position(self) -> tuple[str, str]:
        head, _, branch = (self.repo.answer("rev-parse", "HEAD", "--symbolic-full-name", "HEAD") or "").partition("\n")
        return head, branch

    def _follow(self, schedules: dict[str, str]) -> None:
        now, ticks = time.time(), {}
        for tier, expression in schedules.items():
            at = self._ticks.get((tier, expression))
            if at is not None and at <= now:
                self._waiting.setdefault(Trigger("schedule", tier), time.monotonic())
            ticks[tier, expression] = at if at is not None and at > now else next_tick(expression, now)
        self._ticks = ticks


def next_tick(expression: str, after: float) -> float:
    """Give the next moment that is due, in local time.

    In the hour that repeats when clocks go back, a later reading can be an earlier moment.
    """
    moments = (each.timestamp() for each in CronSim(expression, datetime.fromtimestamp(after).replace(fold=0)))
    return next((moment for moment in moments if moment > after), float("inf"))


def only_ours(repo: Repo, old: str, new: str, landed: Collection[str]) -> bool:
    """Tell whether nothing but these patches and LOOP.md lies between two commits.

    Messages cannot tell: a user who amends one of our commits keeps its trailers.
    """
    for _ in range(MAX_OWN_COMMITS):
        if new == old or not new:
            break
        if new not in landed:
            files = repo.fields("diff-tree", "-r", "-z", "--name-only", "--no-commit-id", new, "--")
            if not files or repo.changed_code(f"{new}^", new):
                break
        new = repo.resolve(f"{new}^") or ""
    return new == old
