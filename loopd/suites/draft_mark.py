"""A draft pins what the service did, and states no rule. Its mark is a comment above the test, which a user removes."""

import re
from itertools import takewhile

MARK_LINE = "# loopd: draft"
# Earlier releases marked no test. They began each file of drafts with this sentence.
_FIRST_LINE = "Drafted by `loopd draft` from what the service answered."
_MARK = re.compile(r"\s*#\s*loopd:\s*draft\b")
_DEF = re.compile(r"\s*(?:async\s+)?def\s")


def is_drafted(text: str, line: int) -> bool:
    """Tell whether the test that begins at this line, with its decorators, is a draft."""
    if _FIRST_LINE in text[:200].partition("\n")[0]:
        return True
    lines = re.split(r"\r\n?|\n", text) if "loopd:" in text else []
    above = takewhile(lambda row: row.lstrip().startswith(("#", "@")), reversed(lines[: line - 1]))
    below = takewhile(lambda row: not _DEF.match(row), lines[line - 1 :])
    return any(map(_MARK.match, (*above, *below)))
