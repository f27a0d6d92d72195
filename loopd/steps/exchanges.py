"""Decide which HTTP calls a failure is shown with, and take the secrets out of them.

There are two sources. pytest sees its Python clients' calls to any host, on any target, and knows which test made
them. The proxy sees every client of any runner, but only on a local service, and knows only when a call was made.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from urllib.parse import unquote

from loopd import hidden
from loopd.probes.suite._loopd_suite.exchange import KEPT_EXCHANGES, body_text, exchange_fields
from loopd.redaction import Redactor, secrets_in_traffic
from loopd.results import Exchange, Result, Results
from loopd.traffic.calls import Call, HttpReply, HttpRequest

LONG_EXCHANGES = 3  # the last few keep their long replies
SEARCHED_CALLS = 100  # for each failure
SEARCHED_BYTES = 20_000


def attribute(calls: Sequence[Call], results: Results) -> tuple[Call, ...]:
    """Name the invariant of each call that was made while just one ran. The calls are in order of time."""
    times = [call.at for call in calls]
    windows: dict[tuple[float, float], list[Result]] = {}
    for result in results:
        if result.started:
            windows.setdefault((result.started, result.ended), []).append(result)
    running: list[list[Result]] = [[] for _ in calls]
    for (started, ended), together in windows.items():
        # Two are enough to show that a call has no single owner, and whether it may be a hidden one's.
        some = [*hidden.only(together), *hidden.visible(together)][:2]
        for index in range(bisect_left(times, started), bisect_right(times, ended)):
            running[index] += some
    any_hidden = bool(hidden.only(results))
    return tuple(
        replace(
            call,
            invariant=then[0].id if len(then) == 1 else "",
            hidden=bool(hidden.only(then)) if then else any_hidden,
        )
        for call, then in zip(calls, running, strict=True)
    )


def with_exchanges(result: Result, calls: Sequence[Call], source: Callable[[Result], str]) -> Result:
    """Give a failure its last few calls, unless pytest has recorded them all. `source` gives the test's text."""
    until = result.exchanges_until or result.ended
    during = hidden.visible_to(result, (call for call in calls if result.started <= call.at <= until))
    own = [call for call in during if call.invariant == result.id]
    elsewhere: list[Exchange] = []
    if result.exchanges:
        known, proxied = set(map(_request_line, result.exchanges)), (_request_line(_exchange(call)) for call in own)
        if result.exchange_count > len(result.exchanges) or known.issuperset(proxied):
            return result
        elsewhere = [each for each in result.exchanges if not each.url.startswith(own[0].origin)]
    chosen = own or _likeliest([call for call in during if not call.invariant], result, source)
    exchanges = (*elsewhere, *map(_exchange, chosen[-KEPT_EXCHANGES:]))
    return replace(result, exchanges=exchanges[-KEPT_EXCHANGES:])


def without_secrets(results: Results, calls: Sequence[Call], credentials: set[str], redactor: Redactor) -> Results:
    """Redact the failures, which may repeat a credential of their traffic. Those found are added to `credentials`."""
    failures = [result for result in results if result.verdict not in ("passed", "skipped")]
    for started, ended in {(result.started, result.ended) for result in failures}:
        for call in [call for call in calls if started <= call.at <= ended][-SEARCHED_CALLS:]:
            credentials |= secrets_in(call.request, call.reply)
    cleaned = {result.id: _redacted(result, credentials, redactor) for result in failures}
    return tuple(cleaned.get(result.id, result) for result in results)


def secrets_in(request: HttpRequest, reply: HttpReply | None) -> set[str]:
    reply = reply or HttpReply(0)
    bodies = [body[:SEARCHED_BYTES].decode(errors="replace") for body in (request.body, reply.body)]
    return secrets_in_traffic(request.headers + reply.headers, [request.path, *bodies])


def _redacted(result: Result, credentials: set[str], redactor: Redactor) -> Result:
    exchanged = [text for each in result.exchanges for text in (each.url, each.request_body, each.response_body)]
    everything = "\n".join([result.message, result.detail, result.log, *exchanged])
    shown = {each for each in credentials if each in everything} | secrets_in_traffic((), exchanged)
    redactor = redactor.also(shown)
    older = len(result.exchanges) - LONG_EXCHANGES
    exchanges = tuple(
        replace(
            each,
            url=redactor.body(each.url),
            request_body=redactor.body(each.request_body),
            response_body=redactor.body(body_text(each.response_body, is_kept_long=index >= older)),
        )
        for index, each in enumerate(result.exchanges)
    )
    if not shown:
        return replace(result, exchanges=exchanges)
    message, detail, log = map(redactor.text, (result.message, result.detail, result.log))
    return replace(result, message=message, detail=detail, log=log, exchanges=exchanges)


def _request_line(exchange: Exchange) -> tuple[str, str]:
    """Give the method and the path. Unlike the proxy, a client may keep a user name or a fragment in the URL."""
    return exchange.method, re.sub(r"^[^/]*//[^/?#]*/?|#.*", "", exchange.url)


def _likeliest(calls: Sequence[Call], result: Result, source: Callable[[Result], str]) -> list[Call]:
    """Choose among calls that any test may have made: those that share most words with this one and its failure."""
    if not calls:
        return []
    written, said = _words(f"{source(result)} {result.id}"), _words(result.message)

    def score(call: Call) -> tuple[bool, float]:
        route = {word for word in _words(call.request.path.partition("?")[0]) if word.isalpha()}
        asked = _words(f"{unquote(call.request.path)} {call.request.body[:1000].decode(errors='replace')}")
        answered = _words(
            f"{call.reply.status} {call.reply.body[:4000].decode(errors='replace')}" if call.reply else ""
        )
        shared = len(asked & written) - len(asked - written) / 2 + min(len(answered & said), 3) / 2
        return bool(route & written), shared

    nearest = sorted(calls, key=lambda call: len(_words(call.request.path) & written))[-SEARCHED_CALLS:]
    scored = sorted(((score(call), call) for call in nearest), key=lambda pair: pair[0])
    named = [call for (is_named, _), call in scored if is_named]
    *others, best = (named or [call for _, call in scored])[-KEPT_EXCHANGES:]
    # Those who read exchanges take the last for the one that failed.
    return [*sorted(others, key=lambda call: call.at), best]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))


def _exchange(call: Call) -> Exchange:
    request, reply = call.request, call.reply
    status, body, error = (reply.status, reply.body, "") if reply else (None, b"", "No reply came.")
    return Exchange(**exchange_fields(request.method, call.origin + request.path, status, request.body, body, error))
