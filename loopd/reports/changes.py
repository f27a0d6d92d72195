"""This writes the replies that a change of code altered: for a terminal, as Markdown and as JSON.

Rows are made by `row`, which takes their secrets out. The renderers only keep foreign text from passing for ours.
"""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from pydantic import JsonValue

from loopd.redaction import MARK, Redactor
from loopd.state.events import ChangedField, ChangedReply, Unreached
from loopd.text import block, code, count, one_line, printable
from loopd.traffic.calls import HttpRequest
from loopd.traffic.compare import OWN_HOST, OWN_URL

MOST_CHANGES = 20
MOST_FIELDS = 8
MOST_FILES = 25
VALUE_CHARS = 120
STORED_VALUE_CHARS = 500
CURL_BODY_BYTES = 2000
# curl sets these by itself.
_CLIENT_HEADERS = {"connection", "content-length", "transfer-encoding", "accept-encoding", "user-agent"}


def row(
    request: HttpRequest, source: str, fields: Iterable[ChangedField], similar: int, redactor: Redactor
) -> ChangedReply:
    """Make the row for one request, with no secret in it."""
    return ChangedReply(
        method=request.method,
        path=_clean_path(request.path, redactor),
        source=_clean(source, redactor),
        fields=tuple(_clean_field(field, redactor) for field in fields),
        curl=_curl(request, redactor),
        similar=similar,
    )


def as_json(changes: Sequence[ChangedReply], unreached: Sequence[Unreached] = ()) -> dict[str, Any]:
    return {
        "changes": [change.model_dump(mode="json") for change in changes],
        "unreached": [each.model_dump(mode="json") for each in unreached],
    }


def lines(
    changes: Sequence[ChangedReply], unreached: Sequence[Unreached] = (), indent: str = "", most: int = MOST_CHANGES
) -> Iterator[tuple[str, str]]:
    """Give lines for a terminal, each with its style."""
    for change in changes[:most]:
        yield f"{indent}Changed: {one_line(f'{change.method} {change.path}')}{_similar(change)}", "bold yellow"
        yield f"{indent}  from {one_line(change.source)}", "dim"
        for field in change.fields[:MOST_FIELDS]:
            yield f"{indent}  {one_line(field.at)}: {_value(field.before)} -> {_value(field.after)}", ""
        if rest := change.fields[MOST_FIELDS:]:
            yield f"{indent}  and {count(len(rest), 'more field')}", "dim"
        if change.curl:
            yield f"{indent}  {_flat(change.curl)}", "cyan"
    if changes[most:]:
        yield f"{indent}And {count(len(changes) - most, 'more change')}, which --json lists.", "yellow"
    for each in unreached[:MOST_FILES]:
        yield f"{indent}Not reached: {one_line(each.file)}{_places(each)}", "yellow"
    if unreached[MOST_FILES:]:
        yield f"{indent}Not reached: {count(len(unreached) - MOST_FILES, 'more file')}", "yellow"


def markdown(
    changes: Sequence[ChangedReply], unreached: Sequence[Unreached] = (), most: int = MOST_CHANGES
) -> Iterator[str]:
    """Give the items of a Markdown list. Each is whole, so the list may be cut between any two."""
    for change in changes[:most]:
        item = [f"- Changed reply: {code(f'{change.method} {change.path}')}{_similar(change)}"]
        item[0] += f", from {code(change.source)}"
        item += [block(_flat(change.curl), "sh")] * bool(change.curl)
        for field in change.fields[:MOST_FIELDS]:
            item.append(f"  - {code(field.at)} was {code(_value(field.before))}, and is {code(_value(field.after))}")
        if rest := change.fields[MOST_FIELDS:]:
            item.append(f"  - And {count(len(rest), 'more field')}")
        yield "\n".join(item)
    if changes[most:]:
        yield f"- And {count(len(changes) - most, 'more change')}, which `--json` lists."
    for each in unreached[:MOST_FILES]:
        yield f"- Changed, but not reached by any request: {code(each.file)}{_places(each)}"
    if unreached[MOST_FILES:]:
        yield f"- And {count(len(unreached) - MOST_FILES, 'more file')} that no request reached."


def tally(changes: Sequence[ChangedReply]) -> str:
    """Count the changes, as in "2 changes, shown by 5 requests"."""
    if not changes:
        return "no reply changed"
    shown = sum(1 + change.similar for change in changes)
    return f"{count(len(changes), 'change')}, shown by {count(shown, 'request')}"


def _similar(change: ChangedReply) -> str:
    return f" (and {count(change.similar, 'similar request')})" if change.similar else ""


def _value(value: JsonValue) -> str:
    text = _flat(json.dumps(value, ensure_ascii=False))
    return text if len(text) <= VALUE_CHARS else text[: VALUE_CHARS - 3] + "..."


def _flat(text: str) -> str:
    """Keep text on one line, with its spaces as they are."""
    return printable(text).replace("\n", " ")


def _places(unreached: Unreached) -> str:
    if not unreached.lines:
        return ""
    runs = [[line for _, line in run] for _, run in groupby(enumerate(unreached.lines), lambda at: at[1] - at[0])]
    listed = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f", line{'s' * (len(unreached.lines) > 1)} {one_line(listed)}"


# Taking secrets out.


def _clean(text: str, redactor: Redactor) -> str:
    return re.sub("[\ud800-\udfff]", "\ufffd", redactor.text(text))


def _clean_field(field: ChangedField, redactor: Redactor) -> ChangedField:
    before, after = (_clean_value(field.at, value, redactor) for value in (field.before, field.after))
    return ChangedField(at=_clean(field.at, redactor), before=_bounded(before), after=_bounded(after))


def _bounded(value: JsonValue) -> JsonValue:
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else ""
    return value if len(text) <= 4 * STORED_VALUE_CHARS else text[: STORED_VALUE_CHARS - 3] + "..."


def _clean_value(name: str, value: JsonValue, redactor: Redactor, most: int = STORED_VALUE_CHARS) -> JsonValue:
    """Redact a value, which may be known for a secret only by its name. Cut it afterwards, or half would show."""
    if isinstance(value, dict):
        return {_clean(key, redactor): _clean_value(key, each, redactor, most) for key, each in value.items()}
    if isinstance(value, list):
        return [_clean_value(name, each, redactor, most) for each in value]
    if not isinstance(value, str) or not value:
        return value
    text = _clean(redactor.field(name, value), redactor)
    return text if len(text) <= most else text[: most - 3] + "..."


def _clean_path(path: str, redactor: Redactor) -> str:
    return _clean(redactor.body(path), redactor)


def _clean_body(body: str, redactor: Redactor) -> str:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        return _clean(redactor.body(body), redactor)
    cleaned = _clean_value("", parsed, redactor, most=len(body) + len(MARK))
    return body if cleaned == parsed else json.dumps(cleaned)


def _curl(request: HttpRequest, redactor: Redactor) -> str:
    path = _clean_path(request.path, redactor)
    words = ["curl", "-i", *(["--globoff"] if re.search(r"[\[\]{}]", path) else [])]
    if request.method == "HEAD":
        words.append("--head")
    elif request.method != "GET" or request.body:
        words += ["-X", _word(request.method)]
    words.append(f'"$TARGET_URL"{_word(path)}')
    for name, value in request.headers:
        if name not in _CLIENT_HEADERS and (name, value) not in (("accept", "*/*"), ("host", OWN_HOST)):
            shown = _clean_value(name, value, redactor)
            words += ["-H", _word(f"{name}: {shown}" if shown else f"{name};")]
    if len(request.body) > CURL_BODY_BYTES or re.search(rb"[\x00-\x08]", request.body):
        words += ["--data-binary", f"@body-of-{len(request.body)}-bytes"]
    elif request.body:
        words += ["--data-raw", _word(_clean_body(request.body.decode(errors="replace"), redactor))]
    return " ".join(words)


def _word(text: str) -> str:
    """Quote one word for the shell, on one line."""
    if OWN_URL in text:
        return f'"{OWN_URL}"'.join(part and _word(part) for part in text.split(OWN_URL))
    if text.isprintable() and "##[" not in text:
        return shlex.quote(text)
    escaped = text.encode(errors="replace").decode("latin-1").encode("unicode_escape").decode()
    return "$'" + escaped.replace("'", "\\'").replace("##[", "#\\x23[") + "'"
