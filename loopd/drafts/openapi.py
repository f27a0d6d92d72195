"""Find a service's OpenAPI document, version 2.0, 3.0 or 3.1, and read its operations.

A `$ref` is followed only within the service or the repo that holds the document. Of `servers`, only the path is used.
"""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, unquote, urljoin, urlsplit

import jsonref  # type: ignore[import-untyped,unused-ignore]
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from loopd.text import decode

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
GUESSED = "(guessed)"  # the summary of an operation that nothing describes so, and that is only a guess
MAX_BYTES = 20_000_000
MAX_NODES = 2_000_000  # YAML aliases can multiply a small file
ROUTES = (
    *("/openapi.json", "/openapi.yaml", "/swagger.json", "/swagger.yaml", "/api-docs", "/api-docs.json", "/schema/"),
    *("/v3/api-docs", "/v2/api-docs", "/api-json", "/docs/json", "/documentation/json", "/swagger/doc.json"),
    *("/swagger/v1/swagger.json", "/q/openapi", "/apispec_1.json", "/spec.json", "/__api__"),
)
PAGES = ("/docs", "/redoc", "/api-docs/swagger-ui-init.js", "/docs/swagger-ui-init.js")
PREFIXES = ("", "/api", "/api/v1", "/v1")
_FILE_NAME = re.compile(r"(openapi|swagger|api|spec).*\.(json|ya?ml)$", re.I)
_ORIGIN = "http://document"  # stands for the service or the repo, as the base of every `$ref`

Read = Callable[[str], bytes | None]  # gives what is at a path


class Schema:
    """A JSON schema, read lazily. It may be recursive, so limit the depth of any walk over it."""

    def __init__(self, raw: object = None) -> None:
        self._raw = raw

    @cached_property
    def keywords(self) -> Mapping[str, Any]:
        """Give the keywords with `allOf` merged. A choice between one schema and null becomes `nullable`."""
        return _merged(self._raw)

    @cached_property
    def types(self) -> frozenset[str]:
        """Give the JSON types that it allows, with "null". An empty set allows all."""
        named = self.keywords.get("type")
        types = {each for each in _list(named) or [named] if isinstance(each, str)}
        if not types and (self.properties or "items" in self.keywords):
            types = {"object" if self.properties else "array"}
        if not types:
            chosen = [Schema(raw)._own_types() for raw in _choices(self.keywords)]
            types = set().union(*chosen) if all(chosen) else set()
        nullable = self.keywords.get("nullable") or self.keywords.get("x-nullable")
        return frozenset({*types, "null"} if types and nullable else types)

    @cached_property
    def properties(self) -> Mapping[str, "Schema"]:
        return {name: Schema(raw) for name, raw in _mapping(self.keywords.get("properties")).items()}

    @cached_property
    def items(self) -> "Schema":
        return Schema(self.keywords.get("items"))

    @property
    def choices(self) -> tuple["Schema", ...]:
        return tuple(map(Schema, _choices(self.keywords)))

    @property
    def required(self) -> frozenset[str]:
        return frozenset(name for name in _list(self.keywords.get("required")) if isinstance(name, str))

    @property
    def enum(self) -> tuple[Any, ...]:
        allowed = [self.keywords["const"]] if "const" in self.keywords else _list(self.keywords.get("enum"))
        return tuple(value for value in allowed if _is_plain(value))

    @property
    def examples(self) -> tuple[Any, ...]:
        """Give the values that the document suggests: its examples, then its default."""
        given = [self.keywords.get("example"), *_list(self.keywords.get("examples")), self.keywords.get("default")]
        return tuple(value for value in given if value is not None and _is_plain(value))

    @property
    def format(self) -> str:
        return _text(self.keywords.get("format"))

    def number(self, keyword: str) -> float | None:
        """Give a bound such as `minimum` or `maxLength`, if it is a number."""
        value = self.keywords.get(keyword)
        return value if isinstance(value, int | float) and not isinstance(value, bool) else None

    def _own_types(self) -> set[str]:
        return set() if _choices(self.keywords) else set(self.types)


@dataclass(frozen=True)
class Parameter:
    name: str
    place: str  # "path", "query", "header" or "cookie"
    required: bool = False
    schema: Schema = field(default_factory=Schema)


@dataclass(frozen=True)
class SecurityScheme:
    kind: Literal["basic", "bearer", "key"]  # OAuth2 and OpenID Connect end in a bearer token
    name: str = ""  # of a key
    place: str = ""  # of a key: "header", "query" or "cookie"
    token_path: str = ""  # of OAuth2's password flow


@dataclass(frozen=True)
class Operation:
    method: str
    path: str  # a template from the target's URL, with the base path: /api/orders/{id}
    summary: str = ""
    parameters: tuple[Parameter, ...] = ()
    body: Schema | None = None
    media_type: str = ""  # of the body; JSON where there is a choice
    replies: Mapping[str, Schema | None] = field(default_factory=dict)  # by "200", "2XX" or "default"; None if not JSON
    protected: bool = False  # it takes no caller without a login
    model: str = ""  # the framework's name for the kind of row that it serves
    is_built_in: bool = False  # one of the framework's own, such as a page of Django's admin
    asks_fields: bool = False  # its body is wrong on purpose, and is sent to learn which fields the handler reads

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    def reply_schema(self, status: int) -> Schema | None:
        keys = (str(status), f"{status // 100}XX", "default")
        return next((self.replies[key] for key in keys if key in self.replies), None)

    def arguments(self, path: str) -> dict[str, str] | None:
        """Give the path parameters of a concrete path, or None if it does not fit the template."""
        names, pattern = self._template
        found = pattern.fullmatch(path.partition("?")[0].rstrip("/"))
        return dict(zip(names, map(unquote, found.groups()), strict=True)) if found else None

    @cached_property
    def _template(self) -> tuple[list[str], re.Pattern[str]]:
        pieces = re.split(r"\{([^{}/]*)\}", self.path.rstrip("/"))
        return pieces[1::2], re.compile("([^/]+)".join(map(re.escape, pieces[::2])))


@dataclass(frozen=True)
class Api:
    source: str  # the route or the file that holds the document
    operations: tuple[Operation, ...]
    schemes: tuple[SecurityScheme, ...] = ()

    def match(self, method: str, path: str) -> Operation | None:
        """Find the operation of a concrete request. A literal segment wins over a parameter."""
        parts = path.partition("?")[0].rstrip("/").split("/")
        starts = ("/".join(parts[:length]) for length in range(len(parts) + 1))
        near = (each for start in starts for each in self._by_start.get((method, start), ()))
        fitting = [each for each in near if each.arguments(path) is not None]
        return min(fitting, key=lambda each: ["{" in part for part in each.path.split("/")], default=None)

    @cached_property
    def _by_start(self) -> Mapping[tuple[str, str], list[Operation]]:
        """Index the operations by their method, and by the segments before their first parameter."""
        index: dict[tuple[str, str], list[Operation]] = {}
        for each in self.operations:
            index.setdefault((each.method, re.sub(r"/[^/]*\{.*", "", each.path).rstrip("/")), []).append(each)
        return index


def served_api(read: Read, url: str, follows_pages: bool) -> Api | None:
    """Ask for the document at its usual addresses. A page of documentation may link to any route of the service."""
    candidates = _served(read, PAGES if follows_pages else ())
    return next(filter(None, (parse_api(content, path, read, url) for path, content in candidates)), None)


def stored_api(root: Path, files: Iterable[str], url: str = "") -> Api | None:
    """Read the first of these files that is a document, trying those nearest to the root first."""

    def read(path: str) -> bytes | None:
        with suppress(OSError, ValueError):
            file = (root / unquote(path).lstrip("/")).resolve()
            if file.is_relative_to(root.resolve()) and file.is_file() and file.stat().st_size <= MAX_BYTES:
                return file.read_bytes()
        return None

    named = [file for file in files if _FILE_NAME.search(file) and "node_modules/" not in file]
    for file in sorted(named, key=lambda file: (file.count("/"), file)):
        if api := parse_api(read(quote(file)) or b"", file, read, url):
            return api
    return None


def parse_api(content: bytes, source: str, read: Read = lambda _: None, url: str = "") -> Api | None:
    """Read a document, or give None for anything else. What is malformed inside one is left out."""
    raw = _parsed(content) if re.search(rb"openapi|swagger", content) else None
    return api_of(raw, source, read, url)


def api_of(raw: object, source: str, read: Read = lambda _: None, url: str = "") -> Api | None:
    if not isinstance(raw, dict) or not ("openapi" in raw or "swagger" in raw) or "paths" not in raw:
        return None

    def load(uri: str) -> object:
        if not uri.startswith(_ORIGIN + "/"):
            raise ValueError(f"{uri} is elsewhere")
        return _parsed(read(uri.removeprefix(_ORIGIN)) or b"")

    document = _mapping(
        jsonref.replace_refs(raw, f"{_ORIGIN}/{quote(source.lstrip('/'))}", loader=load, merge_props=True)
    )
    base = _base_path([document], url)
    declared = _mapping(document.get("components")).get("securitySchemes") or document.get("securityDefinitions")
    schemes = tuple(found for each in _mapping(declared).values() if (found := _scheme(_mapping(each), base)))
    operations = tuple(
        _operation(method, _base_path([item[method.lower()], item, document], url) + path, item, document)
        for path, item in ((path, _mapping(item)) for path, item in _mapping(document["paths"]).items())
        for method in METHODS
        if path.startswith("/") and method.lower() in item
    )
    return Api(source, operations, schemes) if operations else None


def _served(read: Read, pages: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """Give the candidates: the usual routes, and the documents that documentation pages embed or link to."""
    for prefix in PREFIXES:
        for route in ROUTES:
            yield prefix + route, read(prefix + route) or b""
        for page in pages:
            text = decode(read(prefix + page) or b" ")[0]
            if inline := re.search(r'"swaggerDoc":\s*', text):
                with suppress(ValueError):
                    yield (
                        prefix + page,
                        text[inline.end() : json.JSONDecoder().raw_decode(text, inline.end())[1]].encode(),
                    )
            for path in re.findall(r"""url["']?\s*[:=]\s*["'](/[\w.-][\w./-]*)["']""", text)[:3]:
                yield path, read(path) or b""


def _parsed(content: bytes) -> object:
    nodes = count()

    def plain(value: object) -> object:
        if next(nodes) > MAX_NODES:
            raise ValueError("too large")
        if isinstance(value, dict):
            return {str(key): plain(each) for key, each in value.items()}
        if isinstance(value, list):
            return [plain(each) for each in value]
        return value if value is None or isinstance(value, str | int | float) else str(value)

    text = decode(content or b" ")[0]
    with suppress(ValueError, RecursionError):
        return plain(json.loads(text))
    reader = YAML(typ="safe", pure=True)  # OpenAPI asks for YAML 1.2, in which `on` and `12:30` are text
    reader.allow_duplicate_keys = True
    for tag in ("value", "timestamp"):  # and so are `=` and dates
        reader.constructor.add_constructor(f"tag:yaml.org,2002:{tag}", lambda _, node: node.value)
    with suppress(ValueError, TypeError, RecursionError, YAMLError):
        return plain(reader.load(text))
    return None


def _base_path(holders: Sequence[object], url: str) -> str:
    """Give the path of the first server that an operation, its path or the document names."""
    server = _mapping(next((each for holder in holders for each in _list(_mapping(holder).get("servers"))), None))
    address = _text(server.get("url") or _mapping(holders[-1]).get("basePath"))
    for name, variable in _mapping(server.get("variables")).items():
        address = address.replace(f"{{{name}}}", str(_mapping(variable).get("default", "")))
    path = posixpath.normpath("/" + re.sub(r"^([^/]*:)?//[^/]*", "", address).lstrip("/")).rstrip("/")
    mounted = urlsplit(url).path.rstrip("/")
    return path.removeprefix(mounted) if f"{path}/".startswith(f"{mounted}/") else path


def _scheme(raw: Mapping[str, Any], base: str) -> SecurityScheme | None:
    kind = _text(raw.get("scheme") if raw.get("type") == "http" else raw.get("type")).lower()
    if kind == "basic":
        return SecurityScheme("basic")
    if kind == "apikey":
        return SecurityScheme("key", _text(raw.get("name")), _text(raw.get("in")))
    if kind not in ("bearer", "oauth2", "openidconnect"):
        return None
    flow = raw if raw.get("flow") == "password" else _mapping(_mapping(raw.get("flows")).get("password"))
    token_url = _text(flow.get("tokenUrl"))
    is_ours = token_url and "//" not in token_url
    return SecurityScheme("bearer", token_path=urljoin(base + "/", token_url) if is_ours else "")


def _operation(method: str, path: str, item: Mapping[str, Any], document: Mapping[str, Any]) -> Operation:
    raw = _mapping(item[method.lower()])
    listed = map(_mapping, [*_list(item.get("parameters")), *_list(raw.get("parameters"))])
    given = {(_text(each.get("in")), _text(each.get("name"))): each for each in listed}
    parameters = tuple(
        Parameter(name, place, place == "path" or each.get("required") is True, Schema(_with_examples(each, each)))
        for (place, name), each in given.items()
        if name and place in ("path", "query", "header", "cookie")
    )
    media_type, body = _body(raw, given)
    replies = {
        status.replace("x", "X"): _reply(_mapping(reply)) for status, reply in _mapping(raw.get("responses")).items()
    }
    ways = [_mapping(way) for way in _list(raw.get("security", document.get("security")))]
    summary = _text(raw.get("summary") or raw.get("operationId"))
    protected, model, is_built_in = bool(ways) and all(ways), _text(raw.get("x-model")), raw.get("x-built-in") is True
    return Operation(method, path, summary, parameters, body, media_type, replies, protected, model, is_built_in)


def _body(raw: Mapping[str, Any], given: Mapping[tuple[str, str], Mapping[str, Any]]) -> tuple[str, Schema | None]:
    if content := _mapping(_mapping(raw.get("requestBody")).get("content")):
        media_type = min(content, key=lambda name: ("json" not in name, "urlencoded" not in name, len(name)))
        return media_type, Schema(_with_examples(_mapping(content[media_type])))
    if body := next((each for (place, _), each in given.items() if place == "body"), None):
        return "application/json", Schema(body.get("schema"))
    if fields := {name: each for (place, name), each in given.items() if place == "formData"}:
        has_file = any(each.get("type") == "file" for each in fields.values())
        required = [name for name, each in fields.items() if each.get("required")]
        schema = Schema({"type": "object", "properties": fields, "required": required})
        return "multipart/form-data" if has_file else "application/x-www-form-urlencoded", schema
    return "", None


def _reply(raw: Mapping[str, Any]) -> Schema | None:
    content = _mapping(raw.get("content"))
    holders = [raw, *(_mapping(content[name]) for kind in ("json", "*/*") for name in content if kind in name)]
    return next((Schema(each["schema"]) for each in holders if "schema" in each), None)


def _with_examples(holder: Mapping[str, Any], otherwise: object = None) -> object:
    """Give the schema of a parameter or a body, with the examples that stand beside it."""
    named = [_mapping(each).get("value") for each in _mapping(holder.get("examples")).values()]
    examples = [each for each in (holder.get("example"), *named) if each is not None]
    schema = holder.get("schema", otherwise)
    return {"allOf": [schema], "examples": examples} if examples else schema


def _merged(raw: object, depth: int = 0) -> dict[str, Any]:
    own = dict(_mapping(raw))
    parts = _list(own.pop("allOf", None))
    choices = _choices(own)
    real = [each for each in choices if _mapping(each).get("type") != "null"]
    if len(real) == 1:
        own = {key: value for key, value in own.items() if key not in ("anyOf", "oneOf")}
        own["nullable"] = own.get("nullable") or len(choices) > 1
        parts += real
    merged: dict[str, Any] = {}
    for part in (*(_merged(each, depth + 1) for each in parts if depth < 6), own):
        merged = _intersection(merged, part)
    return merged


def _intersection(one: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    """Give the keywords of a value that must fit both schemas."""
    both = {**one, **other, "required": [*_list(one.get("required")), *_list(other.get("required"))]}
    these, those = _mapping(one.get("properties")), _mapping(other.get("properties"))
    shared = {name: {"allOf": [these[name], those[name]]} for name in these if name in those}
    both["properties"] = {**these, **those, **shared}
    for key in one.keys() & other.keys():
        pair = one[key], other[key]
        if key.startswith(("min", "max")) and all(type(each) in (int, float) for each in pair):
            both[key] = max(pair) if key.startswith("min") else min(pair)
        elif key == "enum":
            both[key] = [each for each in _list(pair[0]) if each in _list(pair[1])]
        elif key == "items":
            both[key] = {"allOf": list(pair)}
    return both


def _choices(keywords: Mapping[str, Any]) -> list[Any]:
    return _list(keywords.get("anyOf") or keywords.get("oneOf"))


def _followed(node: object) -> object:
    """Follow a `$ref`. One that is broken, circular or leads elsewhere gives None."""
    try:
        return node.__subject__ if isinstance(node, jsonref.JsonRef) else node
    except (jsonref.JsonRefError, RecursionError, ValueError):
        return None


def _is_plain(value: object) -> bool:
    """Tell whether a value is JSON with no `$ref` in it."""
    if type(value) is dict:
        return all(map(_is_plain, value.values()))
    return all(map(_is_plain, value)) if type(value) is list else type(value) is not jsonref.JsonRef


def _mapping(node: object) -> dict[str, Any]:
    return found if isinstance(found := _followed(node), dict) else {}


def _list(node: object) -> list[Any]:
    return list(found) if isinstance(found := _followed(node), list) else []


def _text(node: object) -> str:
    return found if isinstance(found := _followed(node), str) else ""
