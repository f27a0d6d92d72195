"""Both SDKs send through this, with a deadline, no redirects, a bounded body, and no other provider's headers."""

import json
import os
import queue
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import httpx2

from loopd.fixers.llm.failures import RequestFailed, classify
from loopd.fixers.llm.messages import Completion
from loopd.fixers.llm.presets import Endpoint, merged
from loopd.system.network import BadNetworkSetting, client_options, proxy_for

MAX_REPLY_BYTES = 1_000_000
CONNECT_SECONDS = 10

_tls = cache(httpx2.create_ssl_context)  # loading the certificates takes longer than all the rest of a request

Send = Callable[[httpx2.Client], httpx2.Response]
Parse = Callable[[object], Completion]  # is given the parsed body, and raises ValueError if it is no completion


def request(endpoint: Endpoint, seconds: float, send: Send, read: Parse) -> Completion:
    """Make one request within a wall-clock deadline, or raise RequestFailed.

    A socket's time-out restarts with each byte, so a thread does the reading while we wait.
    """
    outcomes: queue.SimpleQueue[Completion | RequestFailed] = queue.SimpleQueue()

    def exchange() -> None:
        try:
            outcomes.put(_outcome(endpoint, send(client), read))
        except Exception as error:
            outcomes.put(_failure(endpoint, error))

    # Closing the client also ends a thread that we have stopped waiting for.
    with _client(endpoint.base_url, seconds + 1) as client:
        threading.Thread(target=exchange, name=f"ask {endpoint.name}", daemon=True).start()
        try:
            outcome = outcomes.get(timeout=seconds)
        except queue.Empty:
            remedy = f"For a slow model, raise timeout in [providers.{endpoint.name}]."
            outcome = RequestFailed("other", f"Timed out: no whole reply in {seconds:.1f} s", remedy)
    if isinstance(outcome, RequestFailed):
        raise outcome
    return outcome


def key(endpoint: Endpoint) -> str:
    """Give a key that is never empty, or the SDK would look for a key of its own."""
    return endpoint.api_key or "none"


def headers(endpoint: Endpoint, omit: object) -> dict[str, Any]:
    """Override the headers that the SDK takes from the environment and would send to any URL."""
    lines = os.environ.get(f"{endpoint.kind.upper()}_CUSTOM_HEADERS", "").split("\n")
    ambient = [line.partition(":")[0].strip() for line in lines if ":" in line]
    ours = {"authorization": f"Bearer {key(endpoint)}", "accept-encoding": "identity"}
    omitted = [] if endpoint.owns_sdk_headers else ["OpenAI-Organization", "OpenAI-Project", *ambient]
    is_gateway = endpoint.kind == "anthropic" and urlsplit(endpoint.base_url).hostname != "api.anthropic.com"
    if is_gateway and not (endpoint.owns_sdk_headers and "x-api-key" in map(str.lower, ambient)):
        ours["x-api-key"] = key(endpoint)  # some read no other header
    names = [*omitted, *(name for name in ambient if name.lower() in ours), *map(str.title, ours)]
    return {name: ours.get(name.lower(), omit) for name in names}


def extra_body(endpoint: Endpoint, request: Mapping[str, object]) -> dict[str, object]:
    """Give the endpoint's own fields. The SDK would put each in the place of ours, so a table takes ours in."""
    return merged({key: value for key, value in request.items() if key in endpoint.extra_body}, endpoint.extra_body)


def _client(url: str, seconds: float) -> httpx2.Client:
    timeout = httpx2.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS))
    try:
        options = client_options(url, _tls)
        return httpx2.Client(**options, timeout=timeout, follow_redirects=False, event_hooks={"response": [_limit]})
    except BadNetworkSetting as error:
        raise RequestFailed("final", str(error)) from None
    except (httpx2.InvalidURL, ValueError, OSError) as error:  # its text may quote the proxy's password
        problem = f"The proxy cannot be used ({type(error).__name__})"
        raise RequestFailed("final", problem, "Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY.") from None


def _outcome(endpoint: Endpoint, response: httpx2.Response, read: Parse) -> Completion | RequestFailed:
    if response.status_code < 300:
        with suppress(ValueError, RecursionError):
            return read(json.loads(response.text))
    return classify(endpoint, response.status_code, response.text, dict(response.headers))


def _failure(endpoint: Endpoint, error: BaseException) -> RequestFailed:
    # The SDKs wrap what the HTTP client raises.
    for each in (error, error.__cause__):
        if isinstance(each, RequestFailed):
            return each
        if isinstance(each, httpx2.TransportError):
            remedy = f"Check the network, that the server is up, and base_url in [providers.{endpoint.name}]."
            if proxy_for(endpoint.base_url):
                remedy += " It was sent through the proxy that the environment names; NO_PROXY can spare it."
            return RequestFailed("transient", f"The connection failed ({type(each).__name__}: {each})", remedy)
    return RequestFailed("other", f"The request failed ({type(error).__name__}: {error})")


class _LimitedStream(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream) -> None:
        self.stream = stream

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for chunk in self.stream:
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                raise RequestFailed("other", f"The reply is larger than the limit of {MAX_REPLY_BYTES:,} bytes")
            yield chunk

    def close(self) -> None:
        self.stream.close()


def _limit(response: httpx2.Response) -> None:
    # A small compressed body can unpack to any size.
    if response.headers.get("content-encoding", "identity").lower() != "identity":
        raise RequestFailed("other", "The reply is compressed, although the request forbade that")
    assert isinstance(response.stream, httpx2.SyncByteStream)
    response.stream = _LimitedStream(response.stream)
