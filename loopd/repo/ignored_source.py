"""Find the source and settings that git ignores, such as `local_settings.py`. The service runs on them all the same."""

import hashlib
import os
import re
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from loopd.languages import role_of
from loopd.repo.git import Repo
from loopd.repo.snapshot import INSTALLED

MOST_ENTRIES = 2000  # looked at in one ignored folder, outermost first
MAX_HASHED_BYTES = 20_000_000  # in all; past that a file is known by its size and time

_SETTINGS = re.compile(r"\.(?:toml|ya?ml|ini|cfg|conf|properties)$|(?i:config|settings|local\b|secrets).*\.json$")
_NOT_SOURCE_FOLDER = re.compile(r"\..*|(?:.*[_-])?(?:py)?caches?_*|te?mp|logs?|site-packages|loopd-state.*", re.I)
_NOT_SOURCE_SIGNS = {".git", "pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}


def read(repo: Repo) -> dict[str, str]:
    """Give each such file with a digest of its content."""
    listed = repo.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    files: set[str] = set()
    for entry in listed:
        if any(map(_holds_no_source, entry.split("/")[:-1])):
            continue
        inside = islice(_walk(repo.root, entry), MOST_ENTRIES) if entry.endswith("/") else [entry]
        files.update(file for file in inside if role_of(file) == "code" or _SETTINGS.search(file))
    found, room = {}, MAX_HASHED_BYTES
    for file in sorted(files):
        with suppress(OSError):
            path = repo.root / file
            if stat.S_ISREG((it := path.stat()).st_mode):
                if it.st_size > room:
                    found[file] = f"{it.st_size} {it.st_mtime_ns}"
                else:
                    found[file], room = hashlib.sha256(path.read_bytes()).hexdigest(), room - it.st_size
    return found


def _holds_no_source(folder: str) -> bool:
    return folder in INSTALLED or bool(_NOT_SOURCE_FOLDER.fullmatch(folder))


def _walk(root: Path, top: str) -> Iterator[str]:
    """Give the entries of a folder, breadth first. A folder ends in a slash."""
    waiting = deque([top])
    while waiting:
        folder = waiting.popleft()
        try:
            with os.scandir(root / folder) as found:
                entries = {each.name: each.is_dir(follow_symlinks=False) for each in islice(found, MOST_ENTRIES)}
        except OSError:
            continue
        if _NOT_SOURCE_SIGNS.isdisjoint(entries):
            for name, is_folder in sorted(entries.items()):
                yield f"{folder}{name}/" if is_folder else folder + name
                if is_folder and not _holds_no_source(name):
                    waiting.append(f"{folder}{name}/")
