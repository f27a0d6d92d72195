"""Patterns for what test runners print about a failure."""

import re
from pathlib import Path
from urllib.parse import unquote

PLACE = re.compile(r'File "([^"]+)", line (\d+)|([^\s():"\']+\.\w+):(\d+)')
TIMED_OUT = re.compile(
    r"\btest timed out (?:in|after) \d|\btimeout of \d+ms exceeded(?:\.| while)|Exceeded timeout of \d", re.I
)
RUNNERS_OWN_FRAME = re.compile(
    r"^(?:.*(?:[( ]node:[\w/]+:\d+|\(<anonymous>\)|node_modules/\S+:\d+)"
    r"|\s*at (?:java\.base/|org\.junit\.|org\.apache\.maven\.)).*\n?",
    re.MULTILINE,
)
_COLOUR = re.compile(r"\x1b?\[[0-9;]+m")


def tidy(text: str, root: Path) -> str:
    """Take out colours, and the paths that differ between copies of the tree."""
    text = re.sub(r"file://(/[^\s)'\"]+)", lambda url: unquote(url[1]), _COLOUR.sub("", text))
    return text.replace(f"{root}/", "")
