"""The HTTP client under both SDKs: no redirects, no unbounded body, and no other provider's headers."""

import os
from collections.abc import Iterator
from functools import cache
from typing import Any

import httpx2

from loopd.fixers.llm.presets import Endpoint
from loopd.fixers.llm.values import Failure

MAX_REPLY_BYTES = 1_000_000
CONNECT_SECONDS = 10

_tls = cache(httpx2.create_ssl_context)  # loading the certificates takes longer than all the rest of a request


def client(seconds: float) -> httpx2.Client:
    timeout = httpx2.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS))
    return httpx2.Client(timeout=timeout, verify=_tls(), follow_redirects=False, event_hooks={"response": [_limit]})


def key(endpoint: Endpoint) -> str:
    """Never empty, or the SDK would look for a key of its own."""
    return endpoint.api_key or "none"


def headers(endpoint: Endpoint, omit: object) -> dict[str, Any]:
    """Overrides for those that the SDK takes from the environment and would send to any URL."""
    lines = os.environ.get(f"{endpoint.kind.upper()}_CUSTOM_HEADERS", "").split("\n")
    ambient = [line.partition(":")[0].strip() for line in lines if ":" in line]
    ours = {"authorization": f"Bearer {key(endpoint)}", "accept-encoding": "identity"}
    omitted = [] if endpoint.owns_sdk_headers else ["OpenAI-Organization", "OpenAI-Project", *ambient]
    names = [*omitted, *(name for name in ambient if name.lower() in ours), "Authorization", "Accept-Encoding"]
    return {name: ours.get(name.lower(), omit) for name in names}


class _Limited(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream) -> None:
        self.stream = stream

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for chunk in self.stream:
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                raise Failure("other", f"The reply is larger than the limit of {MAX_REPLY_BYTES:,} bytes")
            yield chunk

    def close(self) -> None:
        self.stream.close()


def _limit(response: httpx2.Response) -> None:
    # A small compressed body can unpack to any size.
    if response.headers.get("content-encoding", "identity").lower() != "identity":
        raise Failure("other", "The reply is compressed, although the request forbade that")
    assert isinstance(response.stream, httpx2.SyncByteStream)
    response.stream = _Limited(response.stream)
