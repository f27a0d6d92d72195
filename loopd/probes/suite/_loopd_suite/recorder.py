"""Record the HTTP requests that a test makes. A library is patched once something else has imported it."""

from __future__ import annotations

import functools
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .endless import MAX_REPLY_BYTES, EndlessReply, check_size
from .wire import shorten

KEPT_EXCHANGES = 10
MAX_BODY_CHARACTERS = 4000
MAX_LONG_BODY_CHARACTERS = 100_000  # of a failure's reply, which the bundle trims around the tested fields
MAX_URL_CHARACTERS = 2000
CHUNK_BYTES = 1 << 16


def body_text(body: object, is_kept_long: bool = False) -> str:
    if isinstance(body, (bytes, bytearray)):
        if b"\0" in body[:1000]:
            return f"[{len(body)} bytes of binary data]"
        body = body.decode(errors="replace")
    limit = MAX_LONG_BODY_CHARACTERS if is_kept_long else MAX_BODY_CHARACTERS
    return shorten(body, limit) if isinstance(body, str) else ""


def _seconds(retry_after: str | None) -> float | None:
    if not retry_after:
        return None
    if retry_after.strip().isdecimal():
        return float(retry_after)
    from email.utils import parsedate_to_datetime

    with suppress(TypeError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None


def describe_error(error: BaseException) -> str:
    """Describe an error with its first cause, since libraries wrap 'connection refused' in vaguer words."""
    cause = error
    for _ in range(10):
        inner = getattr(cause, "exceptions", None)
        deeper = inner[0] if isinstance(inner, tuple) and inner else cause.__cause__ or cause.__context__
        if deeper is None or (isinstance(cause, OSError) and cause.errno):
            break
        cause = deeper
    if cause is error:
        return f"{type(error).__name__}: {error}"
    return f"{type(error).__name__}: {type(cause).__name__}: {cause}"


def _may_be_endless(response: Any) -> bool:
    return "Content-Length" not in response.headers


def _join(chunks: Iterable[bytes], url: object) -> bytes:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        check_size(len(body), url)
    return bytes(body)


def _limit_requests(response_class: Any) -> None:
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


def _limit_httpx(response_class: Any) -> None:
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


class HttpCall:
    def __init__(self, method: str, url: object, body: object) -> None:
        self.method, self.url, self.body = method, str(url), body
        self.status: int | None = None
        self.response: Any = None
        self.error = ""

    def as_exchange(self, has_failed: bool) -> dict[str, object]:
        headers = getattr(self.response, "headers", None) or {}
        is_kept_long = has_failed and (self.status or 0) < 400
        return {
            "method": self.method,
            "url": shorten(self.url, MAX_URL_CHARACTERS),
            "status": self.status,
            "request_body": body_text(self.body),
            # Set only once the test has read the body, so no stream is consumed here.
            "response_body": body_text(getattr(self.response, "_content", None), is_kept_long),
            "error": shorten(self.error, MAX_BODY_CHARACTERS),
            "retry_after_seconds": _seconds(headers.get("Retry-After")),
        }


class ExchangeRecorder:
    def __init__(self) -> None:
        self.calls: deque[HttpCall] = deque(maxlen=KEPT_EXCHANGES)
        self.count = 0
        self.patches: dict[str, Callable[[Any], None]] = {
            "requests.adapters": self._patch_requests,
            "httpx": self._patch_httpx,
            "httpx2": self._patch_httpx,
            "urllib.request": self._patch_urllib,
        }

    def install(self) -> None:
        for name in [name for name in self.patches if name in sys.modules]:
            self._patch(name)
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.patches:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, specs), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_patch(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    self._patch(name)

            spec.loader.exec_module = execute_and_patch
        return spec

    def _patch(self, name: str) -> None:
        with suppress(AttributeError, KeyError):  # some other module of that name
            self.patches.pop(name)(sys.modules[name])

    @contextmanager
    def _recording(self, method: str, url: object, body: object) -> Iterator[HttpCall]:
        call = HttpCall(method, url, body)
        self.calls.append(call)
        self.count += 1
        try:
            yield call
        except Exception as error:
            call.error = describe_error(error)
            raise

    def _patch_requests(self, module: Any) -> None:
        send = module.HTTPAdapter.send

        @functools.wraps(send)
        def recorded(adapter: Any, request: Any, *args: Any, **options: Any) -> Any:
            with self._recording(request.method, request.url, request.body) as call:
                call.response = send(adapter, request, *args, **options)
                call.status = call.response.status_code
                return call.response

        module.HTTPAdapter.send = recorded
        _limit_requests(module.Response)

    def _patch_httpx(self, module: Any) -> None:
        send, send_async = module.HTTPTransport.handle_request, module.AsyncHTTPTransport.handle_async_request

        @functools.wraps(send)
        def recorded(transport: Any, request: Any) -> Any:
            with self._recording(request.method, request.url, getattr(request, "_content", None)) as call:
                call.response = send(transport, request)
                call.status = call.response.status_code
                return call.response

        @functools.wraps(send_async)
        async def recorded_async(transport: Any, request: Any) -> Any:
            with self._recording(request.method, request.url, getattr(request, "_content", None)) as call:
                call.response = await send_async(transport, request)
                call.status = call.response.status_code
                return call.response

        module.HTTPTransport.handle_request = recorded
        module.AsyncHTTPTransport.handle_async_request = recorded_async
        _limit_httpx(module.Response)

    def _patch_urllib(self, module: Any) -> None:
        do_open = module.AbstractHTTPHandler.do_open

        @functools.wraps(do_open)
        def recorded(handler: Any, connection: Any, request: Any, **options: Any) -> Any:
            with self._recording(request.get_method(), request.full_url, request.data) as call:
                response = call.response = do_open(handler, connection, request, **options)
            call.status = response.status
            read = response.read

            def read_and_keep(amt: int | None = None) -> Any:
                if amt is None and response.length is None:
                    data = read(MAX_REPLY_BYTES + 1)
                    check_size(len(data), request.full_url)
                else:
                    data = read(amt)
                if data and (amt is None or amt > MAX_REPLY_BYTES >= len(data)):
                    response._content = data
                return data

            response.read = read_and_keep
            return response

        module.AbstractHTTPHandler.do_open = recorded
