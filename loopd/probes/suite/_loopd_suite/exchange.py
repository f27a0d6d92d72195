"""The form in which a failure keeps an HTTP call, whether pytest or the proxy recorded it."""

from __future__ import annotations

from typing import Any

from .wire import shorten

KEPT_EXCHANGES = 10
MAX_BODY_CHARACTERS = 4000
MAX_LONG_BODY_CHARACTERS = 100_000  # of a failure's reply, which the bundle trims around the tested fields
MAX_URL_CHARACTERS = 2000


def body_text(body: object, is_kept_long: bool = False) -> str:
    if isinstance(body, (bytes, bytearray)):
        if b"\0" in body[:1000]:
            return f"[{len(body)} bytes of binary data]"
        body = body.decode(errors="replace")
    limit = MAX_LONG_BODY_CHARACTERS if is_kept_long else MAX_BODY_CHARACTERS
    return shorten(body, limit) if isinstance(body, str) else ""


def exchange_fields(
    method: str, url: str, status: int | None, sent: object, received: object, error: str, has_failed: bool = True
) -> dict[str, Any]:
    """Give the fields of an Exchange, each cut to its limit. `has_failed` is about the invariant."""
    return {
        "method": method,
        "url": shorten(url, MAX_URL_CHARACTERS),
        "status": status,
        "request_body": body_text(sent),
        "response_body": body_text(received, is_kept_long=has_failed and (status or 0) < 400),
        "error": shorten(error, MAX_BODY_CHARACTERS),
    }
