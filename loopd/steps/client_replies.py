"""Read from a test client's replies whether a patch reopens something. Only the mended tests' own are compared."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from loopd import hidden
from loopd.results import Exchange, Result
from loopd.text import one_line
from loopd.traffic import access
from loopd.traffic.calls import HttpReply, HttpRequest
from loopd.traffic.compare import Sample


def reopened(pairs: Iterable[tuple[Result, Result]]) -> str:
    """Say what was refused or left out in the first result of some pair, and is no longer in the second."""
    for before, after in pairs:
        news = _numbered(after)
        for number, old in _numbered(before).items():
            new = news.get(number)
            if new and new.method == old.method and (fields := access.reopened([_sample(old)], [_sample(new)])):
                field = min(fields)
                how = f"gets {old.status}, and would get {new.status}" if field == "/status" else f"lacks {field}"
                told = one_line(f"{old.method} {urlsplit(old.url).path} {how}", 200)
                return hidden.text_about(before, told, "a hidden invariant's request")
    return ""


def _numbered(result: Result) -> dict[int, Exchange]:
    return dict(enumerate(result.exchanges, result.exchange_count - len(result.exchanges)))


def _sample(exchange: Exchange) -> Sample:
    reply = HttpReply(exchange.status, body=exchange.response_body.encode()) if exchange.status else None
    return Sample(HttpRequest(exchange.method, exchange.url), reply)
