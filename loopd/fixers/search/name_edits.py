"""Edits that put one name or string in the place of another."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from functools import cache, lru_cache
from itertools import permutations

from loopd.fixers.search.candidates import Candidate, replacing
from loopd.fixers.search.observed import ObservedValues
from loopd.fixers.search.safety import names_a_place
from loopd.languages.sites import Site, words_in

# The first seven are mixed up most often.
FAMILIES = """min max, floor ceil round trunc, any all, some every, upper lower, toUpperCase toLowerCase, keys values,
startswith endswith, startsWith endsWith, strip lstrip rstrip, trim trimStart trimEnd, split rsplit, find rfind,
partition rpartition, index rindex, indexOf lastIndexOf, find findLast findIndex, push unshift, pop shift,
append extend, ljust rjust, padStart padEnd, slice splice, int float, parseInt parseFloat, sorted reversed,
union intersection difference, encode decode, replace replaceAll, sum len, match search fullmatch,
days hours minutes seconds milliseconds"""
SIBLINGS = [family.split() for family in FAMILIES.split(",")]
UNITS = (("b", "kb", "mb", "gb"), ("B", "KB", "MB", "GB"), ("ms", "s", "m", "h", "d"))
MOST_ALTERNATIVES = 6
MAX_VOCABULARY = 600
MAX_STRING_CHARS = 60
KIND_PRIORS = {"variable": 0.3, "attribute": 0.25, "function": 0.1, "parameter": 0.05, "string": 0.25}


class NameEdits:
    """Suggests other names and strings for a site, from its file and from the failure."""

    def __init__(
        self, text: str, is_config: bool, sites: list[Site], observed: ObservedValues, allow: Callable[[str], bool]
    ) -> None:
        self.text = text
        self.is_config = is_config
        self.observed = observed
        self.allow = cache(allow)
        self.uses: dict[str, dict[str, list[Site]]] = defaultdict(lambda: defaultdict(list))  # by kind, then by name
        for site in sites:
            if site.kind in (*KIND_PRIORS, "binding"):
                self.uses[site.kind][site.span.of(text)].append(site)

    def edits(self, site: Site) -> Iterator[Candidate]:
        if site.kind not in KIND_PRIORS or len(old := site.span.of(self.text)) > MAX_STRING_CHARS:
            return
        if site.kind in ("attribute", "function", "parameter"):
            for family in (family for family in SIBLINGS if old in family):
                yield from (
                    replacing(self.text, site.span, new, (1.6 if family in SIBLINGS[:7] else 0.7) / len(family))
                    for new in family
                    if new != old
                )
        if site.kind == "string":
            yield from (
                replacing(self.text, site.span, new, 1.5) for new in self._repairs(old) if self._fits(site, new)
            )
        scores = {
            new: self._score(site, old, new) for new in self._alternatives(site) if new != old and self._fits(site, new)
        }
        best = sorted(scores, key=lambda new: -scores[new])[:MOST_ALTERNATIVES]
        # Alternatives share the site's prior. The constant keeps a poor lone one from taking it all.
        total = 6 + sum(scores[new] for new in best)
        prior = KIND_PRIORS[site.kind]
        yield from (replacing(self.text, site.span, new, 2 * prior * scores[new] / total) for new in best)

    def new_members(self, site: Site) -> list[tuple[str, float]]:
        """Suggest members that a collection of strings or numbers may lack."""
        members = [part.of(self.text) for part in site.parts]
        if not members:
            return []
        if all(member.isdigit() for member in members):
            numbers = [str(number) for number in (*self.observed.asserted, *self.observed.numbers)]
            offers = {n: 1.0 for n in numbers if n.isdigit() and len(n) in map(len, members)}
        elif (quote := members[-1][0]) in "\"'" or (self.is_config and not (quote := "")):
            inner = [member.strip("\"'") for member in members]
            offers = {
                quote + new + quote: self._clue_bonus(new) * (1 + max(_likeness(new, old) for old in inner)) ** 2
                for new in self._strings()
                if re.fullmatch(r"[\w-]+", new)
            }
        else:
            return []
        best = sorted((new for new in offers if new not in members), key=lambda new: -offers[new])[:MOST_ALTERNATIVES]
        return [(new, 0.5 / (1 + rank)) for rank, new in enumerate(best)]

    def overwrites(self, operator: Site) -> bool:
        """Tell whether the name before this `=` has a value already, which it might have been meant to add to."""
        target = re.search(r"[\w$]+(?=\s*$)", self.text[max(0, operator.span.start - 80) : operator.span.start])
        bindings = self.uses["binding"].get(target[0], []) if target else []
        earlier = [
            b for b in bindings if b.scope == operator.scope and self.text[b.span.end : operator.span.start].strip()
        ]
        return operator.local and any(binding.span < operator.span for binding in earlier)

    def _strings(self) -> list[str]:
        strings = [*self.observed.asserted_strings, *self.observed.strings, *self.uses["string"]]
        return list(dict.fromkeys(strings))[:MAX_VOCABULARY]

    def _alternatives(self, site: Site) -> list[str]:
        if site.kind == "string":
            return self._strings()
        if site.kind == "variable":
            return [
                name
                for name, bindings in self.uses["binding"].items()
                if any(not b.local or (b.scope.holds(site.span) and b.span < site.span) for b in bindings)
            ]
        known = list(self.uses[site.kind])
        if site.kind == "attribute":
            known += [word for word in self.observed.strings + self.observed.asserted_strings if word.isidentifier()]
        return known

    def _fits(self, site: Site, new: str) -> bool:
        if site.kind != "string":
            return self.allow(new)
        # A config string with a space in it may be a command.
        if self.is_config and not re.fullmatch(r"[\w-]+", site.span.of(self.text) + new):
            return False
        return len(new) <= MAX_STRING_CHARS and not names_a_place(new) and not re.search(r"""["'`]""", new)

    def _score(self, site: Site, old: str, new: str) -> float:
        """Prefer a name that is like the old one, is used nearby, or shows in the failure."""
        score = 0.3 + 6 * _likeness(old, new) ** 2
        if site.kind == "variable":
            is_local = any(binding.local and binding.scope.holds(site.span) for binding in self.uses["binding"][new])
            return score * (4 if is_local else 0.5)
        is_nearby = any(site.scope.holds(other.span) for other in self.uses[site.kind].get(new, ()))
        return score * (2 if is_nearby else 1) * self._clue_bonus(new)

    def _clue_bonus(self, new: str) -> float:
        return 4 if new in self.observed.asserted_strings else 2 if new in self.observed.strings else 1

    def _repairs(self, old: str) -> Iterator[str]:
        """Suggest the string with the next unit, spelt as in the assertion, or so that one value there is another."""
        if size := re.fullmatch(r"(\d+ ?)(\w+)", old):
            for units in (units for units in UNITS if size[2] in units):
                yield from (size[1] + unit for unit in units if abs(units.index(unit) - units.index(size[2])) == 1)
        if old not in self.observed.strings and len(old) > 3:  # a slip of the pen
            yield from (new for new in self.observed.asserted_strings if new != old and _likeness(old, new) > 0.85)
        for got, wanted in permutations(self.observed.asserted_strings[:4], 2):
            head, found, tail = got.partition(old) if old else ("", "", "")
            if found and wanted.startswith(head) and wanted[len(head) :].endswith(tail):
                yield wanted[len(head) : len(wanted) - len(tail)]


@lru_cache(maxsize=50_000)
def _likeness(one: str, other: str) -> float:
    words, others = set(words_in(one)), set(words_in(other))
    shared = 2 * len(words & others) / (len(words) + len(others) or 1)
    # difflib is slow, and most pairs share too few letters to be worth it.
    letters, other_letters = set(one.lower()), set(other.lower())
    if 2 * len(letters & other_letters) < len(letters | other_letters):
        return max(shared, 0.2)
    return max(shared, SequenceMatcher(None, one.lower(), other.lower()).ratio())
