"""Stop reading a reply at a fixed size, since one that never ends would fill the memory."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

MAX_REPLY_BYTES = 50_000_000
CHUNK_BYTES = 1 << 16


class EndlessReply(Exception):
    pass


def check_size(size: int, url: object) -> None:
    if size > MAX_REPLY_BYTES:
        raise EndlessReply(
            f"The reply from {url} had not ended after {MAX_REPLY_BYTES // 1_000_000} MB, so loopd stopped reading. "
            "If the route is meant to stream, read it piece by piece, as with stream=True in requests."
        )


def _may_be_endless(response: Any) -> bool:
    return "Content-Length" not in response.headers


def _join(chunks: Iterable[bytes], url: object) -> bytes:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        check_size(len(body), url)
    return bytes(body)


def limit_requests(response_class: Any) -> None:
    """Limit a read of the whole body. What a test reads piece by piece is not kept, and needs no limit."""
    content = response_class.content.fget

    def limited(response: Any) -> Any:
        is_unread = response._content is False and not response._content_consumed
        if is_unread and response.status_code and response.raw is not None and _may_be_endless(response):
            try:
                response._content = _join(response.iter_content(CHUNK_BYTES), response.url)
            except EndlessReply:
                response.close()
                raise
        return content(response)

    response_class.content = property(limited)


def limit_httpx(response_class: Any) -> None:
    read, read_async = response_class.read, response_class.aread

    def url_of(response: Any) -> object:
        return getattr(response._request, "url", "the service")

    @functools.wraps(read)
    def limited(response: Any) -> Any:
        if not hasattr(response, "_content") and _may_be_endless(response):
            response._content = _join(response.iter_bytes(), url_of(response))
        return read(response)

    @functools.wraps(read_async)
    async def limited_async(response: Any) -> Any:
        if not hasattr(response, "_content") and _may_be_endless(response):
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                check_size(len(body), url_of(response))
            response._content = bytes(body)
        return await read_async(response)

    response_class.read, response_class.aread = limited, limited_async
