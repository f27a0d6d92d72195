"""Write a test that sends the requests of one start again, and pins what the last of them was answered."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from loopd.drafts.inputs import is_id_name
from loopd.drafts.source import Source, literal, subscripts
from loopd.state.events import ChangedField
from loopd.traffic.calls import HttpReply, HttpRequest, header
from loopd.traffic.compare import OWN_HOST, OWN_URL, Sample, is_opaque, leaves, words
from loopd.traffic.dynamic_values import MAX_LEAVES, SEARCHED_CHARS, random_names, request_text
from loopd.traffic.slots import FIXED_HEADERS, READS, parsed_json

MAX_ASSERTIONS = 5
MAX_VALUE_CHARS = 1000
LEAD_CHARS = 24  # of a page, by which a token in it is found
_VERBS = ("GET", "POST", "PUT", "PATCH", "DELETE")


class RequestWriter:
    """Writes each request so that it takes its ids, tokens and cookies from the replies before it."""

    def __init__(self, given: Mapping[str, str]) -> None:
        """Take the texts that are not to be written out, each with the expression that gives it."""
        self._long = {OWN_URL: "api.base_url", **given}  # these are replaced wherever they stand
        self._short: dict[str, str] = {}  # and these only where an id would
        self._names: dict[str, str] = {}
        self._lines: list[str] = []

    def send(self, sample: Sample, name: str) -> None:
        for made_up in random_names(sample.request):
            if not any(made_up in value for value in self._long):
                fresh = "str(uuid.uuid4())" if "-" in made_up else f"uuid.uuid4().hex[:{len(made_up)}]"
                self._long[made_up] = self._variable(fresh, is_shared=False)
        call = self._call(sample.request)
        self._lines.append(f"{name} = {call}")
        if sample.reply:
            self._learn(sample.request, sample.reply, name)

    def lines(self, assertions: Sequence[str]) -> list[str]:
        """Give the test's body, in which only the replies that are used have a name."""
        body = [*self._lines, *assertions]
        used = set(re.findall(r"\b(reply\d+)\.", "\n".join(body)))
        return [re.sub(r"^(reply\d+) = ", lambda found: found[0] * (found[1] in used), line) for line in body]

    def _learn(self, request: HttpRequest, reply: HttpReply, name: str) -> None:
        body = parsed_json(reply.body)
        for path, value in islice(leaves(body), MAX_LEAVES) if body else ():
            expression, text = f"{name}.json(){subscripts(path)}", str(value)
            if isinstance(value, str) and is_opaque(value) and value not in request_text(request):
                self._long.setdefault(value, expression)
            elif path and is_id_name(str(path[-1])) and request.method not in READS and len(path) < 3:
                self._short.setdefault(text, expression)
        for number, cookie in enumerate(value for key, value in reply.headers if key == "set-cookie"):
            self._long[cookie.partition(";")[0]] = f'{name}.headers.get_all("set-cookie")[{number}].partition(";")[0]'
        if last := header(reply.headers, "location").rstrip("/").rpartition("/")[2]:
            known = self._long if is_opaque(last) else self._short if last.isdigit() else {}
            known.setdefault(last, f'{name}.headers["location"].rstrip("/").rpartition("/")[2]')
        page = "" if body else reply.body[:SEARCHED_CHARS].decode(errors="replace")
        for word in filter(is_opaque, words(page)):
            if lead := page.partition(word)[0][-LEAD_CHARS:].rpartition("\n")[2]:
                self._long.setdefault(word, f"{name}.text.partition({literal(lead)})[2][:{len(word)}]")

    def _call(self, request: HttpRequest) -> str:
        parts = re.split("([/?=&])", request.path)
        path = "".join(self._part(part, n > 0 and parts[n - 1] == "/") for n, part in enumerate(parts))
        arguments: list[str] = [_formatted(path)]
        headers = {name: value for name, value in request.headers if name not in FIXED_HEADERS and value != "*/*"}
        if (body := parsed_json(request.body)) is not None and "json" in headers.get("content-type", ""):
            arguments.append(f"json={literal(self._json(body, ''))}")
            headers = {name: value for name, value in headers.items() if value != "application/json"}
        elif request.body:
            arguments.append(f'content={self._text(request.body.decode("latin-1"))}.encode("latin-1")')
        if headers:
            arguments.append(f"headers={literal({name: self._text(value) for name, value in headers.items()})}")
        if request.method in _VERBS:
            return f"api.{request.method.lower()}({', '.join(arguments)})"
        return f"api.request({literal(request.method)}, {', '.join(arguments)})"

    def _json(self, value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: self._json(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [self._json(each, key) for each in value]
        if is_id_name(key) and str(value) in self._short:
            return Source(self._variable(self._short[str(value)]))
        return self._text(value) if isinstance(value, str) else value

    def _part(self, text: str, may_be_an_id: bool) -> str:
        return (
            f"\0{self._variable(self._short[text])}\0" if may_be_an_id and text in self._short else self._marked(text)
        )

    def _text(self, text: str) -> Source:
        return _formatted(self._marked(text))

    def _marked(self, text: str) -> str:
        """Put the name of a variable, between two NULs, in the place of each value that changes from run to run."""
        if used := sorted((value for value in self._long if value in text), key=len, reverse=True):
            pattern = "|".join(map(re.escape, used))
            return re.sub(pattern, lambda found: f"\0{self._variable(self._long[found[0]])}\0", text)
        return text

    def _variable(self, expression: str, is_shared: bool = True) -> str:
        if not (is_shared and expression in self._names):
            name = f"value{len({*self._names.values()}) + 1}"
            self._names |= {name: name, expression: name}
            self._lines.append(f"{name} = {expression}")
        return self._names[expression]


def assertions(sample: Sample, fields: Sequence[ChangedField], side: str) -> list[str]:
    """Pin a reply's status and, unless that is what changed, its changed fields. `side` is "before" or "after"."""
    lines = [f"assert reply.status_code == {sample.status}, reply.text"]
    if (reply := sample.reply) and all(field.at != "/status" for field in fields):
        lines += islice((line for field in fields for line in _assertion(reply, field, side)), MAX_ASSERTIONS)
    return lines


def _assertion(reply: HttpReply, field: ChangedField, side: str) -> Iterator[str]:
    value, other = (field.before, field.after) if side == "before" else (field.after, field.before)
    is_absent, text = field.absent == side, json.dumps(value)
    if len(text) > MAX_VALUE_CHARS or OWN_URL in text or OWN_HOST in text:
        return
    _, part, *keys = (key.replace("~1", "/").replace("~0", "~") for key in field.at.split("/"))
    if part == "headers":
        yield f"assert reply.headers[{literal(keys[0])}] {'is None' if is_absent else f'== {literal(value)}'}"
    elif (holder := parsed_json(reply.body)) is None:
        line = other if is_absent else value
        yield f"assert {literal(line.strip() if isinstance(line, str) else text)} {'not ' * is_absent}in reply.text"
    else:
        yield from _json_assertion(holder, keys, value, is_absent)


def _json_assertion(holder: Any, keys: Sequence[str], value: Any, is_absent: bool) -> Iterator[str]:
    path: list[str | int] = []
    with suppress(LookupError, TypeError, ValueError):
        for number, key in enumerate(keys, 1):
            at = f"reply.json(){subscripts(path)}"
            if number == len(keys) and (is_absent or (key == "length" and isinstance(holder, list))):
                is_list = isinstance(holder, list)
                yield f"assert len({at}) == {len(holder)}" if is_list else f"assert {literal(key)} not in {at}"
                return
            path.append((0 if key == "*" else int(key)) if isinstance(holder, list) else key)
            holder = holder[path[-1]]
        operator = "is" if value is None or isinstance(value, bool) else "=="
        yield f"assert reply.json(){subscripts(path)} {operator} {literal(value)}"


def _formatted(marked: str) -> Source:
    parts = marked.split("\0")
    if len(parts) == 1:
        return Source(literal(marked))
    if len(parts) == 3 and not parts[0] + parts[2]:
        return Source(parts[1])
    parts[::2] = (part.replace("{", "{{").replace("}", "}}") for part in parts[::2])
    parts[1::2] = (f"{{{name}}}" for name in parts[1::2])
    return Source(f"f{literal(''.join(parts))}")
