"""Record the HTTP requests that a test makes. A library is patched once something else has imported it."""

from __future__ import annotations

import functools
import io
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


def _with_query(path: str, query: object) -> str:
    text = query.decode(errors="replace") if isinstance(query, bytes) else query
    return f"{path}?{text}" if text else path


def _unread(stream: object) -> bytes | None:
    """Give a test client's request body without reading it. Django keeps the buffer inside a stream of its own."""
    buffers = (each for each in (stream, *getattr(stream, "__dict__", {}).values()) if isinstance(each, io.BytesIO))
    return next((each.getvalue() for each in buffers if not each.closed), None)


def _wsgi_request(environ: Any) -> tuple[str, str, bytes | None]:
    url = _with_query(environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", ""), environ.get("QUERY_STRING"))
    return environ.get("REQUEST_METHOD", ""), url, _unread(environ.get("wsgi.input"))


def _werkzeug_body(response: Any) -> bytes | None:
    """A reply of known length is complete already, so reading it runs none of the application's code."""
    with suppress(Exception):  # the test has closed it
        return response.get_data() if response.is_sequence or response.content_length is not None else None
    return None


class HttpCall:
    def __init__(self, method: str, url: object, body: object) -> None:
        self.method, self.url, self.body = method, str(url), body
        self.status: int | None = None
        self.response: Any = None
        self.received: Callable[[], object] = lambda: getattr(self.response, "_content", None)
        self.error = ""

    def as_exchange(self, has_failed: bool) -> dict[str, object]:
        headers = getattr(self.response, "headers", None) or {}
        received = self.received()  # only what the test has read, so no stream is consumed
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
            "starlette.testclient": self._patch_starlette,
            "django.test.client": self._patch_django,
            "werkzeug.test": self._patch_werkzeug,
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
        self._patch_transport(module.HTTPTransport)
        self._patch_async_transport(module.AsyncHTTPTransport)
        limit_httpx(module.Response)
        self._patch_transport(module.WSGITransport)
        self._patch_async_transport(module.ASGITransport)

    def _patch_starlette(self, module: Any) -> None:
        self._patch_transport(module._TestClientTransport)

    def _patch_transport(self, kind: Any) -> None:
        send = kind.handle_request

        @functools.wraps(send)
        def recorded(transport: Any, request: Any) -> Any:
            with self._recording(request.method, request.url, getattr(request, "_content", None)) as call:
                call.response = send(transport, request)
                call.status = call.response.status_code
                return call.response

        kind.handle_request = recorded

    def _patch_async_transport(self, kind: Any) -> None:
        send_async = kind.handle_async_request

        @functools.wraps(send_async)
        async def recorded_async(transport: Any, request: Any) -> Any:
            with self._recording(request.method, request.url, getattr(request, "_content", None)) as call:
                call.response = await send_async(transport, request)
                call.status = call.response.status_code
                return call.response

        kind.handle_async_request = recorded_async

    def _patch_django(self, module: Any) -> None:
        """Patch the handlers, which Django's clients and those of its REST framework all call."""
        handle, handle_async = module.ClientHandler.__call__, module.AsyncClientHandler.__call__

        def answered(call: HttpCall, response: Any) -> Any:
            call.response, call.status = response, response.status_code
            call.received = lambda: None if response.streaming else response.content
            return response

        @functools.wraps(handle)
        def recorded(handler: Any, environ: Any) -> Any:
            with self._recording(*_wsgi_request(environ)) as call:
                return answered(call, handle(handler, environ))

        @functools.wraps(handle_async)
        async def recorded_async(handler: Any, scope: Any) -> Any:
            url = _with_query(scope.get("path", ""), scope.get("query_string"))
            with self._recording(scope.get("method", ""), url, _unread(scope.get("_body_file"))) as call:
                return answered(call, await handle_async(handler, scope))

        module.ClientHandler.__call__, module.AsyncClientHandler.__call__ = recorded, recorded_async

    def _patch_werkzeug(self, module: Any) -> None:
        run, wrap = module.Client.run_wsgi_app, module.TestResponse.__init__

        @functools.wraps(run)
        def recorded(client: Any, environ: Any, *args: Any, **options: Any) -> Any:
            with self._recording(*_wsgi_request(environ)) as call:
                answer = run(client, environ, *args, **options)
                call.status = int(answer[1].split()[0])
                return answer

        @functools.wraps(wrap)
        def wrapped(response: Any, *args: Any, **options: Any) -> None:
            wrap(response, *args, **options)
            if self.calls and (call := self.calls[-1]).response is None:
                call.response, call.received = response, functools.partial(_werkzeug_body, response)

        module.Client.run_wsgi_app, module.TestResponse.__init__ = recorded, wrapped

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
