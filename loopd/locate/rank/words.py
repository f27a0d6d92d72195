"""Text as search terms, so that `X-Total-Count`, `totalCount` and "total counts" all meet."""

import re
from functools import lru_cache
from itertools import pairwise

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
    """Empty for a word that says nothing."""
    word = token.lower()
    if word[0].isdigit():
        word = word.rstrip("0").rstrip(".") if "." in word else word
        return "" if word in NOISE else word
    return "" if word in NOISE or len(word) < 2 else SUFFIX.sub("", word)[:STEM_LETTERS]


def stems(text: str) -> list[str]:
    return [word for word in map(stem, TOKEN.findall(text)) if word]


def terms(text: str) -> set[str]:
    """Words, numbers, and each pair of neighbours."""
    words = stems(text)
    return {*words, *map(" ".join, pairwise(words))}
