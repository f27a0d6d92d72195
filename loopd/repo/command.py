"""GitPython starts every git process here, under our time limits, environment and process groups.

Only its command layer is used. `git.Repo` finds the repo by the GIT_* variables that a hook sets, and its
objects are SHA-1 only.
"""

import os
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from loopd.system import polling, process
from loopd.system.reader import start_reader

TIME_LIMIT_SECONDS = 600


@contextmanager
def _without_version_check() -> Iterator[None]:
    """Keep GitPython from running `git version` as it is imported, and from raising if there is no git."""
    wanted = {"GIT_PYTHON_GIT_EXECUTABLE": os.devnull, "GIT_PYTHON_REFRESH": "quiet"}
    before = {name: os.environ[name] for name in wanted if name in os.environ}
    os.environ.update(wanted)
    try:
        yield
    finally:
        for name in wanted:
            del os.environ[name]
        os.environ.update(before)


with _without_version_check():
    import git


class GitObject(NamedTuple):
    id: str
    kind: str
    content: bytes


class GitCommand(git.Git):
    """A GitCommand runs git in one folder, with exactly the environment that it is given."""

    GIT_PYTHON_GIT_EXECUTABLE = "git"

    def __init__(
        self, folder: Path, env: Mapping[str, str], settings: Sequence[str] = (), seconds: float = TIME_LIMIT_SECONDS
    ) -> None:
        super().__init__(folder)
        self.set_persistent_git_options(literal_pathspecs=True, c=list(settings))
        self._folder = folder
        self._env = env
        self._seconds = seconds
        self._reading = threading.RLock()  # all threads share one cat-file

    def run(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None, seconds: float | None = None
    ) -> process.Finished:
        """Run one git command to its end."""
        command = getattr(self, arguments[0])
        done: process.Finished = command(*arguments[1:], istream=stdin, env=env, kill_after_timeout=seconds)
        return done

    def read(self, name: str) -> GitObject | None:
        """Read an object through a cat-file that runs until `close`. Give None if git cannot find it."""
        if not name.isprintable():  # cat-file takes one name on each line
            found = self.run("rev-parse", "-q", "--verify", "--end-of-options", name)
            return self.read(found.stdout.decode().strip()) if found.ok else None
        with self._reading, suppress(KeyError, EOFError, OSError):
            # Some bad names end cat-file, but so may a kill, and that must not read as "no such object".
            return polling.retry(lambda: self._read_once(name), on=(EOFError, ConnectionError), attempts=2)
        return None

    def close(self) -> None:
        """End cat-file, and any fetch that it began for a partial clone."""
        with self._reading:
            if self.cat_file_all and self.cat_file_all.proc:
                process.signal_group(self.cat_file_all.pid, signal.SIGKILL)
                with suppress(BrokenPipeError):
                    self.cat_file_all.stdin.close()
            self.clear_cache()

    def execute(  # type: ignore[override]
        self,
        command: Sequence[str],
        istream: bytes = b"",
        env: Mapping[str, str] | None = None,
        kill_after_timeout: float | None = None,
        as_process: bool = False,
    ) -> Any:
        """Start the command line that GitPython has built."""
        if as_process:
            return self.AutoInterrupt(start_reader(command, self._folder, self._env, self._seconds), command)
        seconds = self._seconds if kill_after_timeout is None else kill_after_timeout
        environment = {**self._env, **(env or {})}
        return process.run(command, cwd=self._folder, env=environment, seconds=seconds, stdin=istream, whole=True)

    def _read_once(self, name: str) -> GitObject:
        try:
            object_id, kind, size, content = self.get_object_data(name)
            if len(content) != size:
                raise EOFError
        except KeyError:
            raise
        except BaseException:
            self.close()  # the rest of this answer would be taken for the next one
            raise
        return GitObject(object_id, kind, content)

    def _parse_object_header(self, header_line: str) -> tuple[str, str, int]:
        """Accept SHA-256 ids too, and tell a missing object from a cat-file that has ended."""
        header = os.fsdecode(header_line)  # GitPython passes bytes
        if not header.endswith("\n"):
            raise EOFError
        *words, size = header.split()
        if not size.isdigit():  # "missing" or "ambiguous"
            raise KeyError(header)
        return words[0], words[1], int(size)
