"""Make small faults in the lines that invariants run. Search's safety filter says where none may go."""

import random
import re
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate

from loopd.config.load import Settings
from loopd.errors import CannotJudge, OverBudget, SuiteBroken, UserError, WillNotStart
from loopd.fixers.search.candidates import Candidate, replacing
from loopd.fixers.search.logic_edits import logic_edits
from loopd.fixers.search.number_edits import value_of
from loopd.fixers.search.queue import MAX_LINE_CHARS
from loopd.fixers.search.safety import NAME, SafetyFilter
from loopd.fixers.trials import SLACK_FACTOR, SLACK_SECONDS
from loopd.languages import language_of
from loopd.languages.language import Language, lines_of
from loopd.languages.sites import Site, words_in
from loopd.locate.scope import is_vendored
from loopd.results import Selection
from loopd.run.context import Context
from loopd.steps.code_view import CodeView
from loopd.steps.runner import Runner
from loopd.steps.verdicts import Verdicts
from loopd.steps.verifier import DENIED
from loopd.targets.abilities import abilities
from loopd.targets.target import Code
from loopd.text import decode
from loopd.trace.coverage import EVERY_INVARIANT, Coverage

# How likely a fault at each kind of site is to change an answer without crashing.
WEIGHTS = {
    "operator": 1,
    "number": 1,
    "condition": 0.8,
    "negation": 0.8,
    "keyword": 0.6,
    "wrapper": 0.5,
    "bound": 0.5,
    "swappable": 0.3,
    "string": 0.2,
}
# These may stand alone on a line, as in a signature or a table, that a tracer never names.
_NO_STEPS = ("binding", "parameter", "string", "number", "variable", "attribute")
SUCCESS_STATUSES = (200, 201, 202, 204)  # any test would catch a change to one, whatever it is about


@dataclass(frozen=True)
class Fault:
    file: str
    line: int
    action: str  # an order, such as: Change `<` to `<=`
    edit: Candidate


class Planter:
    """It runs a suite on the user's code in the scratch worktree, first as it is and then with one fault at a time."""

    def __init__(self, context: Context, runner: Runner) -> None:
        self._context, self._runner = context, runner
        self.clean = Code(context.workspace.base.commit)
        self._files: dict[str, tuple[str, str]] = {}  # text and encoding
        self._seconds = 0.0  # that a pass may take

    def run_clean(self) -> Verdicts:
        """Make a traced pass on the code as it is. Only such code may show that it cannot live in the sandbox."""
        began = time.monotonic()
        passes: list[Verdicts | WillNotStart] = []

        def works() -> bool:
            try:
                passes.append(verdicts := self._runner.run(replace(self.clean, traced=True)))
            except WillNotStart as error:
                passes.append(error)
                return False
            return not verdicts.having("infra") and not any(DENIED.search(each.log) for each in verdicts.results)

        worked = self._context.shell.sandbox.works(works)
        self._seconds = SLACK_SECONDS + SLACK_FACTOR * (time.monotonic() - began)
        if isinstance(last := passes[-1 if worked else 0], WillNotStart):
            raise last
        return last

    def faults(self, clean: Verdicts, about: str = "") -> list[Fault]:
        """List faults for the lines that the passing invariants ran."""
        context, coverage = self._context, clean.coverage or Coverage()
        scratch, commit = context.workspace.scratch(), context.workspace.base.commit
        sources = CodeView(context.repo, scratch, commit, context.settings, Selection(), clean, coverage).editable
        ran: dict[str, set[int]] = defaultdict(set)
        for invariant in (*clean.passing, EVERY_INVARIANT):
            for file, lines in coverage.lines.get(invariant, {}).items():
                if file in sources.files and not is_vendored(file):
                    ran[file] |= lines
        if not ran:
            raise CannotJudge(
                f"No line of the service was seen to run, so no fault can be planted. {coverage.note}".strip(),
                "Planting needs a service in Python, Node or Go that runs from this repo's files.",
            )
        # A file that only holds constants runs as the service starts.
        loaded = [file for file in {*ran, *coverage.startup} if file in sources.files and not is_vendored(file)]
        self._files = {file: decode((scratch.root / file).read_bytes() or b"\n") for file in loaded}
        return faults_in({file: text for file, (text, _) in self._files.items()}, ran, about)

    def code_with(self, fault: Fault) -> Code:
        text, encoding = self._files[fault.file]
        return replace(self.clean, overlay={**self.clean.overlay, fault.file: fault.edit.apply(text).encode(encoding)})

    def run_with(
        self,
        fault: Fault,
        only: frozenset[str] | None = None,
        runner: Runner | None = None,
        until_failure: bool = False,
    ) -> Verdicts | None:
        """Make a pass with this fault. Give None if the service does not start, or the pass hangs."""
        code = replace(self.code_with(fault), until_failure=until_failure)
        try:
            return (runner or self._runner).run(code, only, seconds=self._seconds)
        except (WillNotStart, SuiteBroken, OverBudget):
            self._context.budget.seconds_left()  # the pass's own time running out ends nothing
            return None


def insist_on_planting(settings: Settings, what: str = "Planted faults") -> None:
    target = settings.config.target
    if not abilities(target).runs_many_versions or settings.other_url:
        raise UserError(
            f"{what} run against the service's data, so they need a start target that is disposable.",
            "Set target.start. If its data is throwaway and its calls cost nothing, set target.disposable = true.",
        )


def faults_in(texts: Mapping[str, str], ran: Mapping[str, Collection[int]], about: str = "") -> list[Fault]:
    """List faults in a fixed order that spreads over the lines. Those that share words with `about` come first."""
    wanted, chance = set(words_in(about)), random.Random(0)
    by_line: dict[tuple[str, int], list[tuple[float, Fault]]] = defaultdict(list)
    lines = {file: lines_of(text) for file, text in texts.items()}
    read = set(NAME.findall(" ".join(row for file in ran for n, row in enumerate(lines[file], 1) if n in ran[file])))
    for file, text in sorted(texts.items()):
        for weight, fault in _faults_of(file, text, ran.get(file, ()), read):
            by_line[file, fault.line].append((weight, fault))
    ranked = []
    for (file, line), faults in by_line.items():
        shared = wanted.intersection(word for word in words_in(f"{file} {lines[file][line - 1]}") if len(word) > 2)
        faults.sort(key=lambda each: -each[0])
        share = (1 + len(shared)) ** 2 * chance.uniform(0.5, 1)
        ranked += [(weight * share / (1 + place), fault) for place, (weight, fault) in enumerate(faults)]
    return [fault for _, fault in sorted(ranked, key=lambda each: -each[0])]


def lines_not_run(file: str, text: str, ran: Collection[int]) -> list[int]:
    """Give the lines of functions that did not run, and where no fault can therefore show."""
    starts = [0, *accumulate(map(len, lines_of(text)))]
    sites = (site for site in language_of(file).sites(text) if site.local and site.kind not in _NO_STEPS)
    return sorted({bisect_right(starts, site.span.start) for site in sites}.difference(ran))


def _faults_of(file: str, text: str, ran: Collection[int], read: set[str]) -> Iterator[tuple[float, Fault]]:
    language, lines = language_of(file), lines_of(text)
    sites, starts = language.sites(text), [0, *accumulate(map(len, lines))]
    safety = SafetyFilter(text, sites)
    # A constant is set as the service starts, and counts if a line that ran reads it.
    constants = [s.span for s in sites if s.kind == "assignment" and not s.local and s.parts[0].of(text) in read]
    for site in sites:
        line = bisect_right(starts, site.span.start)
        is_used = line in ran if site.local else any(each.holds(site.span) for each in constants)
        if site.kind in WEIGHTS and is_used and len(lines[line - 1]) <= MAX_LINE_CHARS and safety.allow(site):
            for place, edit in enumerate(_edits(text, language, site)):
                yield WEIGHTS[site.kind] / (1 + place), Fault(file, line, edit.action, edit)


def _edits(text: str, language: Language, site: Site) -> Iterator[Candidate]:
    old = site.span.of(text)
    if site.kind == "number":
        if (value := value_of(old)) is not None and value not in SUCCESS_STATUSES:
            others = (value * 2, value / 2) if value % 1 else (value + 1, value - 1, value * 2)
            yield from (replacing(text, site.span, str(new), 1) for new in dict.fromkeys(others) if new != value)
    elif site.kind == "string":
        if re.search(r"[A-Za-z]", old):
            yield replacing(text, site.span, "changed", 1)
    elif old != "=":
        yield from logic_edits(text, language, site)
