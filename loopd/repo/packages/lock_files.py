"""Read which packages a commit pins."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from loopd.repo.git import Repo
from loopd.text import decode

# Of the lock files in one folder, the first of each list counts.
NODE_LOCKS = ("pnpm-lock.yaml", "yarn.lock", "npm-shrinkwrap.json", "package-lock.json", "bun.lock", "bun.lockb")
PYTHON_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "requirements.txt")

_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[ =]*(\S+)")


@dataclass(frozen=True)
class LockFile:
    """Two are equal if they install the same packages, whatever else differs in their text."""

    folder: str  # from the repo's root
    name: str
    digest: str
    # The versions that each Python package may have. An empty set allows any.
    versions: Mapping[str, set[str]] = field(default_factory=dict, compare=False)

    @property
    def file(self) -> str:
        return os.path.join(self.folder, self.name)

    @property
    def is_python(self) -> bool:
        return self.name in PYTHON_LOCKS


def read_locks(repo: Repo, commit: str, folders: Iterable[str], names: Iterable[str]) -> frozenset[LockFile]:
    """Read the first of these lock files in each of these folders."""
    candidates = [[os.path.join(folder, name) for name in names] for folder in folders]
    present = repo.modes(commit, *(file for files in candidates for file in files)) if candidates else {}
    chosen = (next((file for file in files if file in present), None) for files in candidates)
    return frozenset(_read(repo, commit, file) for file in chosen if file)


def package_name(name: str) -> str:
    """Spell a Python package's name in its standard form."""
    return re.sub(r"[-_.]+", "-", name).lower()


def _read(repo: Repo, commit: str, file: str) -> LockFile:
    folder, name = os.path.split(file)
    content = repo.blob(commit, file) or b""
    versions: dict[str, set[str]] = {}
    try:
        if name == "requirements.txt":
            lines = sorted(_requirements(repo, commit, file, set()))
            named = filter(None, (re.match(r"(\w[\w.-]*)\s*(?:$|[\[=<>~!;@])", line) for line in lines))
            versions, content = {package_name(match[1]): set() for match in named}, repr(lines).encode()
        elif name in PYTHON_LOCKS:
            versions, content = _python_pins(content)
        elif name.endswith(".json"):
            content = _npm_pins(content)
    except (ValueError, LookupError, TypeError, AttributeError):
        pass  # a lock file that cannot be parsed is compared by its bytes
    return LockFile(folder, name, hashlib.sha256(content).hexdigest(), versions)


def _requirements(repo: Repo, commit: str, file: str, seen: set[str]) -> set[str]:
    seen.add(file)
    text, _ = decode(repo.blob(commit, file) or b"")
    lines = {re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()} - {""}
    for match in filter(None, map(_INCLUDE.match, sorted(lines))):
        included = os.path.normpath(os.path.join(os.path.dirname(file), match[1]))
        if included not in seen and not included.startswith(("..", "/")):
            lines |= _requirements(repo, commit, included, seen)
    return lines


def _python_pins(content: bytes) -> tuple[dict[str, set[str]], bytes]:
    versions: dict[str, set[str]] = {}
    pins = []
    for package in tomllib.loads(content.decode()).get("package", []):
        source = package.get("source", {})
        is_ours = "editable" in source or "virtual" in source or package.get("develop")
        version = set() if is_ours or "version" not in package else {package["version"]}
        versions.setdefault(package_name(package["name"]), set()).update(version)
        pins.append((package["name"], version, source))
    return versions, repr(pins).encode()


def _npm_pins(content: bytes) -> bytes:
    lock = json.loads(content)
    ours = [package for place, package in lock.get("packages", {}).items() if "node_modules/" not in place]
    for package in (lock, *ours):
        for key in ("name", "version", "license"):
            package.pop(key, None)
    return json.dumps(lock, sort_keys=True).encode()
