"""Choose the few invariants that repeats, controls, tracing and bisect run in place of a big suite."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass

from loopd import hidden
from loopd.config.schema import Config
from loopd.results import START, Result, is_among
from loopd.steps.verdicts import Verdicts

BIG_SUITE = 50  # a smaller live suite runs whole, since its replies are compared and its service must start anyway
FEW = 25
MOST_CONFIRMED = 50
SAMPLE_SIZE = 20
SAMPLE_FILES = 4  # each has to be collected
SAMPLE_SECONDS = 0.5
SAMPLE_SHARE = 0.02  # of the whole suite's time, if that is more


@dataclass
class Focus:
    suffices: bool = False  # the failures were confirmed by themselves, so no whole pass was repeated
    alone: frozenset[str] = frozenset()  # failures that are the same when the rest of the suite does not run
    sample: frozenset[str] = frozenset()  # invariants that pass beside just those
    doubted: frozenset[str] = frozenset()  # they gave another result by themselves, in a pass that was not counted

    def few(self, invariants: Collection[str], preferred: Collection[str] = ()) -> frozenset[str] | None:
        """Choose some of these to run by themselves. Give None if none of the preferred ones can."""
        able = [each for each in invariants if is_among(each, self.alone)]
        first = frozenset(preferred).intersection(invariants)
        if first and first.isdisjoint(able):
            return None
        return frozenset(sorted(able, key=lambda each: (each not in first, each))[:FEW]) or None


def is_worthwhile(first: Verdicts, config: Config) -> bool:
    return START not in first.by_id and (config.has_in_process_suite or len(first.results) > BIG_SUITE)


def first_failures(verdicts: Verdicts, config: Config) -> frozenset[str]:
    """Choose the failures to confirm and trace. One fault can cause thousands, and so many say no more than a few."""
    failing = verdicts.failing(config)
    failures = sorted((each for each in verdicts.results if each.id in failing), key=lambda each: not each.blocking)
    return frozenset(r.id for some in (hidden.visible(failures), hidden.only(failures)) for r in some[:MOST_CONFIRMED])


def passing_sample(first: Verdicts, failing: frozenset[str]) -> frozenset[str]:
    """Choose quick invariants near the failures. They run much of the same code, so they clear the most of it."""
    seconds_left = max(SAMPLE_SECONDS, SAMPLE_SHARE * sum(map(_seconds, first.results)))
    places = [number for number, result in enumerate(first.results) if result.id in failing]
    own = {_file(each) for each in failing}
    folders = set(map(posixpath.dirname, own))

    def remoteness(numbered: tuple[int, Result]) -> tuple[bool, bool, int]:
        number, file = numbered[0], _file(numbered[1].id)
        return file not in own, posixpath.dirname(file) not in folders, min(abs(number - each) for each in places)

    chosen: set[str] = set()
    files: set[str] = set()
    for _, result in sorted((each for each in enumerate(first.results) if each[1].verdict == "passed"), key=remoteness):
        file = _file(result.id)
        if _seconds(result) <= seconds_left and (file in own or file in files or len(files) < SAMPLE_FILES):
            chosen.add(result.id)
            files |= {file} - own
            seconds_left -= _seconds(result)
        if len(chosen) == SAMPLE_SIZE:
            break
    return frozenset(chosen)


def _file(invariant: str) -> str:
    return invariant.partition("::")[0]


def _seconds(result: Result) -> float:
    return result.ended - result.started
