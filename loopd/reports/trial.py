"""Tell a fixer what came of a patch that it only wanted tried."""

from collections.abc import Sequence
from dataclasses import dataclass

from loopd import hidden
from loopd.locate.bundle import Bundle
from loopd.redaction import Redactor
from loopd.reports import terminal
from loopd.reports.prompt import Page
from loopd.reports.quoting import Quote
from loopd.results import Result, Results
from loopd.state.events import ChangedReply
from loopd.text import count

MAX_CHARS = 12_000
LOG_CHARS = 4000  # more than in a bundle, since a fixer may have added its own output
PASSING_LOG_CHARS = 1500
FAILURES_SHOWN = 4
VERDICTS_LISTED = 30
CHANGES_SHOWN = 8


@dataclass(frozen=True)
class TrialReport:
    """It holds only visible invariants, each with its result in the trial."""

    redactor: Redactor
    mended: Results = ()
    unmended: Results = ()  # of those that the fixer was asked about
    broken: Results = ()  # they pass without the patch
    still_passing: int = 0
    changes: Sequence[ChangedReply] | None = None  # None if no replies were recorded
    statuses: Sequence[str] = ()  # of the fixer's own requests
    problem: str = ""  # why no invariant ran

    @property
    def passed(self) -> bool:
        return bool(self.mended) and not (self.unmended or self.broken)

    @property
    def summary(self) -> str:
        if self.problem:
            return "the invariants could not run with it"
        kinds = (("now passes", self.mended), ("still fails", self.unmended), ("it broke", self.broken))
        return self.redactor.text("; ".join(f"{label}: {hidden.names(some)}" for label, some in kinds if some))

    def text(self, max_chars: int = MAX_CHARS) -> str:
        max_chars = min(max_chars, MAX_CHARS)
        if self.problem:
            return Quote("The invariants could not run with it", self.redactor.text(self.problem), 0.3).within(
                max_chars
            )
        text = Quote("Verdicts in the trial", self._verdicts(), 1).within(max_chars // 3)
        text += self._changes(max_chars // 3)
        statuses = "\n".join(map(self.redactor.body, self.statuses))
        text += Quote("Your requests, without and with the patch", statuses, 1).within(max_chars // 8)
        # Only the first gets the log. Those that broke come early, or they might be crowded out.
        distinct: dict[str, Result] = {}
        for each in (*self.unmended[:1], *self.broken[:2], *self.unmended[1:], *self.broken[2:]):
            distinct.setdefault(each.message, each)
        failures = tuple(distinct.values())[:FAILURES_SHOWN]
        if failures:
            page = Page(Bundle(failures, (), ()), self.redactor, LOG_CHARS)
            text += page.for_model(max_chars - len(text))[0]
        elif self.mended:
            log = self.redactor.text(self.mended[0].log)
            text += Quote("The service's log meanwhile", log, 0).within(min(max_chars - len(text), PASSING_LOG_CHARS))
        return text

    def _verdicts(self) -> str:
        rows = [
            *(f"broken ({each.verdict}): {each.id}" for each in self.broken),
            *(f"still {each.verdict}: {each.id}" for each in self.unmended),
            *(f"now passes: {each.id}" for each in self.mended),
        ]
        if more := rows[VERDICTS_LISTED:]:
            rows[VERDICTS_LISTED:] = [f"and {len(more)} more"]
        return self.redactor.text("\n".join([*rows, f"passing as before: {count(self.still_passing, 'invariant')}"]))

    def _changes(self, chars: int) -> str:
        if self.changes is None:
            return ""
        bare = [each.model_copy(update={"curl": ""}) for each in self.changes[:CHANGES_SHOWN]]
        rows = [text for text, _ in terminal.changed_replies(bare, most=CHANGES_SHOWN)]
        if more := self.changes[CHANGES_SHOWN:]:
            rows.append(f"And {count(len(more), 'more change')}.")
        return Quote("Replies that it changed", "\n".join(rows) or "None.", 1).within(chars)
