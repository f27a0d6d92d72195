"""This gives the schemas of a model's reply, and reads a reply out of the model's text."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from loopd.fixers.llm.anchors import Anchor
from loopd.fixers.llm.messages import Schema
from loopd.patch.values import Edit, Patch, Refused

MAX_OBJECTS = 500
MAX_EDITS = 20
_EDIT_KEYS = ("file", "old_string", "new_string")
_STALE_KEYS = ("stale", "stale_invariant")
_FORM_KEYS = (*_EDIT_KEYS, *_STALE_KEYS, "edits", "read", "cannot_fix")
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


Reply = Patch | CannotFix | Stale | Read


def schema(anchors: Sequence[Anchor], single_edit_only: bool) -> Schema:
    """Build the schema of a reply.

    Without anchors it is one flat object, which is all that hosted strict modes accept.
    With them each form is an alternative, so that a weak model is not made to fill in the forms that it does not
    use, and a strong one can still quote any text under `edits`.
    """
    edit = dict.fromkeys(_EDIT_KEYS, _TEXT)
    words = {"commit_message": _TEXT, "summary": _TEXT}
    edits = {"edits": {"type": "array", "items": strict_object(edit)}}
    read = {"read": {"type": "array", "items": _TEXT}}
    cannot_fix = {"cannot_fix": _TEXT}
    stale = {"stale": _TEXT}
    if anchors:
        edit["file"] = {**_TEXT, "enum": list(dict.fromkeys(anchor.file for anchor in anchors))}
        edit["old_string"] = {**_TEXT, "enum": list(dict.fromkeys(anchor.text for anchor in anchors))}
    if single_edit_only:
        return strict_object({**edit, **words})
    if anchors:
        forms = ({**edit, **words}, {**edits, **words}, read, cannot_fix, stale)
        return {"anyOf": [strict_object(form) for form in forms]}
    return strict_object({**edit, **edits, **words, **read, **cannot_fix, **stale})


def strict_object(properties: Mapping[str, object]) -> Schema:
    return {"type": "object", "properties": {**properties}, "required": [*properties], "additionalProperties": False}


def parse(text: str, place: Callable[[Edit], Edit] = lambda edit: edit) -> Reply:
    """Read a reply, or raise Refused. Its shape and surroundings may vary, but JSON is never repaired."""
    fields = last_object(text, _FORM_KEYS, "a patch")
    explanation = _string(fields, "reasoning") or _string(fields, "summary")
    listed = fields.get("edits") or []
    if not isinstance(listed, list) or len(listed) > MAX_EDITS:
        raise _refuse(f"edits must be a list of at most {MAX_EDITS} objects")
    edits = tuple(dict.fromkeys(place(edit) for item in (fields, *listed) if (edit := _edit(item))))
    if edits:
        return Patch(edits, _string(fields, "commit_message") or f"Fix {edits[0].file}", explanation)
    names = fields.get("read")
    if wanted := [name for name in (names if isinstance(names, list) else [names]) if isinstance(name, str) and name]:
        return Read(tuple(_valid(name) for name in dict.fromkeys(wanted)))
    reason = _string(fields, "reason") or explanation
    for key in _STALE_KEYS:
        said = fields.get(key)
        if isinstance(said, dict) and (inner := _string(said, "reason")):
            return Stale(inner)
        if said is True or _string(fields, key).lower() in ("true", "yes"):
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


def _edit(item: object) -> Edit | None:
    """Read one edit, or give None if its fields are left empty."""
    if not isinstance(item, dict):
        raise _refuse("each of edits must be an object with file, old_string and new_string")
    if not item.get("old_string") and not item.get("new_string"):
        return None
    if wrong := [key for key in _EDIT_KEYS if not isinstance(item.get(key), str)]:
        raise _refuse(f"an edit needs {' and '.join(wrong)}, as a string")
    return Edit(*(_valid(item[key]) for key in _EDIT_KEYS))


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
