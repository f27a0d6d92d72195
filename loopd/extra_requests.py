"""A request that a user, a model or an agent wants sent to two versions of the service, and its written forms."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

MAX_REQUESTS = 2000
ANONYMOUS = "none"
# As in {{order.id}}: the name or number of an earlier request, and a place in its reply.
REFERENCE = re.compile(r"\{\{\s*([\w-]+)((?:\.[^.{}\s]+|\[\d+\])*)\s*\}\}")
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_OWN_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade")
_KEYS = ("method", "path", "body", "headers", "name", "login")
_TEXT = {"type": "string"}

# For a provider's strict mode, which wants every key and allows no free-form object.
SCHEMA: Mapping[str, object] = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {**dict.fromkeys(_KEYS, _TEXT), "headers": {"type": "array", "items": _TEXT}},
        "required": list(_KEYS),
        "additionalProperties": False,
    },
}
FORM = (
    'A request is {"method": "POST", "path": "/orders?dry=1", "body": {"qty": 2}}. The body may also be a string, '
    'sent as it is. Optional keys: "headers", a list of "Name: value"; "login": "none", to send it without the '
    'suite\'s credentials; and "name". Requests are sent in order, and may use the reply to an earlier one by its '
    "name: {{order.id}}, {{order.items.0.sku}}, {{order.headers.location}}."
)


class BadRequest(ValueError):
    """The message says what is wrong with a request, and how to write it."""


@dataclass(frozen=True)
class ExtraRequest:
    method: str
    path: str  # with its query
    body: str = ""
    headers: tuple[tuple[str, str], ...] = ()  # with names in lower case
    name: str = ""  # by which later requests refer to its reply
    login: str = ""  # ANONYMOUS, or the number of one of the suite's logins; by default the one for its route


def from_json(value: object) -> tuple[ExtraRequest, ...]:
    """Read a list of requests, each an object or a line such as `GET /path`. Raise BadRequest for a wrong one."""
    if value is None:
        return ()
    if not isinstance(value, list) or len(value) > MAX_REQUESTS:
        raise BadRequest(f"requests must be a list of at most {MAX_REQUESTS} objects with method, path and body")
    requests = []
    for number, item in enumerate(value, 1):
        try:
            requests.append(one_from_json(item))
        except BadRequest as error:
            raise BadRequest(f"request {number} {error}") from None
    return tuple(requests)


def one_from_json(item: object) -> ExtraRequest:
    return _from_line(item) if isinstance(item, str) else _from_object(item)


def _from_line(line: str) -> ExtraRequest:
    """Read `METHOD /path BODY`, where the method and the body are optional, or a request's JSON."""
    line = line.strip()
    if line.startswith("{"):
        try:
            return _from_object(json.loads(line))
        except (json.JSONDecodeError, RecursionError) as error:
            raise BadRequest(f"is not valid JSON ({error})") from None
    words = line.split(None, 2) if line.partition(" ")[0].isalpha() else ["GET", *line.split(None, 1)]
    method, path, body = (*words, "", "")[:3]
    if re.fullmatch(r"HTTP/[\d.]+", body):  # as copied from a log
        body = ""
    if body and method.upper() in ("GET", "HEAD") and not body.startswith(("{", "[")):
        path, body = f"{path} {body}", ""
    return _from_object({"method": method, "path": path, "body": body})


def _from_object(item: object) -> ExtraRequest:
    if not isinstance(item, dict):
        raise BadRequest("must be an object with method, path and body")
    if unknown := sorted(map(str, item.keys() - {*_KEYS})):
        raise BadRequest(f"has the unknown key {unknown[0]!r}. The keys are {', '.join(_KEYS)}")
    method, path, body = item.get("method") or "GET", item.get("path"), item.get("body")
    if not isinstance(method, str) or not re.fullmatch("[A-Za-z-]+", method) or method.upper() == "CONNECT":
        raise BadRequest(f"has {method!r} for a method. Give one such as GET or POST")
    if not isinstance(path, str) or not path:
        raise BadRequest('has no path. Write it as in "GET /orders?page=2"')
    path = path.removeprefix("$TARGET_URL")
    if re.match(r"[A-Za-z][\w+.-]*:|[/\\]{2}|@", path):
        raise BadRequest(f"names a host in {path[:100]!r}. Requests go only to the two services, so give a path alone")
    if not path.startswith("/") and not REFERENCE.match(path):
        raise BadRequest(f"has the path {path[:100]!r}, which must begin with a slash")
    text = "" if body is None else body if isinstance(body, str) else json.dumps(body)
    name, login = (str(item.get(key) or "") for key in ("name", "login"))
    if login not in ("", ANONYMOUS) and not login.isdecimal():
        raise BadRequest(f'has the login {login[:100]!r}. Give "{ANONYMOUS}" or a login\'s number, or leave it out')
    return ExtraRequest(method.upper(), path, text, _headers(item.get("headers") or []), name, login)


def _headers(given: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(given, dict | list):
        raise BadRequest('must have its headers as a list of "Name: value"')
    lines = [f"{name}: {value}" for name, value in given.items()] if isinstance(given, dict) else map(str, given)
    headers = []
    for line in lines:
        name, colon, value = (part.strip() for part in line.partition(":"))
        if not (colon and _TOKEN.fullmatch(name) and value.isprintable()):
            raise BadRequest(f'has the header {line[:100]!r}. Write it on one line, as "Name: value"')
        if name.lower() == "host":
            raise BadRequest("names a host in its headers. Requests go only to the two services, so leave Host out")
        if name.lower() not in _OWN_HEADERS:
            headers.append((name.lower(), value))
    return tuple(headers)
