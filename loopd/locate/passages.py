"""Choose the code that a bundle shows: the best suspects, up to a limit. A model can ask to read the rest."""

from collections.abc import Sequence
from dataclasses import replace

from loopd.locate.bundle import Bundle, Passage, Suspect
from loopd.locate.scope import Scope
from loopd.locate.symbols import Symbols
from loopd.text import count

CODE_CHARS = 5000
TITLE_CHARS = 80  # about what a passage's title and fences take
ALWAYS_SHOWN = 2
NAMED_IN_THE_TAIL = 8


def with_passages(bundle: Bundle, symbols: Symbols, scope: Scope) -> Bundle:
    own, left_out = _own(bundle.suspects, scope, bundle.hint)
    passages: list[Passage] = []
    tail, chars = [], 0
    for rank, suspect in enumerate(own, 1):
        size = len(suspect.text) + TITLE_CHARS
        if rank <= ALWAYS_SHOWN or chars + size <= CODE_CHARS:
            passages.append(_passage(suspect, rank, symbols))
            chars += size
        else:
            tail.append(f"{suspect.file}:{suspect.start_line}-{suspect.end_line}")
    if tail:
        first = ", first" if len(tail) > NAMED_IN_THE_TAIL else ""
        left_out.append(f"{count(len(tail), 'weaker suspect')}{first}: {', '.join(tail[:NAMED_IN_THE_TAIL])}")
    return replace(bundle, passages=tuple(passages), left_out=(*bundle.left_out, *left_out))


def _passage(suspect: Suspect, rank: int, symbols: Symbols) -> Passage:
    """Cut a suspect from its redacted file, with the blank lines below it, so that neighbours join into one block."""
    rows, end = symbols.rows(suspect.file), suspect.end_line
    while end < len(rows) and not rows[end].strip():
        end += 1
    why = f"suspect {rank}: {suspect.why}" if rank <= ALWAYS_SHOWN else f"suspect {rank}"
    return symbols.passage(suspect.file, suspect.start_line, end, why, suspect.lines)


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
