"""Record the HTTP requests that a test makes. A library is patched once something else has imported it."""

from __future__ import annotations

import functools
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .endless import MAX_REPLY_BYTES, check_size, limit_httpx, limit_requests
from .exchange import KEPT_EXCHANGES, exchange_fields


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


class HttpCall:
    def __init__(self, method: str, url: object, body: object) -> None:
        self.method, self.url, self.body = method, str(url), body
        self.status: int | None = None
        self.response: Any = None
        self.error = ""

    def as_exchange(self, has_failed: bool) -> dict[str, object]:
        headers = getattr(self.response, "headers", None) or {}
        received = getattr(self.response, "_content", None)  # set once the test has read it, so no stream is consumed
        fields = exchange_fields(self.method, self.url, self.status, self.body, received, self.error, has_failed)
        return {**fields, "retry_after_seconds": _seconds(headers.get("Retry-After"))}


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
        limit_requests(module.Response)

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
        limit_httpx(module.Response)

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
