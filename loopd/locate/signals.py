"""Each signal marks the units that it points at, with a strength from 0 to 1 and a reason."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from loopd.languages.indentation import Unit
from loopd.locate.definitions import Definitions
from loopd.locate.document import Document
from loopd.locate.query import Query
from loopd.locate.spectrum import Contrast
from loopd.results import Results
from loopd.trace.coverage import Coverage, Returned

VALUE_TRUST = 0.95
STARTUP_TRUST = 0.5
REFERRERS = 8
REFERENCE_HOPS = 3
REFERENCE_DECAY = 0.7


@dataclass
class Evidence:
    strength: float = 0
    why: str = ""
    lines: dict[int, float] = field(default_factory=dict)
    terms: list[str] = field(default_factory=list)  # that matched, best first


Place = tuple[Document, Unit]
Signal = dict[Place, Evidence]


def mark(marks: Signal, document: Document, line: int, strength: float, why: str) -> None:
    """Mark a line. Its unit is as strong as its strongest line."""
    if line not in document.unit_at or strength <= 0:
        return
    found = marks.setdefault((document, document.unit_at[line]), Evidence())
    found.lines[line] = max(found.lines.get(line, 0), strength)
    if strength > found.strength:
        found.strength, found.why = strength, why


def by_coverage(documents: Sequence[Document], contrast: Contrast, definitions: Definitions) -> Signal:
    marks: Signal = {}
    for document, lines in definitions.uses({each: contrast.ran(each.file) for each in documents}).items():
        for line, uses in lines.items():
            for use in uses:
                how = f"defines {use.name}, used by" if use.name else "run by"
                strength = contrast.suspicion(use.runners) * use.trust * (VALUE_TRUST if use.name else 1)
                mark(marks, document, line, strength, f"{how} {contrast.describe(use.runners)}")
    # What set the service up has a part in every invariant.
    strength = STARTUP_TRUST * contrast.suspicion(-1)
    for document in documents:
        for line in document.code.keys() & contrast.spectrum.coverage.startup.get(document.file, ()):
            if not document.is_head(line):
                mark(marks, document, line, strength, "runs as the service starts")
    return marks


def by_words(documents: Sequence[Document], query: Query, ran: Signal) -> Signal:
    """Score units much as BM25 does. A word counts more in a function's name, and less on a line that did not run."""
    counts: dict[str, int] = defaultdict(int)
    hits: dict[Place, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for document in documents:
        for term in query.weights.keys() & document.postings.keys():
            for line in document.postings[term]:
                lines = hits[document, document.unit_at[line]][term]
                counts[term] += not lines
                lines.append(line)
    total = sum(len(document.units) for document in documents)
    worth = {
        term: query.weights[term] * math.log(1 + total / count) * (0.5 if " " in term else 1)
        for term, count in counts.items()
    }
    marks: Signal = {}
    for (document, unit), found in hits.items():
        executed = ran[document, unit].lines if (document, unit) in ran else None
        length = 0.7 + 0.3 * (unit.end - unit.start + 1) / 20
        shares = {term: 0.5 * worth[term] for term in document.path_terms & worth.keys()}
        each = marks[document, unit] = Evidence()
        for term, lines in found.items():
            count = sum(1 if line in (document.code if executed is None else executed) else 0.6 for line in lines)
            titled = unit in document.titles.get(term, ())
            shares[term] = shares.get(term, 0) + worth[term] * (count / (count + length) + 0.4 * titled)
            for line in lines:
                each.lines[line] = each.lines.get(line, 0) + worth[term]
        for line, value in list(each.lines.items()):
            # The words are often in a branch, and the fault in its condition.
            if condition := document.condition_of(line):
                each.lines[condition] = each.lines.get(condition, 0) + 0.8 * value
        each.strength = math.fsum(shares.values())
        each.terms = sorted(shares, key=lambda term: (-shares[term], term))
    top = max((each.strength for place, each in marks.items() if not ran or place in ran), default=1)
    for each in marks.values():
        each.strength = min(each.strength / top, 2)
        most = max(each.lines.values())
        each.lines = {line: value / most for line, value in each.lines.items()}
    return marks


def by_routes(documents: Sequence[Document], query: Query) -> Signal:
    marks: Signal = {}
    requests = [(path.strip("/").split("/"), weight) for path, weight in query.paths.items()]
    segments = {segment for parts, _ in requests for segment in parts}
    for document in documents:
        for line, pattern in document.routes:
            if segments.isdisjoint(pattern) or not any(pattern):
                continue
            why = "serves /" + "/".join(part or "*" for part in pattern)
            for parts, weight in requests:
                # A router may be mounted under a prefix.
                tail = parts[-len(pattern) :]
                if len(tail) == len(pattern) and all(p in ("", given) for p, given in zip(pattern, tail, strict=True)):
                    mark(marks, document, line, weight * (len(pattern) / len(parts)) ** 0.5, why)
    return marks


def by_references(seeds: Mapping[Place, float], definitions: Definitions, ran: Signal) -> Signal:
    """Mark what the likeliest units call or read, and so on: the fault is often below the code with the words."""
    marks: Signal = {}
    for _ in range(REFERENCE_HOPS):
        reached: Signal = {}
        for (document, unit), strength in sorted(seeds.items(), key=lambda item: -item[1])[:REFERRERS]:
            lines = ran[document, unit].lines if (document, unit) in ran else range(unit.start, unit.end + 1)
            user = f"{unit.names[-1]} in {document.file}" if unit.names else document.file
            for name in sorted({name for line in lines for name in document.mentions.get(line, ())}):
                for each, trust in definitions.resolve(name, document):
                    if each.document is document and each.lines.start <= unit.end and unit.start <= each.lines[-1]:
                        continue
                    for line in each.lines:
                        for into in (marks, reached):
                            mark(
                                into,
                                each.document,
                                line,
                                strength * trust * REFERENCE_DECAY,
                                f"{user} uses {name.lstrip('.')}",
                            )
        seeds = {place: each.strength for place, each in reached.items() if not ran or place in ran}
    return marks


def by_lines(documents: Sequence[Document], weights: Mapping[str, Mapping[int, float]], why: str) -> Signal:
    marks: Signal = {}
    for document in documents:
        for line, weight in weights.get(document.file, {}).items():
            # A deletion leaves its mark on a neighbour, which may be the blank line between two units.
            near = next((n for n in (line, line - 1, line + 1) if n in document.unit_at), line)
            mark(marks, document, near, weight, why)
    return marks


def by_exceptions(documents: Sequence[Document], failures: Results, results: Results, coverage: Coverage) -> Signal:
    """Mark where an exception began that no pass met in that function. The service need not have logged it."""

    def raised(invariant: str) -> list[Returned]:
        return [call for call in coverage.returns.get(invariant, ()) if call.raised]

    def kind(call: Returned) -> tuple[str, str, str]:
        return call.file, call.function, re.split(r"[^\w.<]", call.result)[0]

    usual = {kind(call) for result in results if result.verdict == "passed" for call in raised(result.id)}
    weights: dict[str, dict[int, float]] = defaultdict(dict)
    for failure in failures:
        # The innermost function is the first to end.
        for depth, call in enumerate(call for call in raised(failure.id) if kind(call) not in usual):
            weights[call.file][call.line] = max(weights[call.file].get(call.line, 0), 0.5**depth)
    return by_lines(documents, weights, "raised an exception that it raised in no passing invariant")


def by_start_errors(documents: Sequence[Document], weights: Mapping[str, Mapping[int, float]]) -> Signal:
    """Mark the nearest line to each error. One may have no line, or lie past the end of the file."""
    marks: Signal = {}
    for document in documents:
        lines = weights.get(document.file, {})
        for line, weight in lines.items():
            if line or len(lines) == 1:
                _, near = min(((abs(each - line), each) for each in document.unit_at), default=(0, 0))
                mark(marks, document, near, weight, "named in the log of the broken start")
    return marks


def by_hint(
    documents: Sequence[Document], hint: str, files: Mapping[str, int | None], definitions: Definitions
) -> Signal:
    """Mark what the hint names. `files` are the files in it, with a line where it gives one."""
    marks: Signal = {}
    words = re.findall(r"(`?)([A-Za-z_$][\w$]*)(\(?)", hint)
    for document in documents:
        if document.file in files:
            for unit in document.units:
                mark(marks, document, unit.start, 0.5, "the hint names this file")
                marks[document, unit].lines.clear()
            mark(marks, document, files[document.file] or 0, 1, "the hint names this line")
        for tick, name, call in words:
            # A plain word in a sentence may be a function's name by chance.
            is_symbol = tick or call or len(words) == 1 or re.search(r"_|.[A-Z]", name)
            strength = (1 if document.file in files else 0.7) if is_symbol else 0.6 if document.file in files else 0.03
            for each in definitions.defined(name, document):
                for line in each.lines:
                    mark(marks, document, line, strength, f"the hint names {name}")
    return marks
