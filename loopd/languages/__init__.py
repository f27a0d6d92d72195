"""All reading of source code is here. To add a language, write a `Language` in one module and give it a row below."""

import re
from importlib import import_module
from pathlib import PurePosixPath

from loopd.languages.language import Language, Role

# Suffixes, what such files hold, and the Language that reads them. A module is imported when a file first needs it,
# so that a run pays only for its own parsers.
_PLAIN = "language.PLAIN_TEXT"
_TABLE: list[tuple[tuple[str, ...], Role, str]] = [
    ((".py",), "code", "python.PYTHON"),
    ((".pyi", ".pyw"), "other", "python.PYTHON"),
    ((".js", ".jsx", ".mjs", ".cjs"), "code", "script.JAVASCRIPT"),
    ((".ts", ".mts", ".cts"), "code", "script.TYPESCRIPT"),
    ((".tsx",), "code", "script.TSX"),
    ((".go",), "code", "go.GO"),
    ((".java",), "code", "java.JAVA"),
    ((".rb", ".rs", ".kt", ".php", ".cs", ".ex"), "code", _PLAIN),
    ((".json",), "data", "config.JSON"),
    ((".toml",), "data", "config.TOML"),
    ((".yaml", ".yml"), "data", "config.YAML"),
    ((".ini", ".cfg"), "data", "config.INI"),
    ((".conf", ".jsonc", ".properties"), "data", _PLAIN),
    (("", ".csv", ".htm", ".html", ".j2", ".jinja", ".jinja2", ".prompt", ".txt", ".xml"), "text", _PLAIN),
    ((".md", ".rst", ".adoc"), "prose", _PLAIN),
]
_ROWS = {suffix: (role, language) for suffixes, role, language in _TABLE for suffix in suffixes}


def language_of(file: str, data: bytes = b"") -> Language:
    """Choose how to read a file by its suffix, or failing that by the `#!` line of its data."""
    _, name = _row(file)
    if name == _PLAIN and (shebang := re.match(rb"#!.*\b(?:(python)|node\b)", data[:200])):
        _, name = _ROWS[".py" if shebang[1] else ".js"]
    module, _, attribute = name.partition(".")
    language: Language = getattr(import_module(f"{__name__}.{module}"), attribute)
    return language


def role_of(file: str) -> Role:
    """Tell what a file holds, without loading its parser."""
    return _row(file)[0]


def _row(file: str) -> tuple[Role, str]:
    return _ROWS.get(PurePosixPath(file).suffix.lower(), ("other", _PLAIN))
