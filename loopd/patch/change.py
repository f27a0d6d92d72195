"""A patched file is checked for syntax, and outlined before and after for the rules."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from loopd.languages import language_of
from loopd.languages.language import PLAIN_TEXT, UNPARSABLE, Language
from loopd.languages.outline import Outline
from loopd.patch.values import Refused

T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True)
class Change:
    file: str
    before: Outline
    after: Outline
    only_adds_lines: bool = False  # but for indentation

    def gained(self, find: Callable[[Outline], Iterable[T]]) -> list[T]:
        """List what `find` finds more often after the patch than before it."""
        after = Counter(find(self.after))
        return list(after - Counter(find(self.before))) if after else []

    def lost(self, find: Callable[[Outline], Iterable[T]]) -> list[T]:
        return Change(self.file, self.after, self.before).gained(find)


def read_change(file: str, before: bytes | None, after: bytes) -> Change:
    """Refuse a patch that breaks the file's syntax. A file that did not parse before is read as plain text."""
    language = language_of(file, before or after)
    only_adds = before is not None and _lines(before) <= _lines(after)
    if before is None:
        old = outline_of(file, b"")
    elif parsed := _outline_before(language, before):
        old = parsed
    else:
        return Change(file, PLAIN_TEXT.outline(before), PLAIN_TEXT.outline(after), only_adds)
    try:
        return Change(file, old, language.outline(after), only_adds)
    except UNPARSABLE as error:
        problem = " ".join(str(error).replace("<unknown>, ", "").replace("<patch>, ", "").split())[:200]
        how = "not" if before is None else "no longer"
        raise Refused("syntax", f"{file} would {how} parse: {problem or 'it is nested too deeply'}.") from None


def outline_of(file: str, data: bytes) -> Outline:
    return _outline_before(language_of(file, data), data) or PLAIN_TEXT.outline(data)


def _lines(data: bytes) -> Counter[bytes]:
    """Count a file's lines without their comments. An `if` that became an `elif` is the same line."""
    lines = (re.sub(rb"(?:^|\s)(?:#|//\s).*", b"", line).strip() for line in data.split(b"\n"))
    return Counter(re.sub(rb"^(?:\}\s*)?(?:else\s+|el)(?=if\b)", b"", line) for line in lines if line)


@lru_cache(maxsize=16)  # the built-in fixer screens hundreds of edits to the same few files
def _outline_before(language: Language, data: bytes) -> Outline | None:
    try:
        return language.outline(data)
    except UNPARSABLE:
        return None
