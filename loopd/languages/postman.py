"""Read Postman collections of format 2.0 and 2.1, and their environments, as newman does."""

import json
import json.decoder
import json.scanner
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from loopd.languages.language import TitledTest
from loopd.redaction import MARK, Redactor

VARIABLE = re.compile(r"\{\{([^{}]+)\}\}")
_OLD_STYLE_TEST = re.compile(r"""\btests\s*\[\s*(["'])((?:(?!\1).)*)\1\s*\]\s*=(?!=)""")
_PLAIN_HEADER = re.compile(r"accept.*|content-.*|if-.*|prefer|range", re.IGNORECASE)


@dataclass(frozen=True)
class PostmanRequest:
    path: tuple[str, ...]  # its folders, then its own name
    first_line: int
    last_line: int
    method: str
    url: str
    headers: tuple[tuple[str, str], ...]
    body: str
    before: str  # the scripts of its collection, its folders and itself
    after: str

    @property
    def name(self) -> str:
        return " / ".join(self.path)

    @property
    def scripts(self) -> str:
        return f"{self.before}\n{self.after}"

    @property
    def only_reads(self) -> bool:
        return self.method in ("GET", "HEAD", "OPTIONS") and "sendRequest" not in self.scripts

    @cached_property
    def assertions(self) -> list[TitledTest]:
        from loopd.languages.script_tests import scan  # noqa: PLC0415  a pytest run should not load the parser

        tests = scan(self.scripts).tests
        return [*tests, *(TitledTest(title, 0, 0, "") for _, title in _OLD_STYLE_TEST.findall(self.scripts))]

    def skips(self, title: str) -> bool:
        titled = [each for each in self.assertions if each.is_titled(title)]
        return bool(titled) and all(each.text.startswith("test . skip") for each in titled)

    def as_text(self) -> str:
        """Write the request out to be read, without its saved replies, or the logins that were typed into it."""
        headers = (
            f"{name}: {value if _PLAIN_HEADER.fullmatch(name) or VARIABLE.search(value) else MARK}"
            for name, value in self.headers
        )
        parts = [
            f"// Postman request: {self.name}",
            f"{self.method} {Redactor().body(self.url)}",
            *headers,
            Redactor().body(self.body),
            self.before and f"// Before the request:\n{self.before}",
            self.after and f"// After the reply:\n{self.after}",
        ]
        return "\n".join(filter(None, parts)) + "\n"


@dataclass(frozen=True)
class PostmanCollection:
    name: str
    requests: tuple[PostmanRequest, ...]
    variables: dict[str, str]


class _PlacedObject(dict[str, Any]):
    """A JSON object that knows where its text starts and ends."""

    span = (0, 0)


@lru_cache(maxsize=8)
def collection_in(text: str) -> PostmanCollection | None:
    """Read a collection, or give None if the text is something else."""
    if '"item"' not in text or '"info"' not in text:
        return None
    document = _document(text, "collection")
    if not isinstance(document.get("info"), dict) or not isinstance(document.get("item"), list):
        return None
    requests = tuple(_requests([document], text))
    return PostmanCollection(_text(document["info"].get("name")), requests, dict(_pairs(document.get("variable"))))


def environment_in(text: str) -> dict[str, str] | None:
    """Read an environment's variables, or give None if the text is something else."""
    document = _document(text, "environment") if '"values"' in text and '"key"' in text else {}
    if not isinstance(document.get("values"), list) or document.get("_postman_variable_scope") == "globals":
        return None
    return dict(_pairs(document["values"]))


def _document(text: str, wrapper: str) -> dict[str, Any]:
    """Parse a file, and take off the wrapper that Postman's API puts around it."""

    def parse_object(state: tuple[str, int], *others: Any) -> tuple[_PlacedObject, int]:
        members, end = json.decoder.JSONObject(state, *others)  # type: ignore[attr-defined]
        placed = _PlacedObject(members)
        placed.span = (state[1], end)
        return placed, end

    # Only the scanner that is written in Python lets a caller see where an object stands.
    decoder: Any = json.JSONDecoder()
    decoder.parse_object = parse_object
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    try:
        document = decoder.decode(text)
    except (ValueError, RecursionError):
        return {}
    if not isinstance(document, dict):
        return {}
    return document[wrapper] if isinstance(document.get(wrapper), dict) else document


def _requests(parents: list[Any], text: str) -> Iterator[PostmanRequest]:
    for item in _objects(parents[-1].get("item")):
        chain = [*parents, item]
        if "item" in item:
            yield from _requests(chain, text)
            continue
        request = item["request"] if isinstance(item.get("request"), dict) else {"url": item.get("request")}
        first, last = (text.count("\n", 0, offset) + 1 for offset in item.span)
        yield PostmanRequest(
            tuple(_text(each.get("name") or each.get("id")) for each in chain[1:]),
            first,
            last,
            _text(request.get("method") or "GET").upper(),
            _url(request.get("url")),
            tuple(_pairs(request.get("header"))),
            _body(request.get("body")),
            _scripts(chain, "prerequest"),
            _scripts(chain, "test"),
        )


def _url(url: Any) -> str:
    """Join a URL's parts. newman sends what they say, even where `raw` says otherwise."""
    if not isinstance(url, dict):
        return _text(url)
    if not url.get("host"):
        return _text(url.get("raw"))
    scheme = f"{url['protocol']}://" if url.get("protocol") else ""
    port = f":{url['port']}" if url.get("port") else ""
    path = "/" + _text(url["path"], "/").removeprefix("/") if url.get("path") else ""
    query = "&".join(map("=".join, _pairs(url.get("query"))))
    return f"{scheme}{_text(url['host'], '.')}{port}{path}{query and '?'}{query}"


def _body(body: Any) -> str:
    content = body.get(_text(body.get("mode"))) if isinstance(body, dict) else None
    if isinstance(content, list):
        return json.dumps(dict(_pairs(content)))
    return json.dumps(content) if isinstance(content, dict) else _text(content)


def _scripts(chain: list[Any], kind: str) -> str:
    events = (event for each in chain for event in _objects(each.get("event")) if event.get("listen") == kind)
    scripts = (event.get("script") for event in events)
    return "\n".join(_text(each.get("exec") if isinstance(each, dict) else each) for each in scripts).strip()


def _objects(value: Any) -> list[Any]:
    """List the objects of an array, but for those that are switched off."""
    found = (each for each in value if isinstance(each, dict)) if isinstance(value, list) else ()
    return [each for each in found if "request" in each or (not each.get("disabled") and each.get("enabled", True))]


def _pairs(value: Any) -> Iterator[tuple[str, str]]:
    return ((_text(each.get("key") or each.get("id")), _text(each.get("value"))) for each in _objects(value))


def _text(value: Any, separator: str = "\n") -> str:
    if isinstance(value, list):
        return separator.join(map(_text, value))
    return "" if value is None else str(value)
