"""Shorten bodies, logs and diffs to the parts that bear on a failure. Redact the text first."""

import re
from collections.abc import Sequence

from loopd.locate.bundle import Excerpt
from loopd.reports.quoting import CUT, clip
from loopd.text import count

AROUND_CHARS = 70
MAX_WORDS = 40
_TESTED = re.compile(r"""["'`]([^"'`\s]{2,60})["'`]|\.([A-Za-z_]\w+)\b(?!\()|\b(\d{2,}(?:\.\d+)?)""")
_LIBRARY = r"(?:node_modules/|node:|site-packages/|dist-packages/|/lib/python3[.\d]*/)"
_NODE_FRAME = rf"at [^\n]{{0,300}}?{_LIBRARY}[^\n]*+"
_PYTHON_FRAME = rf'File "[^"\n]{{0,300}}?{_LIBRARY}[^\n]*+(?>(?:\n {{4}}[^\n]*+){{0,2}})'
_LIBRARY_FRAMES = re.compile(rf"(?>(?:^[ \t]+(?:{_NODE_FRAME}|{_PYTHON_FRAME})(?:\n|\Z))+)", re.MULTILINE)
_BOUND_METHOD = re.compile(r"(?m)^ \+ {4,}where (?:json = |[^\n]*?(?:<bound method |functools\.partial\())[^\n]*+\n")
_CARETS = re.compile(r"(?m)^ {4,}+~*+\^[~^]*+\n")
_FILE_DIFF = re.compile(r"^(?=--- .*\n\+\+\+ .*\n@@ )", re.MULTILINE)
_NAMED_IN_A_DIFF = re.compile(r"^(?:--- a|\+\+\+ b)/(.*)", re.MULTILINE)
_HUNK = re.compile(r"^(?=@@ -)", re.MULTILINE)


def tested_words(*texts: str) -> list[str]:
    """Find the keys, attributes and values that an assertion and its test name, the nearest first."""
    words = (word for text in texts for match in _TESTED.findall(text[:4000]) for word in match if word)
    return list(dict.fromkeys(words))[:MAX_WORDS]


def around(body: str, words: Sequence[str], chars: int) -> str:
    """Cut a long body down to its start and the places that hold these words. Each gets a turn before any gets two."""
    if len(body) > chars and body.lstrip().startswith(("{", "[")):
        body = re.sub(r"\n\s*", "", body)  # JSON holds no line break but those of its layout
    if len(body) <= chars:
        return body
    found = [list(re.finditer(rf"(?<!\w){re.escape(word)}(?!\w)", body)) for word in words]
    hits = sorted(
        (
            (turn, order, hit)
            for order, some in enumerate(found)
            for turn, hit in enumerate(some[: chars // AROUND_CHARS])
        ),
        key=lambda each: each[:2],
    )
    if not hits:
        return clip(body, chars)
    kept = [(0, AROUND_CHARS)]
    for _, _, hit in hits:
        wider = _joined([*kept, (max(hit.start() - AROUND_CHARS, 0), min(hit.end() + AROUND_CHARS, len(body)))])
        if sum(end - start + len(CUT) for start, end in wider) <= chars:
            kept = wider
    return CUT.join(body[start:end] for start, end in kept) + (CUT if kept[-1][1] < len(body) else "")


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + len(CUT):
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def without_library_frames(text: str) -> str:
    """Keep only the innermost of each run of stack frames that lie outside the project."""

    def innermost(run: re.Match[str]) -> str:
        frames = re.split(r'(?m)^(?=[ \t]+(?:at |File "))', run[0])[1:]
        note = f"    [{len(frames) - 1} more frames in libraries]\n"
        if len(frames) < 3:
            return run[0]
        return frames[0] + note if frames[0].lstrip().startswith("at ") else note + frames[-1]

    return _LIBRARY_FRAMES.sub(innermost, text)


def without_carets(text: str) -> str:
    """Drop the lines with which Python underlines the code in a traceback."""
    return _CARETS.sub("", text)


def without_bound_methods(message: str) -> str:
    """Drop the inner lines in which pytest explains the client's own methods."""
    return _BOUND_METHOD.sub("", message)


def files_not_in(diff: str, files: Sequence[str]) -> list[str]:
    """Give a line that names the files which are missing from this part of a diff, if there are any."""
    shown = {name.rstrip("\t") for name in _NAMED_IN_A_DIFF.findall(diff)}
    missing = [file for file in files if file not in shown]
    return [f"The change to {count(len(missing), 'file')}: {', '.join(missing)}"] if missing else []


def nearest_hunks(diff: str, code: Sequence[Excerpt], chars: int) -> tuple[str, int]:
    """Cut a long diff down to the hunks that are nearest to the likeliest code. Count those that are left out."""
    if len(diff) <= chars:
        return diff, 0
    hunks = [(head, hunk) for part in _FILE_DIFF.split(diff) for head, *rest in [_HUNK.split(part)] for hunk in rest]

    def distance(index: int) -> tuple[bool, int]:
        head, hunk = hunks[index]
        first = int(match[1]) if (match := re.match(r"@@ -\S+ \+(\d+)", hunk)) else 0
        last = first + hunk.count("\n")
        in_file = [(rank, each) for rank, each in enumerate(code) if f"+++ b/{each.file}" in head]
        touched = [rank for rank, each in in_file if each.start_line <= last and first <= each.end_line]
        return not touched, next(iter(touched or [rank for rank, _ in in_file]), len(code))

    kept: dict[str, list[int]] = {}
    left = chars
    for index in sorted(range(len(hunks)), key=distance):
        head, hunk = hunks[index]
        size = len(hunk) + (0 if head in kept else len(head))
        if size <= left or not kept:
            kept.setdefault(head, []).append(index)
            left -= size
    text = "".join(head + "".join(hunks[index][1] for index in sorted(some)) for head, some in kept.items())
    return clip(text or diff, chars, 1), len(hunks) - sum(map(len, kept.values()))
