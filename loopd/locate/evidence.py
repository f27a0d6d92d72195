"""This adds to a bundle what its reader is shown: passages of code, and what they did at run time."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, groupby, pairwise

from loopd.languages.indentation import Layout
from loopd.locate.bundle import Bundle, Excerpt, LinesRun, Passage, RunTime
from loopd.locate.passages import Selector
from loopd.locate.scope import Scope
from loopd.locate.symbols import Symbols
from loopd.text import count
from loopd.trace.coverage import Caught, Coverage, Returned

TRACED_PASSAGES = 4
MAX_RETURNS = 8
RETURNS_OF_A_FUNCTION = 3
MAX_CAUGHT = 3
_NEVER_TRACED = re.compile(r"\s*(global |nonlocal |var \w+ \S+$|\w+: [^=]+$)")
_BRANCH = re.compile(
    r"[\s}]*(if|elif|else|for|while|except|catch|case|default|(async )?(def|function)|func)\b.*[:{]\s*$"
)


def with_evidence(
    bundle: Bundle, symbols: Symbols, scope: Scope, coverage: Coverage, traced_as: Sequence[str]
) -> Bundle:
    """Choose the passages, and add what they did under the ids in `traced_as`, of which the first leads."""
    ran: dict[str, frozenset[int]] = defaultdict(frozenset)
    for invariant in traced_as:
        for file, lines in coverage.lines.get(invariant, {}).items():
            ran[file] |= lines
    selector = Selector(symbols, scope, dict(ran), bundle.hint)
    selector.select(bundle.suspects)
    passages, left_out, run_time = tuple(selector.passages), [*bundle.left_out, *selector.left_out], None
    if lead := next(iter(traced_as), None):
        returns, more = _returns(coverage.returns.get(lead, ()), passages)
        caught = _caught([each for each in coverage.caught.get(lead, ()) if each.file in symbols.files], passages)
        lines_run = tuple(
            _lines_run(each, symbols.layout(each.file), ran_here)
            for each in passages[:TRACED_PASSAGES]
            if (ran_here := coverage.lines.get(lead, {}).get(each.file))
            and symbols.layout(each.file).in_function.intersection(range(each.start_line, each.end_line + 1))
        )
        run_time = RunTime(lead, lines_run, returns, tuple(caught[:MAX_CAUGHT]))
        if more:
            left_out.append(f"{count(more, 'more call')} of the functions shown")
        if len(caught) > MAX_CAUGHT:
            left_out.append(count(len(caught) - MAX_CAUGHT, "more swallowed exception"))
    return replace(bundle, passages=passages, run_time=run_time, left_out=tuple(left_out))


def with_values_masked(bundle: Bundle, mask: Callable[[str], str]) -> Bundle:
    def named(values: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
        return tuple((name, mask(value)) for name, value in values)

    if not (seen := bundle.run_time):
        return bundle
    returns = tuple(replace(each, arguments=named(each.arguments), result=mask(each.result)) for each in seen.returns)
    caught = tuple(replace(each, variables=named(each.variables), error=mask(each.error)) for each in seen.caught)
    return replace(bundle, run_time=replace(seen, returns=returns, caught=caught))


def _rank(file: str, line: int, passages: Sequence[Excerpt]) -> int:
    """Give the place of the passage that holds a line, or a place after them all."""
    holders = (n for n, each in enumerate(passages) if each.file == file and each.start_line <= line <= each.end_line)
    return next(holders, len(passages))


def _returns(returns: Sequence[Returned], passages: Sequence[Passage]) -> tuple[tuple[Returned, ...], int]:
    """Choose the last few distinct calls of the likeliest functions, in their order. Count the rest."""
    latest_first = [
        each for each in dict.fromkeys(returns[::-1]) if _rank(each.file, each.line, passages) < len(passages)
    ]
    calls: dict[tuple[str, str], list[Returned]] = defaultdict(list)
    for each in sorted(latest_first, key=lambda each: _rank(each.file, each.line, passages)):
        calls[each.file, each.function].append(each)
    chosen = [each for some in calls.values() for each in some[:RETURNS_OF_A_FUNCTION]][:MAX_RETURNS]
    return tuple(each for each in latest_first[::-1] if each in chosen), len(latest_first) - len(chosen)


def _caught(caught: Sequence[Caught], passages: Sequence[Passage]) -> list[Caught]:
    """Keep the last exception from each place, with those in the likeliest code first, and then the latest."""
    last: dict[tuple[str, int], Caught] = {}
    for each in reversed(caught):
        last.setdefault((each.file, each.line), each)
    return sorted(last.values(), key=lambda each: _rank(each.file, each.line, passages))


def _lines_run(passage: Passage, layout: Layout, ran: frozenset[int]) -> LinesRun:
    span = range(passage.start_line, passage.start_line + passage.text.rstrip().count("\n") + 1)
    any_ran = any(line in ran and line in layout.in_function for line in span)
    skipped = tuple(_skipped(span, layout, ran)) if any_ran else ()
    return LinesRun(passage.file, span[0], span[-1], any_ran, skipped)


def _skipped(span: range, layout: Layout, ran: frozenset[int]) -> Iterator[tuple[int, int, str]]:
    """List the branches that did not run. No tracer reports every line of a statement, so a lone gap means nothing."""
    code = [line for line in span if line in layout.code and not _NEVER_TRACED.match(layout.code[line])]
    starts = {line for above, line in pairwise(code) if _BRANCH.match(layout.code[above])} & layout.in_function
    for has_run, run in groupby(code, ran.__contains__):
        lines = [] if has_run else list(dropwhile(lambda line: line not in starts, run))
        while lines and (_BRANCH.match(layout.code[lines[-1]]) or layout.is_head(lines[-1])):
            lines.pop()  # such as the `else` of the branch that did run
        if lines and ran.isdisjoint(range(lines[0], layout.block_end(lines[0]) + 1)):
            yield lines[0], lines[-1], layout.code[lines[0]].strip()
