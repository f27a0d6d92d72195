"""Decide what is withheld about hidden invariants from a provider, a coding agent and committed files.

The suites mark a result as hidden. Other modules may copy that mark, but only this one acts on it.
Even an id is withheld, since its parameters can give the inputs away.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Protocol, TypeVar

from loopd.config.load import Settings
from loopd.config.schema import Config
from loopd.results import LogLines, Result, Results, split_id
from loopd.state import events as e
from loopd.state.record import Record
from loopd.suites.selecting import files_of, is_within
from loopd.text import count
from loopd.trace.coverage import EVERY_INVARIANT, Coverage

NAME = "a hidden invariant"
LOG_LAG_SECONDS = 0.5
WITHHELD = "[hidden]"
_LITERAL = re.compile(r""""[^"\n]*"|'[^'\n]*'|\b\d+""")
_WORD = re.compile(r"\w{4,}")  # a shorter one turns up by chance


class _Marked(Protocol):
    """A result, a finding or a request."""

    @property
    def hidden(self) -> bool: ...


M = TypeVar("M", bound=_Marked)


def visible(items: Iterable[M]) -> tuple[M, ...]:
    return tuple(item for item in items if not item.hidden)


def only(items: Iterable[M]) -> tuple[M, ...]:
    """Keep only the hidden ones."""
    return tuple(item for item in items if item.hidden)


def visible_to(failure: Result, items: Iterable[M]) -> tuple[M, ...]:
    """Keep what may be shown with a failure. A hidden one is only shown to a person, so it may have everything."""
    return tuple(items) if failure.hidden else visible(items)


def files_kept_from(failure: Result, hidden_files: frozenset[str]) -> frozenset[str]:
    """Give the files whose source may not be shown with this failure."""
    return frozenset() if failure.hidden else hidden_files


def group_key(result: Result, key: object) -> object:
    """Extend a key for grouping failures, so that a hidden one never joins a visible one."""
    return key, result.hidden


def text_about(item: _Marked, text: str, otherwise: str = NAME) -> str:
    """Give a text about the item, or a stand-in if the item is hidden."""
    return otherwise if item.hidden else text


def label(item: _Marked) -> str:
    """Give the word that marks a hidden invariant in a report for people."""
    return "hidden" if item.hidden else ""


def baseline_key(item: _Marked, invariant: str) -> str:
    """Name an invariant in the baseline file, which is committed."""
    return f"hidden:{hashlib.sha256(invariant.encode(errors='replace')).hexdigest()[:16]}" if item.hidden else invariant


def paths(config: Config) -> tuple[str, ...]:
    """Give the hidden paths of every suite."""
    return tuple(path for suite in config.all_suites.values() for path in suite.hidden)


def all_paths(config: Config) -> tuple[str, ...]:
    """Give the paths of every suite, with the hidden ones."""
    return *(path for suite in config.all_suites.values() for path in suite.paths), *paths(config)


def covers(path: str, settings: Settings) -> bool:
    """Tell whether `suite.hidden` names this path of the project, or a folder above it."""
    return is_within(path, places(settings))


def places(settings: Settings) -> list[str]:
    """Give the files and folders that hold hidden invariants, from the project. They may lie outside the repo."""
    return files_of(paths(settings.config), settings.project)


def names(results: Collection[Result]) -> str:
    """List a few visible invariants, and only count the rest."""
    shown = sorted(result.id for result in visible(results))[:5]
    others = len(results) - len(shown)
    return ", ".join([*shown, *([count(others, "other invariant" if shown else "hidden invariant")] if others else [])])


def visible_log(failure: Result, log: LogLines, results: Results) -> LogLines:
    """For a visible failure, drop what was printed while a hidden invariant ran, or all if that cannot be told."""
    hidden = () if failure.hidden else only(results)
    return [
        (at, text)
        for at, text in log
        if not any(not (at and each.started) or each.started <= at <= each.ended + LOG_LAG_SECONDS for each in hidden)
    ]


def visible_traces(failures: Results, results: Results, coverage: Coverage) -> list[str]:
    """Give the ids under which these failures were traced. One trace of the whole suite holds the hidden ones too."""
    if own := [each.id for each in visible(failures) if each.id in coverage.lines]:
        return own
    return [EVERY_INVARIANT] if EVERY_INVARIANT in coverage.lines and visible(results) == results else []


def masking(hidden_source: str, shown: Iterable[str]) -> Callable[[str], str]:
    """Make a mask for the literals that only hidden invariants hold. The service may have kept what they sent."""
    words = set(_WORD.findall(" ".join(_LITERAL.findall(hidden_source)))) - set(_WORD.findall(" ".join(shown)))
    return partial(_WORD.sub, lambda word: WITHHELD if word[0] in words else word[0])


def without_output(text: str, settings: Settings) -> str:
    """Keep only loopd's own first line, if the output that the others quote could be about a hidden invariant."""
    return text.strip().partition("\n")[0] if paths(settings.config) else text


def for_loop_md(finding: e.Finding) -> e.Finding:
    """Coding agents read LOOP.md too, so a hidden invariant keeps its name there, but no parameters or message."""
    return finding.model_copy(update={"id": finding.id.partition("[")[0], "message": ""}) if finding.hidden else finding


def for_agents(record: Record, settings: Settings) -> Record:
    """Give the run as an agent may see it. A hidden invariant's finding is left with its verdict alone."""
    ids = _hidden_ids(record, settings)

    def text(words: str) -> str:
        for invariant in sorted(ids, key=len, reverse=True):
            words = words.replace(invariant, NAME)
        return without_output(words, settings)

    def finding(found: e.Finding) -> e.Finding:
        return (
            e.Finding(id=NAME, verdict=found.verdict, blocking=found.blocking, hidden=True) if found.hidden else found
        )

    def shown(event: e.Event) -> e.Event:
        match event:
            case e.Ratcheted() if event.id in ids:
                return event.model_copy(update={"id": NAME})
            case e.Noted():
                return event.model_copy(update={"text": text(event.text)})
            case e.Verified():
                return event.model_copy(update={"findings": tuple(map(finding, event.findings))})
            case e.PatchJudged():
                return event.model_copy(update={"reason": text(event.reason), "mended": tuple(map(text, event.mended))})
            case e.PatchSettled():
                return event.model_copy(update={"reason": text(event.reason)})
            case e.RunEnded():
                _, many, remedy = event.message.strip().rpartition("\n")  # an error's last line is its remedy
                message = text(event.message) + (f"\n{text(remedy)}" if many and paths(settings.config) else "")
                return event.model_copy(update={"message": message, "findings": tuple(map(finding, event.findings))})
        return event

    return Record([shown(event) for event in record.events])


def _hidden_ids(record: Record, settings: Settings) -> set[str]:
    where = places(settings)
    ids = {found.id for each in record.all(e.Verified) for found in each.findings if found.hidden}
    for slip in record.all(e.Ratcheted):
        # One that is gone has no finding to say what it was, and only pytest's ids name their file.
        suite = settings.config.suite_of(slip.id)
        unplaced = suite.hidden and slip.change == "missing" and suite.kind != "pytest"
        if unplaced or is_within(split_id(slip.id)[1], where):
            ids.add(slip.id)
    return ids
