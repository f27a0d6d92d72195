"""Make the rows that report changed replies, each with a curl command and without secrets."""

import json
import re
import shlex
from collections.abc import Iterable

from pydantic import JsonValue

from loopd.redaction import MARK, Redactor
from loopd.state.events import ChangedField, ChangedReply
from loopd.traffic.calls import HttpRequest
from loopd.traffic.compare import OWN_HOST, OWN_URL
from loopd.traffic.slots import operation_of

STORED_VALUE_CHARS = 500
REDACTED_CHARS = 5000  # around what is stored of a long value, so that a secret there is seen whole
LEAD_CHARS = 40  # before the first difference of two long texts
CURL_BODY_BYTES = 2000
# curl sets these by itself.
_CLIENT_HEADERS = {"connection", "content-length", "transfer-encoding", "accept-encoding", "user-agent"}


def row(request: HttpRequest, source: str, fields: Iterable[ChangedField], redactor: Redactor) -> ChangedReply:
    """Make the row for one request, with no secret in it."""
    return ChangedReply(
        method=request.method,
        path=_clean_path(request.path, redactor),
        source=_clean(source, redactor),
        fields=tuple(_clean_field(field, redactor) for field in fields),
        curl=curl(request, redactor),
        operation=_clean(operation_of(request), redactor),
    )


def _clean(text: str, redactor: Redactor) -> str:
    return re.sub("[\ud800-\udfff]", "\ufffd", redactor.text(text))


def _clean_field(field: ChangedField, redactor: Redactor) -> ChangedField:
    before, after = field.before, field.after
    if isinstance(before, str) and isinstance(after, str) and max(len(before), len(after)) > 3 * LEAD_CHARS:
        before, after = _where_they_differ(field.at, before, after, redactor)
    else:
        before, after = (_clean_value(field.at, value, redactor) for value in (before, after))
    return ChangedField(
        at=_clean(field.at, redactor), before=_bounded(before), after=_bounded(after), absent=field.absent
    )


def _where_they_differ(name: str, before: str, after: str, redactor: Redactor) -> tuple[str, str]:
    """Leave out a long beginning that two texts share."""
    start = max(_shared(before, after) - REDACTED_CHARS, 0)
    texts = [
        _clean(redactor.field(name, each[start : start + 2 * REDACTED_CHARS]), redactor) for each in (before, after)
    ]
    shared = _shared(*texts)
    if shared > 2 * LEAD_CHARS:
        texts = ["..." + each[shared - LEAD_CHARS :] for each in texts]
    return _cut(texts[0], STORED_VALUE_CHARS), _cut(texts[1], STORED_VALUE_CHARS)


def _shared(one: str, other: str) -> int:
    """Count the characters that both begin with."""
    shortest = min(len(one), len(other))
    return next((n for n in range(shortest) if one[n] != other[n]), shortest)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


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
    return _cut(_clean(redactor.field(name, value[: most + REDACTED_CHARS]), redactor), most)


def _clean_path(path: str, redactor: Redactor) -> str:
    return _clean(redactor.body(path), redactor)


def _clean_body(body: str, redactor: Redactor) -> str:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        return _clean(redactor.body(body), redactor)
    cleaned = _clean_value("", parsed, redactor, most=len(body) + len(MARK))
    return body if cleaned == parsed else json.dumps(cleaned)


def curl(request: HttpRequest, redactor: Redactor) -> str:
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
