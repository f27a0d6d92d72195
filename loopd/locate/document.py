"""A source file is indexed by search terms, so that `X-Total-Count`, `totalCount` and "total counts" all meet."""

import re
from collections import defaultdict
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import PurePosixPath

from loopd.languages import role_of
from loopd.languages.indentation import STRING, Layout, Unit
from loopd.languages.language import lines_of

# Where a silent fault can live: a decision, a sum or a number.
LOGIC = re.compile(
    r"\b(if|elif|while|not|and|or|min|max|[Tt]rue|[Ff]alse)\b|[=!<>]=| [-+*/%<>?&|^] |&&|\|\||[-+*/]=|\b\d"
)
ROUTE = re.compile(r"""(?:['"`](?:[A-Z]+ )?\^?/|\b(?:path|re_path|url)\(\s*r?['"]\^?)([^'"`\s]+)['"`]""")
TOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+(?:\.\d+)?|[^\W\d_a-zA-Z]+")
SUFFIX = re.compile(r"(?<=...)(?:ies|ied|ing|ed|es|(?<![su])s|e|y)$")
STEM_LETTERS = 6
NOISE = frozenset(
    re.findall(
        r"\w+",
        """a an and are as at be by can do does each every for from has have if in into is it its no not of on one or
        than that the their then there this to was when where which while will with you
        assert assertion async await class const def elif else export false function import let new none null py pytest
        return self test tests true undefined var www 0 1 2 200""",
    )
)


@lru_cache(maxsize=50_000)
def stem(token: str) -> str:
    """Give a word's stem, or "" if the word says nothing."""
    word = token.lower()
    if word[0].isdigit():
        word = word.rstrip("0").rstrip(".") if "." in word else word
        return "" if word in NOISE else word
    return "" if word in NOISE or len(word) < 2 else SUFFIX.sub("", word)[:STEM_LETTERS]


def stems(text: str) -> list[str]:
    return [word for word in map(stem, TOKEN.findall(text)) if word]


def terms(text: str) -> set[str]:
    """Give the words and numbers of a text, and each pair of neighbours."""
    words = stems(text)
    return {*words, *map(" ".join, pairwise(words))}


class Document(Layout):
    def __init__(self, file: str, text: str) -> None:
        super().__init__(lines_of(text), role_of(file))
        self.file = file
        self.size = len(text)

    @cached_property
    def postings(self) -> dict[str, list[int]]:
        """Give the lines that hold each term."""
        found = defaultdict(list)
        for line, row in self._unit_rows.items():
            if line in self.code or line in self.prose:
                for term in terms(row):
                    found[term].append(line)
        return dict(found)

    @cached_property
    def titles(self) -> dict[str, list[Unit]]:
        """Give the units whose function is named by each term."""
        found = defaultdict(list)
        for unit in self.units:
            for term in terms(unit.names[-1]) if unit.names else ():
                found[term].append(unit)
        return dict(found)

    @cached_property
    def path_terms(self) -> set[str]:
        return terms(" ".join(PurePosixPath(self.file).with_suffix("").parts[-2:]))

    @cached_property
    def logic(self) -> set[int]:
        rows = () if self.is_text else self.code.items()
        return {line for line, row in rows if LOGIC.search(STRING.sub("", row))}

    @cached_property
    def routes(self) -> list[tuple[int, list[str]]]:
        """Find strings that look like URL paths, as segments. A parameter is the empty string."""
        return [
            (line, [part if re.fullmatch(r"[\w.-]+", part) else "" for part in path.strip("/$?").split("/")])
            for line, row in (self.code.items() if self.is_code else ())
            if "/" in row
            for path in ROUTE.findall(row)
        ]
