"""Checks that a patched file still parses, and outlines it before and after for the rules."""

import json
import re
import tomllib
from functools import lru_cache
from pathlib import PurePosixPath

from loopd.patch.editing import shown
from loopd.patch.outline import FALSE, TRUE, Change, Node, Outline
from loopd.patch.python_outline import outline_python
from loopd.patch.values import Refused

_LANGUAGES = {
    **dict.fromkeys((".py", ".pyi", ".pyw"), "python"),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), "javascript"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    **dict.fromkeys((".yaml", ".yml"), "yaml"),
    ".tsx": "tsx",
    ".json": "json",
    ".toml": "toml",
}
_UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)  # the last two: nested too deeply
_SWITCHES = {**dict.fromkeys(("true", "yes", "on"), TRUE), **dict.fromkeys(("false", "no", "off"), FALSE)}


def read_change(file: str, before: bytes, after: bytes) -> Change:
    language = _language(file, before)
    if not (old := _outline_before(language, before)):
        return Change(file, _outline("", before), _outline("", after))
    try:
        return Change(file, old, _outline(language, after))
    except _UNPARSABLE as error:
        problem = " ".join(str(error).replace("<unknown>, ", "").replace("<patch>, ", "").split())[:200]
        raise Refused("syntax", f"{file} would no longer parse: {problem or 'it is nested too deeply'}.") from None


def _language(file: str, data: bytes) -> str:
    if shebang := re.match(rb"#!.*\b(?:(python)|node\b)", data[:200]):
        return _LANGUAGES.get(PurePosixPath(file).suffix.lower(), "python" if shebang[1] else "javascript")
    return _LANGUAGES.get(PurePosixPath(file).suffix.lower(), "")


@lru_cache(maxsize=16)  # the built-in fixer screens hundreds of edits to the same few files
def _outline_before(language: str, data: bytes) -> Outline | None:
    try:
        return _outline(language, data)
    except _UNPARSABLE:
        return None


def _outline(language: str, data: bytes) -> Outline:
    text = shown(data)
    match language:
        case "python":
            return Outline(outline_python(data), text)
        case "javascript" | "typescript" | "tsx":
            from loopd.patch.script_outline import outline_script

            return Outline(outline_script(text, language), text)
        case "json":
            json.loads(text, parse_constant=_not_json)
        case "toml":
            tomllib.loads(text)
        case "yaml":
            _parse_yaml(text)
    return Outline(_outline_text(text), text)


def _not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _parse_yaml(text: str) -> None:
    """Builds no values, so custom tags are fine and nested aliases cost nothing."""
    import yaml

    anchors = set()
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.AliasEvent) and event.anchor not in anchors:
                raise ValueError(f"*{event.anchor} has no anchor")
            anchors.add(getattr(event, "anchor", None))
    except yaml.YAMLError as error:
        raise ValueError(str(error).replace('in "<unicode string>", ', "at ")) from None


def _outline_text(text: str) -> Node:
    """A rough outline of config, of other languages, and of code that does not parse: lines, names and settings."""
    code = re.sub(r"(?m)^[ \t]*+(?:#|//|;|<!--).*|[ \t]#[ \t].*", "", text).replace("\\/", "/")
    nodes = [Node("literal", line) for line in code.split("\n")]
    for name, called in re.findall(r"(?<![\w.])([A-Za-z_][\w.]*+)(\()?", code):
        if called:
            nodes.append(Node("call", "", (Node("name", name),)))
        elif "." in name:
            nodes.append(Node("name", name))
        elif name in ("raise", "throw"):
            nodes.append(Node("raise"))
    for key, value in re.findall(r"(?<![\w.-])([\w.-]++)[\"']?[ \t]*+[:=][ \t]*+[\"']?([\w.-]++)", code):
        nodes.append(Node("pair", "", (Node("literal", key), _SWITCHES.get(value.lower(), Node("literal", value)))))
    return Node("other", "text", tuple(nodes))
