"""Ask a service whether it is ready, and which commit it serves."""

import http.client
import time
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

from loopd.system.polling import poll

MAX_BODY_BYTES = 64_000
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class NoAnswer(Exception):
    """The message says what happened instead."""


def join(url: str, path: str | None) -> str:
    if not path:
        return url + "/"
    return path if "://" in path else f"{url}/{path.lstrip('/')}"


def until_ready(
    url: str, ready: str | None, headers: Mapping[str, str], deadline: float, watch: Callable[[], None] = lambda: None
) -> None:
    """Wait for a 2xx from `ready`, or without it for any HTTP answer. `watch` may raise to end the wait."""

    def is_ready() -> bool:
        watch()
        status, _ = get(join(url, ready), headers, max(deadline - time.monotonic(), 0.2))
        if ready and not 200 <= status < 300:
            raise NoAnswer(f"it answered {status}")
        return True

    poll(is_ready, deadline - time.monotonic(), longest_pause=1, ignoring=NoAnswer)


def get(url: str, headers: Mapping[str, str], seconds: float) -> tuple[int, str]:
    parts = urlsplit(url)
    local = parts.scheme == "http" and parts.hostname in LOOPBACK and not parts.username
    return (_get_local if local else _get_remote)(url, headers, seconds)


def _get_local(url: str, headers: Mapping[str, str], seconds: float) -> tuple[int, str]:
    """Ask without httpx, whose import and certificates would add a quarter to a short green run."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=seconds)
    try:
        connection.request("GET", parts._replace(scheme="", netloc="").geturl(), headers=dict(headers))
        with connection.getresponse() as response:
            return response.status, _read(lambda: response.read1(MAX_BODY_BYTES), seconds)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise NoAnswer(str(error) or type(error).__name__) from None
    finally:
        connection.close()


def _get_remote(url: str, headers: Mapping[str, str], seconds: float) -> tuple[int, str]:
    import httpx

    try:
        with httpx.stream("GET", url, headers=dict(headers), timeout=seconds) as response:
            chunks = response.iter_bytes()
            return response.status_code, _read(lambda: next(chunks, b""), seconds)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise NoAnswer(str(error) or type(error).__name__) from None


def _read(chunk: Callable[[], bytes], seconds: float) -> str:
    body, deadline = b"", time.monotonic() + min(seconds, 2)
    while len(body) < MAX_BODY_BYTES and time.monotonic() < deadline and (more := chunk()):
        body += more
    return body.decode(errors="replace")
