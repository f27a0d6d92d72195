"""Ask a service whether it is ready, and which commit it serves."""

import http.client
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from loopd.system.network import BadNetworkSetting, client_options
from loopd.system.polling import poll

MAX_BODY_BYTES = 64_000
MAX_REDIRECTS = 10
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class NoAnswer(Exception):
    """The message says what happened instead."""


class ProbeAnswer(NamedTuple):
    status: int
    body: str
    location: str | None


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
        ask = _follow if ready else get
        status = ask(join(url, ready), headers, max(deadline - time.monotonic(), 0.2)).status
        if ready and not 200 <= status < 300:
            raise NoAnswer(f"it answered {status}")
        return True

    poll(is_ready, deadline - time.monotonic(), longest_pause=1, ignoring=NoAnswer)


def _follow(url: str, headers: Mapping[str, str], seconds: float, hops: int = MAX_REDIRECTS) -> ProbeAnswer:
    """Follow redirects on the same host. Another host's login page says nothing of this service."""
    deadline = time.monotonic() + seconds
    answer = get(url, headers, seconds)
    if not 300 <= answer.status < 400 or not answer.location:
        return answer
    if not hops:
        raise NoAnswer(f"it redirected more than {MAX_REDIRECTS} times")
    try:
        onward = urljoin(url, answer.location)
        here, there = urlsplit(url), urlsplit(onward)
        is_same_port = here.port == there.port
    except ValueError:
        raise NoAnswer("it redirected to something that is not a URL") from None
    if here.hostname != there.hostname and not {here.hostname, there.hostname} <= {*LOOPBACK}:
        raise NoAnswer(f"it redirected to another host, {there.hostname}")
    may_send_headers = is_same_port and there.scheme in (here.scheme, "https")
    return _follow(onward, headers if may_send_headers else {}, max(deadline - time.monotonic(), 0.2), hops - 1)


def get(url: str, headers: Mapping[str, str], seconds: float) -> ProbeAnswer:
    parts = urlsplit(url)
    local = parts.scheme == "http" and parts.hostname in LOOPBACK and not parts.username
    return (_get_local if local else _get_remote)(url, headers, seconds)


def _get_local(url: str, headers: Mapping[str, str], seconds: float) -> ProbeAnswer:
    """Ask without httpx, whose import and certificates would add a quarter to a short green run."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=seconds)
    try:
        connection.request("GET", parts._replace(scheme="", netloc="").geturl(), headers=dict(headers))
        with connection.getresponse() as response:
            body = _read(lambda: response.read1(MAX_BODY_BYTES), seconds)
            return ProbeAnswer(response.status, body, response.getheader("Location"))
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise NoAnswer(str(error) or type(error).__name__) from None
    finally:
        connection.close()


def _get_remote(url: str, headers: Mapping[str, str], seconds: float) -> ProbeAnswer:
    import httpx  # noqa: PLC0415

    try:
        options = client_options(url, httpx.create_ssl_context)
        with httpx.stream("GET", url, headers=dict(headers), timeout=seconds, **options) as response:
            chunks = response.iter_bytes()
            body = _read(lambda: next(chunks, b""), seconds)
            return ProbeAnswer(response.status_code, body, response.headers.get("Location"))
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, BadNetworkSetting) as error:
        raise NoAnswer(str(error) or type(error).__name__) from None


def _read(chunk: Callable[[], bytes], seconds: float) -> str:
    body, deadline = b"", time.monotonic() + min(seconds, 2)
    while len(body) < MAX_BODY_BYTES and time.monotonic() < deadline and (more := chunk()):
        body += more
    return body.decode(errors="replace")
