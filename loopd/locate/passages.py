"""Choose the code that a bundle shows: the likeliest lines, up to a limit. A model can ask to read the rest."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from loopd.languages.language import lines_of
from loopd.locate.bundle import Bundle, Passage, Suspect
from loopd.locate.scope import Scope
from loopd.locate.symbols import Symbols
from loopd.text import count

CODE_CHARS = 6000
TITLE_CHARS = 80  # about what a passage's title and fences take
CONTEXT_LINES = 4
EXPLAINED = 2  # suspects whose titles give the evidence
NAMED_IN_THE_TAIL = 5


def with_passages(bundle: Bundle, symbols: Symbols, scope: Scope) -> Bundle:
    own, left_out = _own(bundle.suspects, scope, bundle.hint)
    shown = _lines_to_show(own, is_traced=bool(scope.loaded))
    passages = [each for at, lines in enumerate(shown) for each in _passages(own[at], lines, at + 1, symbols)]
    tail = [
        f"{each.file}:{each.start_line}-{each.end_line}" for each, lines in zip(own, shown, strict=True) if not lines
    ]
    if tail:
        first = ", first" if len(tail) > NAMED_IN_THE_TAIL else ""
        left_out.append(f"{count(len(tail), 'weaker suspect')}{first}: {', '.join(tail[:NAMED_IN_THE_TAIL])}")
    return replace(bundle, passages=tuple(passages), left_out=(*bundle.left_out, *left_out))


def _lines_to_show(suspects: Sequence[Suspect], is_traced: bool) -> list[set[int]]:
    """Choose lines of each suspect: all of the first, and then the likeliest while there is room."""
    rows = [dict(enumerate(lines_of(each.text), each.start_line)) for each in suspects]
    # A trace points at lines, and words only at whole suspects.
    pieces = [(at, set(each)) for at, each in enumerate(rows)]
    if is_traced:
        pieces[1:1] = _surroundings(suspects)

    def size(at: int, lines: set[int]) -> int:
        return sum(len(rows[at][line]) + TITLE_CHARS * (line - 1 not in lines) for line in lines)

    shown, left = [set[int]() for _ in suspects], CODE_CHARS
    for at, lines in pieces:
        wider = shown[at] | (lines & rows[at].keys())
        if (cost := size(at, wider) - size(at, shown[at])) <= max(left, 0) or at == 0:
            shown[at], left = wider, left - cost
    return shown


def _surroundings(suspects: Sequence[Suspect]) -> Iterator[tuple[int, set[int]]]:
    """List each line that has a score, best first, as its suspect's index and the lines around it."""
    scored = (
        (-score, at, line)
        for at, each in enumerate(suspects)
        for line, score in enumerate(each.scores, each.start_line)
        if score
    )
    for _, at, line in sorted(scored):
        yield at, set(range(line - CONTEXT_LINES, line + CONTEXT_LINES + 1))


def _passages(suspect: Suspect, lines: Collection[int], rank: int, symbols: Symbols) -> Iterator[Passage]:
    """Cut each run of these lines from the redacted file, with the blank lines below it, so that neighbours join."""
    for is_shown, run in groupby(range(suspect.start_line, suspect.end_line + 1), lines.__contains__):
        if is_shown:
            rows, numbers = symbols.rows(suspect.file), list(run)
            start, end = numbers[0], numbers[-1]
            while end < len(rows) and not rows[end].strip():
                end += 1
            why = f"suspect {rank}: {suspect.why}" if rank <= EXPLAINED else f"suspect {rank}"
            if (found := symbols.function_at(suspect.file, start)) and found[0] and found[1].start_line < start:
                why = f"in {found[0]}, {why}"
            yield symbols.passage(suspect.file, start, end, why, tuple(n for n in suspect.lines if start <= n <= end))


def _own(suspects: Sequence[Suspect], scope: Scope, hint: str) -> tuple[list[Suspect], list[str]]:
    """Drop what is vendored or outside the project, unless the hint names it. Also say what was dropped."""
    own, foreign, outside = [], set(), set()
    # With no trace, a file elsewhere that outranks all of the project's may well be the service's.
    may_be_ours = not scope.loaded
    for suspect in suspects:
        may_be_ours &= scope.is_outside(suspect.file)
        if suspect.file in hint:
            own.append(suspect)
        elif scope.is_foreign(suspect.file):
            foreign.add(suspect.file)
        elif scope.is_outside(suspect.file) and not may_be_ours:
            outside.add(suspect.file)
        else:
            own.append(suspect)
    left_out = [f"Suspects in {count(len(foreign), 'vendored file')}"] if foreign else []
    if outside:
        left_out.append(f"Suspects in {count(len(outside), 'file')} outside the project")
    return own, left_out
