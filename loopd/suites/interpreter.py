"""Keep the user's Python warm, so that a job does not pay for importing pytest and its libraries."""

import os
import shutil
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from loopd.errors import SuiteBroken
from loopd.suites.boot import SERVICE_PROBES, Launcher, boot, default_python, suite_env, without_secrets
from loopd.suites.common import out_of_time
from loopd.system import process

BOOT_SECONDS = 120
MAX_RESTARTS = 3  # after so many, some library cannot be imported ahead, and trying only costs time


def find_python(configured: str | None, project: Path, root: Path, env: Mapping[str, str]) -> Path:
    if configured is None:
        return default_python(project, root)
    named = str(project / os.path.expanduser(configured)) if "/" in configured else configured
    found = shutil.which(named, path=env.get("PATH"))
    if found is None:
        raise SuiteBroken(
            f"suite.python is {configured!r}, which is not a program that can be run.",
            "Create that environment, or set suite.python to a Python that has pytest.",
        )
    return Path(found).absolute()


def split_python_path(env: Mapping[str, str], trees: Sequence[Path]) -> tuple[list[str], list[str]]:
    """Split PYTHONPATH into the entries that are in one of the trees, and the others."""
    entries = [entry for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry and entry != str(SERVICE_PROBES)]
    inside = [e for e in entries if not os.path.isabs(e) or any(Path(e).is_relative_to(tree) for tree in trees)]
    return inside, [entry for entry in entries if entry not in inside]


class Interpreter:
    def __init__(self, python: Path, root: Path, env: Mapping[str, str]) -> None:
        self.python, self.root = python, root
        self.lock = threading.Lock()
        self.launcher: Launcher | None = None
        self.working: list[Launcher] = []  # those that ran a job themselves
        self.may_warm = True
        self.restarts = 0
        self._boot(self._boot_env(env, root))

    def _boot_env(self, env: Mapping[str, str], tree: Path) -> dict[str, str]:
        _, outside = split_python_path(env, (self.root, tree))
        return suite_env(without_secrets(env), outside)

    def _boot(self, env: Mapping[str, str], warm: bool = True) -> None:
        self._stop()
        try:
            self.launcher = boot(self.python, env)
        except OSError as error:
            raise SuiteBroken(f"{self.python} cannot be run: {error}", "Mend it, or set suite.python.") from None
        self.warmed: set[str] = set()
        if warm and self.may_warm:
            self.launcher.send({"warm": [], "env": dict(env)})  # pytest's plugins

    def _ask(self, folder: Path, deadline: float) -> str:
        """Hand the launcher a job, and give its answer, which is empty if it gave none."""
        assert self.launcher
        self.launcher.send({"job": folder})
        with suppress(EOFError):
            if answer := self.launcher.receive(min(deadline - time.monotonic(), BOOT_SECONDS)):
                return str(answer.get("event"))
        if time.monotonic() >= deadline:
            raise out_of_time()
        return ""

    def launch(self, folder: Path, env: Mapping[str, str], tree: Path, deadline: float) -> None:
        """Start the job that `folder` describes."""
        env = self._boot_env(env, tree)
        with self.lock:
            try:
                if not (self.launcher and self.launcher.can_serve(self.python, env)):
                    self._boot(env)
                answer = self._ask(folder, deadline)
                if answer not in ("forked", "itself"):
                    self.restarts += 1
                    self.may_warm &= self.restarts < MAX_RESTARTS
                    self._boot(env, warm=False)
                    answer = self._ask(folder, deadline)
                if answer == "itself":
                    busy, self.launcher = self.launcher, None
                    assert busy
                    self.working = [busy, *(each for each in self.working if each.is_running())]
                    busy.close()
                    self.may_warm = False
                    self._boot(env)  # ready for the next job
                elif answer != "forked":
                    raise self._will_not_boot()
            except BaseException:
                self._stop()
                raise

    def _will_not_boot(self) -> SuiteBroken:
        assert self.launcher
        self.launcher.errors.seek(0)
        said = self.launcher.errors.read(process.MAX_OUTPUT_BYTES).decode(errors="replace").strip()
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
        """Import what a job has used, for the jobs to come."""
        with self.lock:
            if self.launcher and self.may_warm and (new := [name for name in libraries if name not in self.warmed]):
                self.warmed.update(new)
                self.launcher.send({"warm": new})

    def _stop(self) -> None:
        launcher, self.launcher = self.launcher, None
        if launcher:
            launcher.kill()

    def close(self) -> None:
        with process.uninterrupted():
            self._stop()
            while self.working:
                self.working.pop().kill()
