"""Name the operation of a GraphQL or JSON-RPC request, since all of them share one path."""

import re
from collections.abc import Iterator
from typing import Any

ENVELOPE = ("query", "operationName", "jsonrpc", "method", "id")  # the keys that are no argument of the operation
_MAX_QUERY_CHARS = 20_000
_DOCUMENT = re.compile(r"\s*(?:\{|(?:query|mutation|subscription|fragment)\b[^{}]*\{)")
_IGNORED = re.compile(r'"""(?s:.*?)"""|"(?:[^"\\\n]|\\.)*"|#.*')
_TOKEN = re.compile(r"\.\.\.\s*(?:on\s+)?\w*|[@$]?\w+(?:\s*:)?|[{}()]")


def operation(message: Any) -> str:
    """Give the method of a JSON-RPC call, or the root fields of a GraphQL query. For any other message, give ""."""
    if isinstance(message, list):  # a batch
        return ",".join(sorted({operation(each) for each in message[:50] if isinstance(each, dict)} - {""}))
    if not isinstance(message, dict):
        return ""
    method, query, name = (message.get(key) for key in ("method", "query", "operationName"))
    if isinstance(method, str) and ("jsonrpc" in message or {"params", "id"} <= message.keys()):
        return method[:100]
    name = name if isinstance(name, str) else ""
    if isinstance(query, str) and _DOCUMENT.match(document := _IGNORED.sub(" ", query[:_MAX_QUERY_CHARS])):
        return ",".join(sorted(set(_root_fields(document, name))))[:100] or name[:100]
    return name[:100] if "extensions" in message else ""  # a persisted query


def has_errors(body: Any) -> bool:
    """Tell whether the reply to an operation reports a failure, which both protocols do with the status 200."""
    replies = body if isinstance(body, list) else [body]
    return any(isinstance(each, dict) and (each.get("errors") or each.get("error")) for each in replies)


def _root_fields(document: str, chosen: str) -> Iterator[str]:
    opened: list[str] = []
    head: list[str] = []  # the words before a definition's first brace, as in `query Prices`
    for token in _TOKEN.findall(document):
        if token in ("{", "("):
            opened.append(token)
        elif token in ("}", ")"):
            head, opened = [] if opened == ["{"] else head, opened[:-1]
        elif not opened:
            head.append(token)
        elif opened == ["{"] and token.isidentifier() and token != "__typename" and _is_run(head, chosen):
            yield token


def _is_run(head: list[str], chosen: str) -> bool:
    return head[:1] != ["fragment"] and (not chosen or head[1:2] in ([], [chosen]))
