"""Reword a commit message to meet commitlint's conventional rules."""

import re
import textwrap

MAX_LINE = 100
_TYPED = re.compile(r"(?i)(build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test)(\([^()]{1,40}\))?!?: +(.*)")


def conventional(message: str) -> str:
    """Give the message with a conventional subject, and with no line that is too long."""
    subject, *lines = message.rstrip("\n").split("\n")
    return "\n".join([_header(subject), *map(_folded, lines)]) + "\n"


def _header(subject: str) -> str:
    kind = "fix"
    if reverted := re.fullmatch(r'Revert "(.*)"', subject):
        kind, subject = "revert", reverted[1]
    elif typed := _TYPED.fullmatch(subject):
        kind, subject = typed[1].lower() + (typed[2] or ""), typed[3]
    if re.match(r"\S*#\d|https?:", subject):  # to a code host, "fix: #12" closes the issue
        subject = f"see {subject}"
    if subject[:1].isupper():
        subject = re.sub(r"\w+", lambda word: word[0].lower(), subject, count=1)
    header = f"{kind}: {subject.rstrip('. ') or 'patch'}"
    return _utf16(header)[: 2 * MAX_LINE].decode("utf-16-le", errors="ignore").rstrip(". ")


def _folded(line: str) -> str:
    """Wrap a long line. A quote stays a quote, and git reads an indented line as the rest of a trailer."""
    length = len(_utf16(line)) // 2
    if length <= MAX_LINE:
        return line
    width = MAX_LINE if length == len(line) else MAX_LINE // 2
    return textwrap.fill(line, width, subsequent_indent="> " if line.startswith("> ") else " ", break_on_hyphens=False)


def _utf16(text: str) -> bytes:
    """Encode text as commitlint measures it, where an emoji counts twice."""
    return text.encode("utf-16-le", errors="replace")
