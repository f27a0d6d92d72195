"""This gives the schemas of a model's reply, and reads a reply out of the model's text."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from loopd import extra_requests
from loopd.fixers.llm.anchors import Anchor
from loopd.fixers.llm.messages import Schema
from loopd.patch.gate import MAX_EDITS
from loopd.patch.values import AnyEdit, Edit, Patch, Refused, WholeFile

MAX_OBJECTS = 500
_EDIT_KEYS = ("file", "old_string", "new_string")
_STALE_KEYS = ("stale", "stale_invariant")
_FORM_KEYS = (*_EDIT_KEYS, *_STALE_KEYS, "edits", "read", "submit", "cannot_fix")
_WORD_KEYS = ("commit_message", "reasoning", "summary")
_LANDMARK = re.compile(r'</?think(?:ing)?>|(?:\[\s*)?\{\s*"')
_THOUGHT_END = re.compile(r"</think(?:ing)?>")
_FLAT_OBJECT = re.compile(r"[^{}\[]{0,500}\}")
_FRESH_START = re.compile(r"\n```|</think(?:ing)?>")
_UNUSED = re.compile(r"(?:|false|no|none|null|n/?a|not stale|-)\.?", re.IGNORECASE)  # a strict schema wants every key
_TEXT: Schema = {"type": "string"}


@dataclass(frozen=True)
class CannotFix:
    reason: str


@dataclass(frozen=True)
class Stale:
    reason: str


@dataclass(frozen=True)
class Read:
    names: tuple[str, ...]


@dataclass(frozen=True)
class Try:
    patch: Patch


@dataclass(frozen=True)
class Submit:
    """The patch of the latest trial is the answer, with these words if there are any."""

    commit_message: str
    reasoning: str


Reply = Patch | CannotFix | Stale | Read | Try | Submit


def schema(anchors: Sequence[Anchor], single_edit_only: bool, trials: bool) -> Schema:
    """Build the schema of a reply.

    Without anchors it is one flat object, which is all that hosted strict modes accept.
    With them each form is an alternative, so that a weak model is not made to fill in the forms that it does not
    use, and a strong one can still quote any text under `edits`.
    """
    edit = dict.fromkeys(_EDIT_KEYS, _TEXT)
    words = {"commit_message": _TEXT, "summary": _TEXT}
    edits = {"edits": {"type": "array", "items": strict_object({**edit, "content": _TEXT})}}
    requests = {"requests": extra_requests.SCHEMA}
    read = {"read": {"type": "array", "items": _TEXT}}
    cannot_fix = {"cannot_fix": _TEXT}
    stale = {"stale": _TEXT}
    trial, submit = ({key: {"type": "boolean"}} if trials else {} for key in ("trial", "submit"))
    if anchors:
        edit["file"] = {**_TEXT, "enum": list(dict.fromkeys(anchor.file for anchor in anchors))}
        edit["old_string"] = {**_TEXT, "enum": list(dict.fromkeys(anchor.text for anchor in anchors))}
    if single_edit_only:
        return strict_object({**edit, **words})
    if anchors:
        forms = ({**edit, **words}, {**edits, **words, **trial}, read, submit, cannot_fix, stale)
        return {"anyOf": [strict_object(form) for form in forms if form]}
    return strict_object({**edit, **edits, **words, **requests, **trial, **submit, **read, **cannot_fix, **stale})


def strict_object(properties: Mapping[str, object]) -> Schema:
    return {"type": "object", "properties": {**properties}, "required": [*properties], "additionalProperties": False}


def parse(text: str, place: Callable[[Edit], Edit] = lambda edit: edit) -> Reply:
    """Read a reply, or raise Refused. Its shape and surroundings may vary, but JSON is never repaired."""
    fields = last_object(text, _FORM_KEYS, "a patch")
    explanation = _string(fields, "reasoning") or _string(fields, "summary")
    listed = fields.get("edits") or []
    if not isinstance(listed, list) or len(listed) > MAX_EDITS:
        raise _refuse(f"edits must be a list of at most {MAX_EDITS} objects")
    given = filter(None, (_edit(item, is_listed=item is not fields) for item in (fields, *listed)))
    edits = tuple(dict.fromkeys(place(edit) if isinstance(edit, Edit) else edit for edit in given))
    if edits:
        patch = Patch(
            edits, _string(fields, "commit_message") or f"Fix {edits[0].file}", explanation, _requests(fields)
        )
        return Try(patch) if _is_set(fields, "trial") else patch
    if _is_set(fields, "submit"):
        return Submit(_string(fields, "commit_message"), explanation)
    names = fields.get("read")
    if wanted := [name for name in (names if isinstance(names, list) else [names]) if isinstance(name, str) and name]:
        return Read(tuple(_valid(name) for name in dict.fromkeys(wanted)))
    reason = _string(fields, "reason") or explanation
    for key in _STALE_KEYS:
        said = fields.get(key)
        if isinstance(said, dict) and (inner := _string(said, "reason")):
            return Stale(inner)
        if _is_set(fields, key):
            return Stale(reason or _string(fields, "cannot_fix") or "No reason given.")
        if not _UNUSED.fullmatch(_string(fields, key)):
            return Stale(_string(fields, key))
    if fields.get("cannot_fix") is True or _string(fields, "cannot_fix"):
        return CannotFix(_string(fields, "cannot_fix") or reason or "No reason given.")
    raise _refuse("the reply has no edit: give file, old_string and new_string")


def last_object(text: str, keys: Collection[str], what: str) -> Mapping[str, object]:
    """Find the model's last object that has one of these keys, outside its thinking. Earlier objects are drafts."""
    found: Mapping[str, object] | str = f"the reply holds no JSON object with {what}" if text else "the reply is empty"
    reply_key = re.compile("|".join(f'"{re.escape(key)}"' for key in (*keys, *_WORD_KEYS)))
    position = 0
    for _ in range(MAX_OBJECTS):
        if not (mark := _LANDMARK.search(text, position)):
            if isinstance(found, str):
                raise _refuse(found)
            return found
        position = mark.end()
        if mark[0].startswith("</"):  # some chat templates open the thought themselves
            found = "the reply holds no JSON object after its thinking"
        elif mark[0].startswith("<"):
            position = end.end() if (end := _THOUGHT_END.search(text, position)) else len(text)
        else:
            try:
                value, position = json.JSONDecoder().raw_decode(text, mark.start())
            except (ValueError, RecursionError) as error:
                if (aside := _FLAT_OBJECT.match(text, position)) and not reply_key.search(f'"{aside[0]}'):
                    continue  # prose that quotes some other JSON loosely
                # Skip all of it: one whole edit inside a broken list would be half a patch.
                position = end.start() if (end := _FRESH_START.search(text, position)) else len(text)
                if reply_key.search(text, mark.start(), position):
                    found = f"the reply is not valid JSON ({error})"
                continue
            if isinstance(value, list):
                value = value[0] if len(value) == 1 else {"edits": value} if "file" in value[0] else {}
            if any(key in value for key in keys):
                found = value
    raise _refuse(f"the reply holds more than {MAX_OBJECTS} JSON objects")


def _edit(item: object, is_listed: bool) -> AnyEdit | None:
    """Read one edit, or give None if its fields are left empty."""
    if not isinstance(item, dict):
        raise _refuse("each of edits must be an object with file, old_string and new_string")
    is_anchored = item.get("old_string") or item.get("new_string")
    # A strict schema asks for every key, so an empty content alone does not mean an empty file.
    is_empty_file = item.get("content") == "" and item.get("file") and (is_listed or "old_string" not in item)
    if item.get("content") or (is_empty_file and not is_anchored):
        if is_anchored or not (isinstance(item.get("file"), str) and isinstance(item["content"], str)):
            raise _refuse("a whole file needs file and content, as strings, and no old_string or new_string")
        return WholeFile(_valid(item["file"]), _valid(item["content"]))
    if not is_anchored:
        return None
    if wrong := [key for key in _EDIT_KEYS if not isinstance(item.get(key), str)]:
        raise _refuse(f"an edit needs {' and '.join(wrong)}, as a string")
    return Edit(*(_valid(item[key]) for key in _EDIT_KEYS))


def _requests(fields: Mapping[str, object]) -> tuple[extra_requests.ExtraRequest, ...]:
    try:
        return extra_requests.from_json(fields.get("requests") or None)
    except extra_requests.BadRequest as error:
        raise _refuse(str(error)) from None


def _is_set(fields: Mapping[str, object], key: str) -> bool:
    return fields.get(key) is True or _string(fields, key).lower() in ("true", "yes")


def _string(fields: Mapping[str, object], key: str) -> str:
    value = fields.get(key)
    return value.encode(errors="replace").decode().strip() if isinstance(value, str) else ""


def _valid(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise _refuse("the reply holds half of a surrogate pair, which is not text") from None
    return text


def _refuse(reason: str) -> Refused:
    return Refused("reply", reason)
