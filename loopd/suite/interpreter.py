"""The user's Python, kept warm so that a job does not pay for importing pytest and its libraries."""

import json
import os
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from loopd import process
from loopd.errors import SuiteBroken
from loopd.suite.common import out_of_time

PROBES = Path(__file__).parent.parent / "probes" / "suite"
BOOT = "import sys; sys.path[:] = filter(None, sys.path); from _loopd_suite.launcher import main; main()"
BOOT_SECONDS = 120
MAX_RESTARTS = 3  # after so many, some library cannot be imported ahead, and trying only costs time
# Read once, as Python starts. The launcher applies the others itself.
AT_START = ("PYTHON", "LD_", "DYLD_", "LANG", "LC_", "OPENSSL_", "HOME")
APPLIED_LATER = ("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX")


def find_python(configured: str | None, project: Path, root: Path, env: Mapping[str, str]) -> Path:
    """Symlinks stay as they are: a venv's python is one."""
    if configured is None:
        venvs = (folder / name / "bin" / "python" for folder in (project, root) for name in (".venv", "venv"))
        return next(filter(Path.exists, venvs), Path(sys.executable))
    named = str(project / os.path.expanduser(configured)) if "/" in configured else configured
    found = shutil.which(named, path=env.get("PATH"))
    if found is None:
        raise SuiteBroken(
            f"suite.python is {configured!r}, which is not a program that can be run.",
            "Create that environment, or set suite.python to a Python that has pytest.",
        )
    return Path(found).absolute()


def split_python_path(env: Mapping[str, str], trees: Sequence[Path]) -> tuple[list[str], list[str]]:
    """The entries of PYTHONPATH that are in one of the trees, and the others."""
    entries = [entry for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry]
    inside = [e for e in entries if not os.path.isabs(e) or any(Path(e).is_relative_to(tree) for tree in trees)]
    return inside, [entry for entry in entries if entry not in inside]


def suite_env(env: Mapping[str, str], python_path: Sequence[str]) -> dict[str, str]:
    kept = {name: value for name, value in env.items() if name != "PYTHONOPTIMIZE"}  # it removes asserts
    return {**kept, "PYTHONPATH": os.pathsep.join([*python_path, str(PROBES)])}


class Interpreter:
    def __init__(self, python: Path, root: Path, env: Mapping[str, str]) -> None:
        self.python, self.root = python, root
        self.lock = threading.Lock()
        self.child: subprocess.Popen[bytes] | None = None
        self.working: list[subprocess.Popen[bytes]] = []  # those that ran a job themselves
        self.may_warm = True
        self.restarts = 0
        self._boot(self._boot_env(env, root))

    def _boot_env(self, env: Mapping[str, str], tree: Path) -> dict[str, str]:
        _, outside = split_python_path(env, (self.root, tree))
        return suite_env(env, outside)

    def _fingerprint(self, env: Mapping[str, str]) -> object:
        """Changes with the settings that Python starts with, and when a package is installed or removed."""
        prefix = self.python.parent.parent
        watched = [self.python, prefix / "pyvenv.cfg", *prefix.glob("lib/python*/*-packages")]
        stamps = [path.stat().st_mtime_ns for path in watched if path.exists()]
        return stamps, {k: v for k, v in env.items() if k.startswith(AT_START) and k not in APPLIED_LATER}

    def _boot(self, env: Mapping[str, str], warm: bool = True) -> None:
        self._stop()
        self.fingerprint = self._fingerprint(env)
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115
        pipe = subprocess.PIPE
        try:
            self.child = subprocess.Popen(
                [self.python, "-c", BOOT],
                cwd=PROBES,
                env=env,
                stdin=pipe,
                stdout=pipe,
                stderr=self.errors,
                start_new_session=True,
            )
        except OSError as error:
            self.errors.close()
            raise SuiteBroken(f"{self.python} cannot be run: {error}", "Mend it, or set suite.python.") from None
        self.warmed: set[str] = set()
        if warm and self.may_warm:
            self._order(warm=[])  # pytest's plugins

    def _order(self, **order: object) -> None:
        if self.child and self.child.stdin:
            with suppress(BrokenPipeError):
                self.child.stdin.write(json.dumps(order).encode() + b"\n")
                self.child.stdin.flush()

    def _ask(self, folder: Path, deadline: float) -> str:
        assert self.child and self.child.stdout
        self._order(job=str(folder))
        with selectors.DefaultSelector() as selector:
            selector.register(self.child.stdout, selectors.EVENT_READ)
            if selector.select(min(deadline - time.monotonic(), BOOT_SECONDS)):
                return self.child.stdout.readline().decode(errors="replace").strip()
        if time.monotonic() >= deadline:
            raise out_of_time()
        return ""

    def launch(self, folder: Path, env: Mapping[str, str], tree: Path, deadline: float) -> None:
        """Starts the job that `folder` describes."""
        env = self._boot_env(env, tree)
        with self.lock:
            try:
                if self.child is None or self.child.poll() is not None or self._fingerprint(env) != self.fingerprint:
                    self._boot(env)
                answer = self._ask(folder, deadline)
                if answer not in ("forked", "itself"):
                    self.restarts += 1
                    self.may_warm &= self.restarts < MAX_RESTARTS
                    self._boot(env, warm=False)
                    answer = self._ask(folder, deadline)
                if answer == "itself":
                    assert self.child
                    self.working = [self.child, *(child for child in self.working if child.poll() is None)]
                    self.may_warm = False
                    self._stop()
                    self._boot(env)  # ready for the next job
                elif answer != "forked":
                    raise self._will_not_boot()
            except BaseException:
                self._stop()
                raise

    def _will_not_boot(self) -> SuiteBroken:
        self.errors.seek(0)
        said = self.errors.read(process.MAX_OUTPUT_BYTES).decode(errors="replace").strip()
        if "No module named '_pytest'" in said:
            return SuiteBroken(
                f"pytest is not installed in {self.python}.",
                f"Run `{self.python} -m pip install pytest`, or set suite.python to a Python that has it.",
            )
        return SuiteBroken(
            f"{self.python} could not start pytest.\n{said}".strip(),
            "The suite needs Python 3.9 or later with pytest 7 or later. Install them, or set suite.python.",
        )

    def learn(self, libraries: Sequence[str]) -> None:
        """Imports what a job has used, for the jobs to come."""
        with self.lock:
            if self.may_warm and (new := [name for name in libraries if name not in self.warmed]):
                self.warmed.update(new)
                self._order(warm=new)

    def _stop(self) -> None:
        child, self.child = self.child, None
        if child is None:
            return
        if child not in self.working:
            _end(child)
        for stream in (child.stdin, child.stdout, self.errors):
            with suppress(BrokenPipeError):
                assert stream
                stream.close()

    def close(self) -> None:
        with process.uninterrupted():
            self._stop()
            while self.working:
                _end(self.working.pop())


def _end(child: subprocess.Popen[bytes]) -> None:
    if child.poll() is None:
        process.signal_group(child.pid, signal.SIGKILL)
        child.wait()
