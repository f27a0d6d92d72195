"""Find the environment variables that a project's source reads, and the values that they have here."""

import os
import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loopd.config.load import read_dotenv
from loopd.errors import UserError
from loopd.onboarding.project import MAX_FILES, ProjectFiles

_NAME = r"(?P<name>[A-Z][A-Z0-9_]*)"
_QUOTED_NAME = rf"""["']{_NAME}["']"""
_LITERAL = r"""(?:["'](?P<text>[^"'\n]*)["']|(?P<number>\d+))"""
_DEFAULT = rf"(?:\s*(?:,|\)?\s*(?:or\b|\|\||\?\?))\s*(?:default\s*=\s*)?{_LITERAL})?"
_PYTHON_READS = (
    rf"\b(?:getenv|environ\.(?:get|setdefault)|config|env\w*(?:\.\w+)?)\(\s*{_QUOTED_NAME}{_DEFAULT}",
    rf"\benviron\[{_QUOTED_NAME}\]",
)
_OTHER_READS = (
    rf"\benv\.{_NAME}\b!?(?:\s*(?:\|\||\?\?)\s*{_LITERAL})?",
    rf"\b(?:env\[|\w*[eE]nv\(|(?:[cC]onfig\w*|env)\.get\w*(?:<\w+>)?\()\s*{_QUOTED_NAME}\]?{_DEFAULT}",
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
_OTHER_DOTENVS = (".env.test.local", ".env.test", ".env.local", ".env.development")
_NOT_EXPORTED = re.compile(r"PORT|TARGET_URL|LOOPD?_\w+|\w+_(?:API_KEY|TOKEN)")
_SAMPLES = (".env.example", ".env.sample", ".env.template")


@dataclass(frozen=True)
class Variable:
    name: str
    value: str  # empty if it is not known
    is_set: bool  # in the environment or .env, from which loopd fills in ${NAME}
    is_sample: bool = False  # only a file such as .env.example gives it


def read_by(project: ProjectFiles) -> list[Variable]:
    """List the variables that the code or its tests may read. A default in the code counts for more than a sample."""
    texts = {Path(file): project.text(file) for file in project.code_with_tests[:MAX_FILES]} | project.sources
    defaults: dict[str, str] = {}
    for file, text in texts.items():
        for name, default in _reads(file, text):
            defaults[name] = defaults.get(name) or default
    dotenv = _dotenv(project.root / ".env") | _dotenv(project.folder / ".env")
    others, samples = (ChainMap(*(_dotenv(project.folder / n) for n in names)) for names in (_OTHER_DOTENVS, _SAMPLES))
    given = dotenv | {name: value for name, value in os.environ.items() if value}
    known = ChainMap(given, others, {name: value for name, value in defaults.items() if value})
    # An env file shows what is read in ways that no pattern knows. PostgreSQL's drivers read PG* themselves.
    words = {word for text in texts.values() for word in re.findall(r"[A-Z][A-Z0-9_]+", text)}
    listed = (name for name in (*dotenv, *others, *samples) if name in words or re.fullmatch("PG[A-Z]+", name))
    return [
        Variable(name, known.get(name) or samples.get(name, ""), name in given, name not in known and name in samples)
        for name in dict.fromkeys([*defaults, *listed])
    ]


def exported(project: ProjectFiles) -> dict[str, str]:
    """Give the lines of target.env that export .env, as Compose, direnv and pipenv do. Providers' keys stay out."""
    names = _dotenv(project.root / ".env") | _dotenv(project.folder / ".env")
    kept = (name for name in names if re.fullmatch(r"\w+", name, re.ASCII) and not _NOT_EXPORTED.fullmatch(name))
    return {name: f"${{{name}}}" for name in kept}


def _reads(file: Path, text: str) -> Iterator[tuple[str, str]]:
    """Yield each variable's name with its default."""
    for pattern in _PYTHON_READS if file.suffix == ".py" else _OTHER_READS:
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
