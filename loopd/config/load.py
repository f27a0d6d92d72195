"""Find the config and .env, and lay flags and the environment over them."""

import io
import os
import re
import tomllib
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from dotenv.parser import parse_stream
from pydantic import ValidationError

from loopd.config.schema import Config, Section, SuiteConfig, with_defaults_of_its_kind
from loopd.errors import UserError
from loopd.text import decode, no_break_warning

MAX_BYTES = 1_000_000
BASELINE_FILE = "loopd.baseline.json"
DISPOSABLE = "LOOPD_DISPOSABLE"
_VARIABLE = re.compile(
    r"\\\$|\$\$|\$(?P<bare>[A-Za-z_]\w*)"
    r"|\$\{(?P<name>[\w.]+)(?:(?P<operator>:?[-+?])(?P<word>(?:[^{}]|\{[^{}]*\})*))?\}",
    re.ASCII,
)


@dataclass(frozen=True)
class Settings:
    config: Config
    root: Path  # of the repo
    project: Path  # the config's folder: commands run here, and its paths start here
    file: Path | None
    environ: Mapping[str, str] = field(repr=False)
    dotenv: Mapping[str, str] = field(repr=False)
    other_target: bool = False  # --target-url has replaced the project's own
    other_url: bool = False  # the flag or TARGET_URL names a service that the config does not

    def variable(self, name: str) -> str | None:
        return self.environ.get(name) or self.dotenv.get(name) or None

    @property
    def takes_writes(self) -> bool:
        """Tell whether drafts may write. `disposable` speaks of the config's own target, and of no other URL."""
        return (self.config.target.disposable and not self.other_url) or bool(self.environ.get(DISPOSABLE))

    def from_root(self, path: str = ".") -> str:
        """Give a path from the config as git names it."""
        return os.path.relpath(self.project / path, self.root)


def load(
    cwd: Path,
    root: Path,
    file: Path | None = None,
    target_url: str | None = None,
    max_iterations: int | None = None,
    exists: Callable[[Path], bool] = Path.exists,
) -> Settings:
    file, data = _find(cwd, root) if file is None else (file.absolute(), _read_config(file) or {})
    if file is None and not (target_url or os.environ.get("TARGET_URL") or "TARGET_URL" in read_dotenv(root / ".env")):
        file, data = _find_below(cwd)
    project = file.parent.resolve() if file and file.parent.resolve().is_relative_to(root) else cwd
    dotenv = {**read_dotenv(root / ".env"), **(read_dotenv(project / ".env") if project != root else {})}
    variables = {**dotenv, **{name: value for name, value in os.environ.items() if value}}

    named = data.get("suites")
    suites = [each for each in (data.get("suite"), *(named.values() if isinstance(named, dict) else ())) if each]
    suites = [with_defaults_of_its_kind(each) for each in suites if isinstance(each, dict)]
    if named and "suite" not in data:
        # Adding a named suite must not drop the invariants that ran until then, nor run any twice.
        (usual,) = SuiteConfig.model_fields["paths"].default
        is_taken = any(usual in str(each.get("paths", usual)) for each in suites)
        data["suite"] = {} if exists(project / usual) and not is_taken else {"paths": []}

    target, loop = data.setdefault("target", {}), data.setdefault("loop", {})
    own_url = None
    if isinstance(target, dict) and isinstance(loop, dict):
        own_url = None if "start" in target else str(target.get("url")).strip().rstrip("/")
        if target_url is not None:
            # The flag names a service that is already running, so the config's way to start one is set aside.
            is_prepared_for_tests = any(each.get("live") is False for each in suites)
            for key in ("start", "stop") if is_prepared_for_tests else ("start", "stop", "build", "prepare"):
                target.pop(key, None)
            if not is_prepared_for_tests:
                data.pop("data", None)
            target["url"] = target_url
        elif "start" not in target and variables.get("TARGET_URL"):
            target["url"] = variables["TARGET_URL"]
        if cap := max_iterations or variables.get("LOOP_MAX_ITERATIONS"):
            loop["max_iterations"] = cap
    try:
        config = Config.model_validate(data)
    except ValidationError as error:
        problems = "; ".join(_explain(problem) for problem in error.errors())
        raise UserError(
            f"Bad settings: {problems}.",
            f"Mend it in {file or 'loopd.toml'}, or in the flag or variable that set it. "
            "config.example.toml shows every key.",
        ) from None
    other_url = not config.target.start and config.target.url != own_url
    return Settings(config, root, project, file, dict(os.environ), dotenv, target_url is not None, other_url)


def read_dotenv(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    values: dict[str, str] = {}
    known = ChainMap(values, os.environ)
    for line in parse_stream(io.StringIO(read_text(path))):
        if line.key and line.value is not None:
            is_literal = line.original.string.partition("=")[2].lstrip().startswith("'")
            values[line.key] = line.value if is_literal else _expanded(line.value, known)
    return {name: value for name, value in values.items() if value}


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    """Fill in variables as a shell does. A bare $word that names none stays, since passwords hold such text."""

    def value(match: re.Match[str]) -> str:
        if match["bare"]:
            return variables.get(match["bare"], match[0])
        if not match["name"]:
            return "$" if match[0] == r"\$" else match[0]
        found, operator = variables.get(match["name"]), match["operator"] or ""
        is_set = bool(found) if operator.startswith(":") else found is not None
        if operator.endswith("+"):
            return _expanded(match["word"], variables) if is_set else ""
        return _expanded(match["word"], variables) if operator.endswith("-") and not is_set else found or ""

    return _VARIABLE.sub(value, text)


def read_text(path: Path) -> str:
    """Read a settings file, however an editor saved it."""
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.", "Check the path and its permissions.") from None
    if len(data) > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes.", "Check that it is the right file.")
    text, _ = decode(data)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _find(cwd: Path, root: Path) -> tuple[Path | None, dict[str, Any]]:
    for folder in (cwd, *cwd.parents):
        for file in (folder / "loopd.toml", folder / "pyproject.toml"):
            if file.is_file() and (data := _read_config(file)) is not None:
                return file, data
        if folder == root:
            break
    return None, {}


def _find_below(cwd: Path) -> tuple[Path | None, dict[str, Any]]:
    """Find the only config in a subfolder, such as backend/. With no config and no URL there is nothing to check."""
    found = [file for depth in ("[!.]*", "[!.]*/*") for file in cwd.glob(f"{depth}/loopd.toml") if file.is_file()]
    found = [file for file in found if "node_modules" not in file.relative_to(cwd).parts]
    return (found[0], _read_config(found[0]) or {}) if len(found) == 1 else (None, {})


def _read_config(file: Path) -> dict[str, Any] | None:
    """Read the settings in a file, or give None for a pyproject.toml that says nothing of loopd."""
    text = read_text(file)
    shared = file.name == "pyproject.toml"
    if shared and "loopd" not in text:
        return None
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        problem = f"{file} is not valid TOML: {error}.{no_break_warning(text)}"
        raise UserError(problem, "Mend that line. Text needs straight quotes.") from None
    tool = data.get("tool")
    if isinstance(tool, dict) and isinstance(tool.get("loopd"), dict):
        return dict(tool["loopd"])
    return None if shared else data


def _explain(problem: Mapping[str, Any]) -> str:
    path = [str(part) for part in problem["loc"]]
    key = ".".join(path)
    if problem["type"] == "extra_forbidden":
        known = keys()
        pattern = ".".join([path[0], "*", *path[2:]]) if path[0] in ("providers", "suites") else key
        known = [each for each in known if path[0] == "suites" or not each.startswith("suites.")]
        same_name = [each for each in known if each.rpartition(".")[2] == path[-1]]
        near = get_close_matches(pattern, same_name, 1, 0) or get_close_matches(pattern, known, 1)
        return f"unknown key {key}" + (
            f" (did you mean {near[0].replace('*', path[1:2][0] if path[1:] else '*')}?)" if near else ""
        )
    if problem["type"] == "tuple_type":
        return f'{key} must be a list, such as ["a", "b"]'
    if key == "format":
        return "this config's format is newer than this loopd, which needs upgrading"
    return f"{key}: {problem['msg'].removeprefix('Value error, ')}".removeprefix(": ")


def keys(section: type[Section] = Config, prefix: str = "") -> list[str]:
    """List every table and key, dotted."""
    found = []
    for name, info in section.model_fields.items():
        key = prefix + (info.alias or name)
        found.append(key)
        for kind, step in ((info.annotation, "."), *((each, ".*.") for each in get_args(info.annotation))):
            if isinstance(kind, type) and issubclass(kind, Section):
                found += keys(kind, key + step)
    return found
