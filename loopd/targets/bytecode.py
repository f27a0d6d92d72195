"""Python trusts a .pyc while its source's size and whole second are the same, so a quick small edit goes unseen."""

import os
import struct
from contextlib import suppress

from loopd.repo.git import Git


def drop_stale(git: Git) -> None:
    """Delete just those that Python would trust although their source was written after them."""
    sources = git.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for folder in {file.rpartition("/")[0] for file in sources if file.endswith(".py")}:
        with suppress(OSError), os.scandir(os.path.join(git.root, folder, "__pycache__")) as caches:
            for cache in caches:
                with suppress(OSError):
                    source = os.stat(os.path.join(git.root, folder, cache.name.partition(".")[0] + ".py"))
                    if source.st_ctime_ns >= cache.stat().st_mtime_ns and _is_trusted(cache.path, source):
                        os.unlink(cache.path)


def _is_trusted(cache: str, source: os.stat_result) -> bool:
    with open(cache, "rb") as stream:
        header = stream.read(16)
    return header[4:] == struct.pack("<III", 0, int(source.st_mtime) & 0xFFFFFFFF, source.st_size & 0xFFFFFFFF)
