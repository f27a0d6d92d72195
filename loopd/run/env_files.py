"""Find the env files that a service may load, so that their values can be redacted."""

import io
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from dotenv.parser import parse_stream

from loopd.redaction import is_secret_file, secret_values
from loopd.text import decode

MAX_FILE_BYTES = 1_000_000
_ENV_FILE = re.compile(r"(?i)\.env(?:rc)?(?:[._-].*)?|.*\.env(?:\.[\w-]+)?|\.flaskenv|\.dev\.vars(?:\..*)?")
_NAMED_IN_A_COMMAND = re.compile(
    r"""(?:--env-file[\w-]*[= ]|\bdotenv\s+-[ef] |(?:^|[\s;&(])(?:source|\.) )\s*["']?([^\s"';&|)]+)"""
)
_NOT_THE_PROJECTS = frozenset(
    {".git", "node_modules", "site-packages", "__pycache__", ".venv", ".tox", ".next", ".cache"}
)


def find(folders: Iterable[Path], most_entries: int) -> list[Path]:
    """List the env files under these folders, nearest first, and look at no more than so many names."""
    entries = islice(_breadth_first(folders), most_entries)
    return [Path(entry.path) for entry in entries if _is_env_file(entry)]


def named_in(commands: Iterable[str], folder: Path) -> list[Path]:
    """List the files that these commands load by name, wherever they are."""
    names = (name for command in commands for name in _NAMED_IN_A_COMMAND.findall(command))
    return [folder / os.path.expanduser(name) for name in names]


def secrets_in(files: Iterable[Path]) -> list[str]:
    """Give the secret values of these files. One that cannot be read holds nothing that the service could print."""
    found = []
    for file in files:
        with suppress(OSError, ValueError):
            if file.is_file():  # a pipe, such as a password manager mounts, would block
                with file.open("rb") as stream:
                    text = decode(stream.read(MAX_FILE_BYTES))[0]
                for line in parse_stream(io.StringIO(text, newline=None)):
                    found += secret_values({}, {line.key: line.value}) if line.key and line.value else []
    return found


def _is_env_file(entry: os.DirEntry[str]) -> bool:
    if "/.envs/" in entry.path:
        return True
    is_candidate = ("env" in entry.name.lower() or ".vars" in entry.name) and _ENV_FILE.fullmatch(entry.name)
    # Judged as a plain .env with the same ending, which leaves out templates and source code.
    return bool(is_candidate) and is_secret_file(re.sub(r"(?i)^.*?\.env(?:rc)?\b|^\.dev\.vars", ".env", entry.name))


def _breadth_first(folders: Iterable[Path]) -> Iterator[os.DirEntry[str]]:
    first = dict.fromkeys(map(str, folders))
    waiting = deque(first)
    while waiting:
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                yield entry
                is_new = entry.name not in _NOT_THE_PROJECTS and entry.path not in first
                if is_new and entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
