"""Tie the recorded calls of a pass to its invariants, and tell when the proxy may have changed what they saw."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import unquote

from loopd.probes.suite._loopd_suite.recorder import KEPT_EXCHANGES, MAX_URL_CHARACTERS, body_text
from loopd.probes.suite._loopd_suite.wire import shorten
from loopd.redaction import Redactor, secrets_in_traffic
from loopd.results import Exchange, Result, Results
from loopd.traffic.calls import Call, HttpReply, header
from loopd.traffic.proxy import Proxy, Turn

LONG_EXCHANGES = 3  # the last few keep their long replies
SEARCHED_CALLS = 100  # for each failure
SEARCHED_BYTES = 20_000
_COMPRESSED = re.compile(rb"\n[Cc]ontent-[Ee]ncoding:")
_CLIENTS_THAT_PYTEST_RECORDS = ("python-requests/", "python-httpx", "Python-urllib/")


@dataclass
class Recording:
    """A recording is the traffic of one run of the suite against one service. It is parsed when first asked for."""

    proxy: Proxy
    results: Results

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        return tie(self._parse(self.proxy.turns), self.results)

    def shows_the_services_port(self) -> bool:
        """Tell whether the suite was shown an address of the service that is not the one in TARGET_URL."""
        port = self.proxy.service_port
        # The port comes first, so that the search is for a fixed string.
        address = re.compile(rf"{port}(?!\d)(?:(?<=[\w\]]:{port})|(?<=%3[Aa]{port}))".encode())
        turns = self.proxy.turns
        compressed = self._parse([turn for turn in turns if _COMPRESSED.search(turn.received)])
        is_in_the_clear = any(address.search(turn.received) for turn in turns)
        return is_in_the_clear or any(address.search(call.reply.body) for call in compressed if call.reply)

    def may_have_been_turned_away(self) -> bool:
        """Tell whether a reply looks like that of a service which checks Host or Origin against its own port."""
        here = f":{self.proxy.port}"
        for call in self.calls:
            status, headers = call.reply.status if call.reply else 0, call.request.headers
            has_origin = here in header(headers, "origin") or here in header(headers, "referer")
            blames_host = call.reply and re.search(rb"(?i)\bhost\b", call.reply.body[:1000])
            if status == 421 or (status in (400, 403) and (has_origin or blames_host)):
                return True
        return False

    def _parse(self, turns: Sequence[Turn]) -> list[Call]:
        if not turns:
            return []
        from loopd.traffic.parsing import parse  # noqa: PLC0415

        return list(parse(turns, self.proxy.origin))


def tie(calls: Sequence[Call], results: Results) -> tuple[Call, ...]:
    """Name the invariant of each call that was made while just one ran. The calls are in order of time."""
    times = [call.at for call in calls]
    windows: dict[tuple[float, float], list[Result]] = {}
    for result in results:
        if result.started:
            windows.setdefault((result.started, result.ended), []).append(result)
    running: list[list[Result]] = [[] for _ in calls]
    for (started, ended), together in windows.items():
        some = sorted(together, key=lambda result: not result.hidden)[:2]
        for index in range(bisect_left(times, started), bisect_right(times, ended)):
            running[index] += some
    any_hidden = any(result.hidden for result in results)
    return tuple(
        replace(
            call,
            invariant=then[0].id if len(then) == 1 else "",
            hidden=any(result.hidden for result in then) if then else any_hidden,
        )
        for call, then in zip(calls, running, strict=True)
    )


def with_exchanges(result: Result, calls: Sequence[Call], source: Callable[[Result], str]) -> Result:
    """Give a failure its last few calls, unless pytest has recorded them all. `source` gives the test's text."""
    during = [
        call for call in calls if result.started <= call.at <= result.ended and (result.hidden or not call.hidden)
    ]
    own = [call for call in during if call.invariant == result.id]
    elsewhere: list[Exchange] = []
    if result.exchanges:
        known = {(each.method, each.url) for each in result.exchanges}
        if result.exchange_count > len(result.exchanges) or all(_is_known(call, known) for call in own):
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
            request, reply = call.request, call.reply or HttpReply(0)
            bodies = [body[:SEARCHED_BYTES].decode(errors="replace") for body in (request.body, reply.body)]
            credentials |= secrets_in_traffic(request.headers + reply.headers, [request.path, *bodies])
    cleaned = {result.id: _redacted(result, credentials, redactor) for result in failures}
    return tuple(cleaned.get(result.id, result) for result in results)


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


def _is_known(call: Call, known: set[tuple[str, str]]) -> bool:
    is_recorded = header(call.request.headers, "user-agent").startswith(_CLIENTS_THAT_PYTEST_RECORDS)
    return is_recorded or (call.request.method, call.origin + call.request.path) in known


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
    return Exchange(
        request.method,
        shorten(call.origin + request.path, MAX_URL_CHARACTERS),
        reply.status if reply else None,
        body_text(request.body),
        body_text(reply.body, is_kept_long=reply.status < 400) if reply else "",
        "" if reply else "No reply came.",
    )
