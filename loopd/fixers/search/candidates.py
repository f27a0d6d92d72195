"""A candidate is a small edit that search may try."""

from dataclasses import dataclass

from loopd.languages.sites import Span

MAX_QUOTED_CHARS = 28

Replacement = tuple[Span, str]


@dataclass(frozen=True)
class Candidate:
    changes: tuple[Replacement, ...]
    action: str  # an order, such as: Change `<` to `<=`
    prior: float  # how likely this is the mend, if the fault is on its line; only ratios matter

    def apply(self, text: str) -> str:
        for span, new in sorted(self.changes, reverse=True):
            text = text[: span.start] + new + text[span.end :]
        return text


def replacing(text: str, span: Span, new: str, prior: float) -> Candidate:
    was, now = quoted(span.of(text)), quoted(new)
    return Candidate(((span, new),), f"Change {was}" if was == now else f"Change {was} to {now}", prior)


def quoted(code: str) -> str:
    """Quote short code. Long code is not cut but left out, since half a secret would get past redaction."""
    code = " ".join(code.split())
    return f"`{code}`" if len(code) <= MAX_QUOTED_CHARS and "`" not in code else "an expression"
