"""A reply that is read whole is given up at a fixed size, since one that never ends would fill the memory."""

from __future__ import annotations

MAX_REPLY_BYTES = 50_000_000


class EndlessReply(Exception):
    pass


def check_size(size: int, url: object) -> None:
    if size > MAX_REPLY_BYTES:
        raise EndlessReply(
            f"The reply from {url} had not ended after {MAX_REPLY_BYTES // 1_000_000} MB, so loopd stopped reading. "
            "If the route is meant to stream, read it piece by piece, as with stream=True in requests."
        )
