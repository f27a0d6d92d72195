"""HTTP requests and replies, whole and unredacted. They live only in memory."""

from dataclasses import dataclass

Headers = tuple[tuple[str, str], ...]  # with names in lower case


@dataclass(frozen=True)
class HttpRequest:
    method: str
    path: str  # with its query
    headers: Headers = ()
    body: bytes = b""


@dataclass(frozen=True)
class HttpReply:
    status: int
    headers: Headers = ()
    body: bytes = b""  # decompressed


@dataclass(frozen=True)
class Call:
    """A call is a request that a suite made, with its reply."""

    request: HttpRequest
    reply: HttpReply | None  # None if none came
    origin: str = ""  # the address that the suite used, which may show in the request and the reply
    invariant: str = ""  # empty where the runner cannot tell
    at: float = 0  # time.time()
    replayable: bool = True  # False for a WebSocket, or a body past the limit
    hidden: bool = False  # a hidden invariant made it, or may have
    is_stream: bool = False  # the client left before the reply's end


def header(headers: Headers, name: str) -> str:
    return next((value for each, value in headers if each == name), "")
