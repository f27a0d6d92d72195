"""Edits that change operators, conditions, and the order or number of things."""

from collections.abc import Iterator
from itertools import combinations

from loopd.fixers.search.candidates import Candidate, quoted, replacing
from loopd.languages.language import Language
from loopd.languages.sites import Site, Span

OPPOSITES = (("true", "false"), ("yes", "no"), ("on", "off"), ("break", "continue"))
KEYWORDS = {one: other for pair in OPPOSITES for one, other in (pair, pair[::-1])}


def logic_edits(text: str, language: Language, site: Site) -> Iterator[Candidate]:
    old = site.span.of(text)
    match site.kind:
        case "operator":
            for new, prior in zip(language.operators.get(old, ()), (1, 0.4, 0.25, 0.15), strict=False):
                yield replacing(text, site.span, new, prior)
        case "keyword":
            new = KEYWORDS[old.lower()]
            yield replacing(text, site.span, new.upper() if old.isupper() else new.title() if old.istitle() else new, 1)
        case "condition":
            new = language.negation + old
            yield Candidate(((site.span, new),), f"Negate {quoted(old)}", 0.5)
        case "negation":
            kept = site.parts[0].of(text)
            yield Candidate(((site.span, kept),), f"Stop negating {quoted(kept)}", 0.9)
        case "wrapper":
            # Dropping code can pass by luck, so it waits for the edits that keep it.
            yield from (replacing(text, site.span, part.of(text), 0.06) for part in site.parts)
        case "bound":
            yield from (replacing(text, site.span, f"{old} {sign} 1", 0.2) for sign in "+-")
        case "swappable":
            for (i, one), (j, other) in combinations(enumerate(site.parts[:5]), 2):
                a, b = one.of(text), other.of(text)
                prior = (0.6 if j == i + 1 else 0.1) * (1 if _shape(a) == _shape(b) else 0.3)
                yield Candidate(((one, b), (other, a)), f"Swap {quoted(a)} and {quoted(b)}", prior)


def member_edits(text: str, site: Site, offers: list[tuple[str, float]]) -> Iterator[Candidate]:
    """Drop each member of a collection, or add one of the offers."""
    members = site.parts
    for n, member in enumerate(members if len(members) > 1 else ()):
        last = n == len(members) - 1
        span = Span(members[n - 1].end, member.end) if last else Span(member.start, members[n + 1].start)
        changes = [(span, "")]
        if site.kind == "tuple" and len(members) == 2 and "," not in text[members[1].end : site.span.end]:
            changes = [(Span(members[0].start, members[1].end), members[1 - n].of(text) + ",")]
        yield Candidate(tuple(changes), f"Remove the member {quoted(member.of(text))}", 0.6 / len(members))
    if members:
        end = members[-1].end
        comma = text[members[-2].end : members[-1].start] if len(members) > 1 else ", "
        if text[site.span.start] not in "[({" and len(members) == 1 and site.kind == "collection":
            comma = "\n" + text[text.rfind("\n", 0, end) + 1 : members[0].start]  # a YAML list
        for new, prior in offers:
            yield Candidate(((Span(end, end), comma + new),), f"Add the member {quoted(new)}", prior)


def _shape(code: str) -> str:
    return "string" if code[0] in "\"'`" else "number" if code.lstrip("-")[:1].isdigit() else "other"
