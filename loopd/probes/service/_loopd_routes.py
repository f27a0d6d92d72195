"""Tells loopd the routes of the Django, Flask, Starlette and FastAPI applications in this process.

The answer is a list of OpenAPI documents, as loopd/trace/route_tables.py describes. Nothing is read until loopd asks.
"""

from __future__ import annotations

import _socket
import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Route = tuple[str, str, dict[str, Any]]  # a method, a path, and an OpenAPI operation

FIELDS_HEADER = "x-loopd-fields"
BUILT_IN = {"x-built-in": True}
_TYPES = {"int": {"type": "integer"}, "float": {"type": "number"}, "uuid": {"type": "string", "format": "uuid"}}


def start(address: str) -> None:
    """Wait for the question in a thread that the service's own libraries neither see nor patch."""
    new_thread, new_socket = _thread.start_new_thread, _socket.socket

    def connect() -> None:
        line = new_socket(_socket.AF_UNIX)
        line.setblocking(False)  # with a full backlog, the service must not wait
        if line.connect_ex(address) == 0:
            line.setblocking(True)
            new_thread(_answer, (line,))
        else:
            line.close()

    connect()
    os.register_at_fork(after_in_child=connect)


def _answer(line: _socket.socket) -> None:
    try:
        if line.recv(1):
            import json

            line.sendall(json.dumps(documents(), default=str).encode() + b"\n")
    except Exception:
        pass  # the service runs on, and loopd says that it has no table
    finally:
        line.close()


def documents() -> list[dict[str, Any]]:
    found = [*_flask(), *_starlette()]
    if _instances("django.core.handlers.base", "BaseHandler"):
        from importlib.util import module_from_spec, spec_from_file_location

        # This folder has left sys.path by now.
        spec: Any = spec_from_file_location(
            "_loopd_django", os.path.join(os.path.dirname(__file__), "_loopd_django.py")
        )
        spec.loader.exec_module(django := module_from_spec(spec))
        found.append(_document("Django", django.routes(path_parameters)))
        if "rest_framework.views" in sys.modules:
            _report_rest_framework_fields(sys.modules["rest_framework.views"].APIView)
    return found


def path_parameters(converters: dict[str, Any]) -> list[dict[str, Any]]:
    """Describe a path's parameters. All three frameworks name a converter's class for its type."""
    names = {name: type(each).__name__.lower() for name, each in converters.items()}
    return [
        {"name": name, "in": "path", "schema": next((v for k, v in _TYPES.items() if kind.startswith(k)), {})}
        for name, kind in names.items()
    ]


def _document(framework: str, routes: Iterator[Route], described: dict[str, Any] | None = None) -> dict[str, Any]:
    paths = {path: dict(item) for path, item in (described or {}).get("paths", {}).items()}
    for method, path, operation in routes:
        paths.setdefault(path, {}).setdefault(method.lower(), operation)
    return {"openapi": "3.1.0", **(described or {}), "servers": [], "x-framework": framework, "paths": paths}


def _instances(module: str, name: str) -> list[Any]:
    import gc

    kind = getattr(sys.modules.get(module), name, None)
    # isinstance would wake lazy proxies.
    return [each for each in gc.get_objects() if issubclass(type(each), kind)] if kind else []


class _Watched(dict):  # type: ignore[type-arg]
    """This JSON object notes which of its fields are looked for. A body becomes one only if its request asks."""

    def __init__(self, fields: dict[str, Any], read: list[str], above: str = "") -> None:
        from urllib.parse import quote

        self.note: Any = lambda key: read.append(above + quote(str(key), safe=""))
        for key, value in fields.items():
            self[key] = _Watched(value, read, quote(key, safe="") + "/") if type(value) is dict and not above else value

    def __getitem__(self, key: Any) -> Any:
        self.note(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self.note(key)
        return super().__contains__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        self.note(key)
        return super().get(key, default)

    def __bool__(self) -> bool:
        return True  # or `request.json or {}` would put it aside


def _watched(body: Any, request: Any) -> Any:
    if type(body) is not dict or FIELDS_HEADER not in request.headers:
        return body
    return _Watched(body, vars(request).setdefault("_loopd_read", []))


def _with_fields(response: Any, request: Any) -> Any:
    if read := vars(request).get("_loopd_read"):
        headers = getattr(response, "headers", response)  # Django's had none before 3.2
        headers[FIELDS_HEADER] = " ".join(list(dict.fromkeys(read))[:100])
    return response


def _report_flask_fields(app: Any, current: Any) -> None:
    class WatchedRequest(app.request_class):  # type: ignore[misc]
        def get_json(self, *given: Any, **named: Any) -> Any:
            return _watched(super().get_json(*given, **named), self)

    app.request_class = WatchedRequest
    app.after_request_funcs.setdefault(None, []).append(
        lambda reply: _with_fields(reply, current._get_current_object())
    )


def _report_rest_framework_fields(view: Any) -> None:
    initial, finalize = view.initial, view.finalize_response

    def watching(self: Any, request: Any, *given: Any, **named: Any) -> None:
        initial(self, request, *given, **named)
        if FIELDS_HEADER in request.headers:
            request._full_data = _watched(request.data, request)

    view.initial = watching
    view.finalize_response = lambda self, request, *given, **named: _with_fields(
        finalize(self, request, *given, **named), request
    )


def _flask() -> Iterator[dict[str, Any]]:
    import re

    def routes(app: Any, prefix: str) -> Iterator[Route]:
        for rule in app.url_map.iter_rules():
            operation: dict[str, Any] = {"parameters": path_parameters(getattr(rule, "_converters", {}))}
            operation.update(BUILT_IN if rule.endpoint.rpartition(".")[2] == "static" else {})
            path = prefix + re.sub(r"<(?:[^<>]*:)?(\w+)>", r"{\1}", rule.rule)
            yield from ((method, path, operation) for method in rule.methods or ["GET"])

    dispatchers = _instances("werkzeug.middleware.dispatcher", "DispatcherMiddleware")
    prefixes = {id(app): prefix for each in dispatchers for prefix, app in each.mounts.items()}
    apps = _instances("flask", "Flask")
    served = [app for app in apps if getattr(app, "_got_first_request", True)] or apps
    for app in apps:
        if app in served or dispatchers:
            _report_flask_fields(app, sys.modules["flask"].request)
            yield _document("Flask", routes(app, prefixes.get(id(app), "")))


def _starlette() -> Iterator[dict[str, Any]]:
    apps = _instances("starlette.applications", "Starlette")
    mounted = {id(_unwrapped(mount.app)) for mount in _instances("starlette.routing", "Mount")}
    roots = [app for app in apps if id(app) not in mounted]
    for app in [app for app in roots if getattr(app, "middleware_stack", True)] or roots:
        yield from _starlette_app(app, "")


def _unwrapped(app: Any) -> Any:
    """Give what lies inside any middleware."""
    while not hasattr(app, "routes") and getattr(app, "app", app) is not app:
        app = app.app
    return app


def _starlette_app(app: Any, prefix: str) -> Iterator[dict[str, Any]]:
    # Newer FastAPI keeps an included router whole, and has a function that lists its routes.
    flattened = getattr(sys.modules.get("fastapi.routing"), "iter_route_contexts", list)
    own: list[Route] = []
    for route in flattened(app.routes):
        original = getattr(route, "original_route", route)
        route = getattr(route, "starlette_route", None) or route
        path, endpoint = prefix + (getattr(route, "path_format", None) or ""), getattr(route, "endpoint", None)
        if hasattr(original, "routes") and hasattr(inner := _unwrapped(original.app), "routes"):
            yield from _starlette_app(inner, path.removesuffix("/{path}"))
        elif endpoint and hasattr(original, "methods"):
            operation: dict[str, Any] = {"parameters": path_parameters(route.param_convertors)}
            operation.update(BUILT_IN if getattr(endpoint, "__module__", "") == "fastapi.applications" else {})
            handled = [each for each in ("get", "post", "put", "patch", "delete") if hasattr(endpoint, each)]
            own += [(method, path, operation) for method in route.methods or handled or ["GET"]]
    try:
        described = app.openapi()
        described = {**described, "paths": {prefix + path: item for path, item in described["paths"].items()}}
    except Exception:  # plain Starlette, or a model that has no schema
        described = None
    yield _document("FastAPI" if hasattr(app, "openapi") else "Starlette", iter(own), described)
