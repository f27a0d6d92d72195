"""Tell from its text whether a command writes into `node_modules` or a virtual environment."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from loopd.config.schema import TargetConfig
from loopd.text import decode

MAX_SCRIPT_BYTES = 200_000

_WORDS = r"(?:[ \t]+[^\s;&|]+)*?[ \t]+"
_END = r"(?![\w:./-])"
_INSTALLER = re.compile(
    rf"\b(?:npm|pnpm|yarn|bun)(?:@\S+)?{_WORDS}(?:ci|i|install|clean-install|add|update|rebuild|prune|dedupe|focus){_END}"
    r"|\byarn(?:[ \t]+--cwd[ \t]+\S+|[ \t]+-\S+)*[ \t]*(?:$|[;&|>)]|2>)"
    rf"|\b(?:uv|pdm|rye){_WORDS}(?:run|sync|add|install|venv){_END}"
    rf"|\b(?:poetry|pipenv|pip[\d.]*|setup\.py){_WORDS}(?:install|uninstall|sync|update|add|develop){_END}"
    r"|\bpip-sync\b|-m[ \t]+(?:venv|virtualenv)\b",
    re.MULTILINE,
)
# These keep a cache or a generated client in node_modules.
_GENERATOR = re.compile(
    r"(?<![\w.-])(?:vite|vite-node|prisma|nuxt|nuxi|astro|remix|react-router|svelte-kit|webpack|webpack-dev-server"
    rf"|react-scripts|vue-cli-service|babel-node|storybook|patch-package|nx|turbo){_END}"
    r"|node_modules/\.(?!bin\b|pnpm\b)\w"
)
_SCRIPT_RUNNER = re.compile(r"\b(?:npm|pnpm|yarn|bun|run-[sp]|npm-run-all|concurrently|lerna)\b|--run\b")
_TASK_FILES = {
    "make": ("GNUmakefile", "Makefile", "makefile"),
    "just": ("justfile", "Justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "honcho": ("Procfile",),
    "foreman": ("Procfile",),
}
_PROGRAMS = (".py", ".js", ".cjs", ".mjs", ".ts", ".mts")
_CALL = re.compile(r"\b(?:run|call|check_call|check_output|Popen|system|exec\w*|spawn\w*)\(([^)]*)")
_USES_VITE = re.compile(r"""(?:from|import\(|require\()\s*["']vite["']""")


def installs_dependencies(config: TargetConfig, folder: Path) -> bool:
    """Tell whether a pass in this folder would write into `node_modules` or a virtual environment."""
    return writes_dependencies(reached(filter(None, (config.build, config.prepare, config.start)), folder))


def cache_folder(worktree: Path) -> Path:
    """Give the folder of the package managers' caches. The user's own share files with their dependencies."""
    return worktree.parent / ".package-caches"


def reached(commands: Iterable[str], folder: Path) -> str:
    """Give these commands and the text of each script that they may lead to, without quotes."""
    waiting = [(command, folder) for command in commands]
    seen = set(waiting)
    while waiting:
        found = set(_scripts_named(*waiting.pop())) - seen
        seen |= found
        waiting += found
    return re.sub(r"""["'`,\[\]]|\\\n""", " ", "\n".join(text for text, _ in seen))


def installs(scripts: str) -> bool:
    """Tell whether this text from `reached` runs a package manager's install."""
    return bool(_INSTALLER.search(scripts))


def writes_dependencies(scripts: str) -> bool:
    """Tell whether this text from `reached` installs, or runs a tool that writes among the dependencies."""
    return installs(scripts) or bool(_GENERATOR.search(scripts))


def _scripts_named(text: str, folder: Path) -> Iterator[tuple[str, Path]]:
    words = set(re.findall(r"[\w@./:-]+", text))
    # A word that names a folder may follow `cd`, `--prefix` or `-C`.
    places = {folder, *(_joined(folder, word) for word in words if word != "/" and os.path.isdir(folder / word))}
    for place in places:
        for word in words:
            for name in _TASK_FILES.get(word, (word,)):
                if script := _commands_in(place / name):
                    yield script, place
                    yield from _beside(script, (place / name).parent, place)
        if _SCRIPT_RUNNER.search(text):
            names = {prefix + word.removeprefix("npm:") for word in words for prefix in ("", "pre", "post")}
            for package in _packages(place, text):
                yield from ((script, package) for name, script in _package_scripts(package).items() if name in names)


def _beside(script: str, home: Path, place: Path) -> Iterator[tuple[str, Path]]:
    """Give the files that a script names from its own folder, as in `$(dirname "$0")/setup.sh`."""
    for name in re.findall(r"""(?:[)}"]|\$\w+)/([\w./-]+)""", script):
        yield _commands_in(home / name), place


def _joined(folder: Path, word: str) -> Path:
    return Path(os.path.realpath(folder / word))


def _packages(folder: Path, text: str) -> list[Path]:
    """List the folders whose package.json the command may use."""
    nearest = next((each for each in (folder, *folder.parents) if os.path.exists(each / "package.json")), None)
    if nearest is None:
        return []
    if not re.search(r"\s(?:-w|-ws|-r|-F|--filter|--recursive|--workspaces?|workspaces?)\b|\blerna\b", text):
        return [nearest]
    members = [file.parent for depth in ("*", "*/*", "*/*/*") for file in nearest.glob(f"{depth}/package.json")]
    return [nearest, *(member for member in members if "node_modules" not in member.relative_to(nearest).parts)]


def _package_scripts(folder: Path) -> dict[str, str]:
    with suppress(ValueError, AttributeError):
        scripts = json.loads(_small_text(folder / "package.json")).get("scripts", {})
        return {name: script for name, script in scripts.items() if isinstance(script, str)}
    return {}


def _commands_in(file: Path) -> str:
    """Give what a file may run. Of a program, that is only what it passes to a child process."""
    is_task_file = any(file.name in names for names in _TASK_FILES.values())
    if "node_modules" in file.parts or not (is_task_file or file.suffix in ("", ".sh", ".bash", *_PROGRAMS)):
        return ""
    text = _small_text(file)
    if file.suffix in _PROGRAMS or re.match(r"#!.*(?:python|node)", text):
        calls = [" ".join(call.split()) for call in _CALL.findall(text)]
        return "\n".join([*calls, *(["vite"] if _USES_VITE.search(text) else [])])
    return re.sub(r"(?m)^\s*#.*", "", text)


def _small_text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= MAX_SCRIPT_BYTES and b"\0" not in (data := file.read_bytes()):
            return decode(data)[0]
    return ""
