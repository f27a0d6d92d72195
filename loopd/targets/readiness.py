"""Ask a service whether it is ready, and which commit it serves."""

import http.client
import ssl
import string
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib import request
from urllib.error import URLError
from urllib.parse import quote, unquote, urljoin, urlsplit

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
    """Ask with the standard library, since importing httpx would add a tenth to a short green run."""
    try:
        with _opener(url).open(_request(url, headers), timeout=seconds) as response:
            body, deadline = b"", time.monotonic() + min(seconds, 2)
            while (
                len(body) < MAX_BODY_BYTES and time.monotonic() < deadline and (more := response.read1(MAX_BODY_BYTES))
            ):
                body += more
            return ProbeAnswer(response.status, body.decode(errors="replace"), response.getheader("Location"))
    except (OSError, ValueError, http.client.HTTPException, BadNetworkSetting) as error:
        cause = error.reason if isinstance(error, URLError) else error
        raise NoAnswer(str(cause) or type(cause).__name__) from None


@lru_cache(maxsize=4)  # a start is asked a dozen times
def _opener(url: str) -> request.OpenerDirector:
    """Give a client that follows no redirect, and takes any status for an answer."""
    options, opener = client_options(url, _certificates), request.OpenerDirector()
    opener.addheaders = [("User-Agent", "loopd"), ("Accept", "*/*")]
    if proxy := options["proxy"]:
        if not proxy.startswith("http://"):
            raise NoAnswer("it can be asked only through an http:// proxy. Name one, or add its host to NO_PROXY")
        opener.add_handler(request.ProxyHandler({"http": proxy, "https": proxy}))
    for handler in (request.HTTPHandler(), request.HTTPSHandler(context=options["verify"]), request.UnknownHandler()):
        opener.add_handler(handler)
    return opener


def _request(url: str, headers: Mapping[str, str]) -> request.Request:
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    path, query = (quote(each, safe=string.punctuation) for each in (parts.path, parts.query))
    asked = request.Request(parts._replace(netloc=host, path=path, query=query).geturl(), headers=dict(headers))
    if login:
        pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        asked.add_header("Authorization", f"Basic {b64encode(pair.encode()).decode()}")
    return asked


def _certificates() -> ssl.SSLContext:
    """Trust the same authorities as the rest of loopd."""
    import httpx  # noqa: PLC0415

    return httpx.create_ssl_context()
