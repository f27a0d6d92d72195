"""Find the places in the project that a traceback or a compiler names."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from loopd.results import Result
from loopd.text import printable

MAX_TEXT_CHARS = 20_000
MAX_FRAMES = 20
DECAY = 0.6  # each frame counts for this much of the one inside it
_FRAME = re.compile(
    r"""File\ \\?"(?P<python>[^"\n]{1,400}?)\\?",\ line\ (?P<at>\d{1,7})
    | (?:\bat\ (?:[^()\n]{0,200}\()? | ^\t(?:from\ )? | ^(?=\S+:\d+:in\ ))  # V8 and the JVM, Go, Ruby
      (?P<other>(?:\w+:)?[^()\n:]{1,400}\.\w+):(?P<line>\d{1,7})""",
    re.VERBOSE | re.MULTILINE,
)
# How Node, tsc, esbuild and Go name a bad file outside any traceback.
_COMPILE_ERROR = re.compile(
    r"""^[ \t]{0,8}(?P<file>[^\n:()]{1,400}\.\w+)[:(](?P<line>\d{1,7})(?:$|[:,]\d+\)?(?::|\ -\ ))
    | (?:\ imported\ from\ |^Require\ stack:\n-\ )(?P<importer>[^\n]{1,400})""",
    re.VERBOSE | re.MULTILINE,
)
_EXPORTER = re.compile(r"cannot import name .{1,300} \((.{1,400})\)$|requested module '[./]*(.{1,400}?)'", re.MULTILINE)
_LIBRARY = re.compile(r"site-packages|dist-packages|node_modules|/lib/python\d|^node:|/gems/|/pkg/mod/|/go/src/net/")


class NamedLine(NamedTuple):
    path: str  # as it was printed
    line: int  # 0 if none was given
    weight: float  # 1 for the innermost frame


def service_frames(failure: Result) -> Iterator[NamedLine]:
    """List the frames of tracebacks in the service's log, its last responses, and a test that calls it directly."""
    yield from _weighted([(frame.file, frame.line) for frame in reversed(failure.frames[1:])])
    if failure.unloaded:
        yield from start_errors(failure.detail)
    bodies = [each.response_body[:MAX_TEXT_CHARS] for each in failure.exchanges[-3:]]
    for text in [failure.log[-MAX_TEXT_CHARS:], *bodies]:
        # A traceback in a response is escaped as JSON or HTML.
        yield from _frames(re.sub(r"\\n|<br>", "\n", text).replace("&quot;", '"').replace("&nbsp;", " "))


def start_errors(log: str) -> Iterator[NamedLine]:
    """List the places that the log of a broken start names."""
    text = printable(log[:MAX_TEXT_CHARS] + "\n" + log[MAX_TEXT_CHARS:][-MAX_TEXT_CHARS:])
    text = re.sub(r"file://(\S+)", lambda url: unquote(url[1]), text)
    errors = [(found["file"] or found["importer"], int(found["line"] or 1)) for found in _COMPILE_ERROR.finditer(text)]
    # A compiler's later errors often follow from its first, and a traceback below it only shows who loaded the file.
    compiled = _weighted(errors)
    yield from compiled
    yield from (frame._replace(weight=frame.weight * (DECAY if compiled else 1)) for frame in _frames(text))
    exporters = _weighted([(python or script, 0) for python, script in _EXPORTER.findall(text)])
    yield from (each._replace(weight=each.weight * DECAY) for each in exporters)


def _frames(text: str) -> list[NamedLine]:
    found = list(_FRAME.finditer(text))
    # Python prints the innermost frame last, and the others print it first.
    python = [(each["python"], int(each["at"])) for each in reversed(found) if each["python"]]
    others = [(unquote(each["other"]), int(each["line"])) for each in found if each["other"]]
    return _weighted(python) + _weighted(others)


def _weighted(places: list[tuple[str, int]]) -> list[NamedLine]:
    own = [place for place in dict.fromkeys(places) if not _LIBRARY.search(place[0])]
    return [NamedLine(path, line, DECAY**depth) for depth, (path, line) in enumerate(own[:MAX_FRAMES])]
