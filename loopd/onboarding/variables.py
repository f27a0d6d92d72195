"""Find the environment variables that a project's source reads, and the values that they have here."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loopd.config.load import read_dotenv
from loopd.errors import UserError
from loopd.onboarding.project import ProjectFiles

_NAME = r"(?P<name>[A-Z][A-Z0-9_]*)"
_QUOTED_NAME = rf"""["']{_NAME}["']"""
_LITERAL = r"""(?:["'](?P<text>[^"'\n]*)["']|(?P<number>\d+))"""
_DEFAULT = rf"(?:\s*(?:,|\)?\s*(?:or\b|\|\||\?\?))\s*(?:default\s*=\s*)?{_LITERAL})?"
_PYTHON_READS = (
    rf"\b(?:getenv|environ\.(?:get|setdefault)|config|env\w*(?:\.\w+)?)\(\s*{_QUOTED_NAME}{_DEFAULT}",
    rf"\benviron\[{_QUOTED_NAME}\]",
)
_NODE_READS = (
    rf"\benv\.{_NAME}\b!?(?:\s*(?:\|\||\?\?)\s*{_LITERAL})?",
    rf"\b(?:env\[|env\(|(?:[cC]onfig\w*|env)\.get\w*(?:<\w+>)?\()\s*{_QUOTED_NAME}\]?{_DEFAULT}",
    rf"\b{_NAME}:\s*(?:z|Joi)\.",
    rf"\b{_NAME}\b(?=[^{{}}]{{0,500}}\}}\s*=\s*process\.env\b)",
)
# These libraries read variables that the project never names.
_IMPLIED = {
    rf"\b(?:dj_database_url\.config|env\.db(?:_url)?)\((?!\s*[\"'])\s*(?:default\s*=\s*{_LITERAL})?": "DATABASE_URL",
    r"\bnew (?:pg\.)?(?:Pool|Client)\(\s*\)": "PGDATABASE PGHOST PGPORT PGUSER PGPASSWORD",
}
_SETTINGS_CLASS = re.compile(r"^class \w+\([^)]*BaseSettings[^)]*\):.*\n((?:[ \t].*\n|\n)*)", re.MULTILINE)
_FIELD = re.compile(r"^ {4}(\w+)\s*:[^=\n]+(?:=\s*(.*(?:\n {5,}.*)*))?", re.MULTILINE)
_OTHER_DOTENVS = (".env.local", ".env.development", ".env.example", ".env.sample", ".env.template")


@dataclass(frozen=True)
class Variable:
    name: str
    value: str  # empty if it is not known
    is_set: bool  # in the environment or .env, from which loopd fills in ${NAME}


def read_by(project: ProjectFiles, sources: Mapping[Path, str]) -> list[Variable]:
    """List the variables that these files read. A default in the code counts for more than a sample file."""
    defaults: dict[str, str] = {}
    for file, text in sources.items():
        for name, default in _reads(file, text):
            defaults[name] = defaults.get(name) or default
    given = _dotenv(project.root / ".env") | _dotenv(project.folder / ".env")
    given |= {name: value for name, value in os.environ.items() if value}
    local, development, *samples = (_dotenv(project.folder / name) for name in _OTHER_DOTENVS)
    places = (given, local, development, defaults, *samples)
    return [
        Variable(name, next((place[name] for place in places if place.get(name)), ""), name in given)
        for name in defaults
    ]


def _reads(file: Path, text: str) -> Iterator[tuple[str, str]]:
    """Yield each variable's name with its default."""
    for pattern in _PYTHON_READS if file.suffix == ".py" else _NODE_READS:
        yield from ((match["name"], _literal(match)) for match in re.finditer(pattern, text))
    for pattern, names in _IMPLIED.items():
        if match := re.search(pattern, text):
            yield from ((name, _literal(match)) for name in names.split())
    for body in _SETTINGS_CLASS.findall(text + "\n"):
        yield from _settings_fields(body)


def _settings_fields(body: str) -> Iterator[tuple[str, str]]:
    """Yield what a pydantic settings class reads: each field under its alias, or else behind the class's prefix."""
    prefix = re.search(r"""\benv_prefix["']?\s*[=:]\s*["'](\w*)""", body)
    for field, default in _FIELD.findall(body):
        alias = re.search(r"""\b(?:validation_alias|alias|env)\s*=\s*(?:AliasChoices\(\s*)?["'](\w+)""", default)
        name = alias[1] if alias else (prefix[1] if prefix else "") + field
        yield name.upper(), _literal(re.match(rf"(?:(?:Field|\w+Dsn|SecretStr)\(\s*(?:default=)?)?{_LITERAL}", default))


def _literal(match: re.Match[str] | None) -> str:
    found = match.groupdict() if match else {}
    return found.get("text") or found.get("number") or ""


def _dotenv(path: Path) -> dict[str, str]:
    with suppress(UserError):
        return read_dotenv(path)
    return {}
