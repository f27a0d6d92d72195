"""Start the Python that will run pytest. This module is light, so that Python boots while loopd is still loading."""

import atexit
import os
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from loopd.system.children import Child

PROBES = Path(__file__).parent.parent / "probes" / "suite"
SERVICE_PROBES = PROBES.resolve().parent / "service"  # a job may start with these, but the launcher never does
BOOT = "import sys; sys.path[:] = filter(None, sys.path); from _loopd_suite.launcher import main; main()"
# Read once, as Python starts. The launcher applies the others itself.
AT_START = ("PYTHON", "LD_", "DYLD_", "LANG", "LC_", "OPENSSL_", "HOME")
APPLIED_LATER = ("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX")
MAY_BE_WITHHELD = re.compile(
    r"(?i)^GIT_|key|token|secret|pass|_p(?:wd?|at)s?(?:_|\d|$)|credential|auth|session_?id|salt|cookie|mnemonic|bearer"
)


def default_python(*folders: Path) -> Path:
    """Find the project's Python. Symlinks are not resolved, since a venv's python is one."""
    venvs = (folder / name / "bin" / "python" for folder in folders for name in (".venv", "venv"))
    return next(filter(Path.exists, venvs), Path(sys.executable))


def suite_env(env: Mapping[str, str], python_path: Sequence[str]) -> dict[str, str]:
    kept = {name: value for name, value in env.items() if name != "PYTHONOPTIMIZE"}  # it removes asserts
    return {**kept, "PYTHONPATH": os.pathsep.join([*python_path, str(PROBES)])}


def without_secrets(env: Mapping[str, str]) -> dict[str, str]:
    """Give what a launcher may begin with, since a sandboxed fork can read that. Each job brings its own variables."""
    return {name: value for name, value in env.items() if not MAY_BE_WITHHELD.search(name)}


def _fingerprint(python: Path, env: Mapping[str, str]) -> object:
    prefix = python.parent.parent
    watched = [python, prefix / "pyvenv.cfg", *prefix.glob("lib/python*/*-packages")]
    stamps = [path.stat().st_mtime_ns for path in watched if path.exists()]
    return python, stamps, {k: v for k, v in env.items() if k.startswith(AT_START) and k not in APPLIED_LATER}


class Launcher(Child):
    """A launcher is one process of probes/suite/_loopd_suite/launcher.py."""

    def __init__(self, python: Path, env: Mapping[str, str]) -> None:
        self.variables, self.fingerprint = set(env), _fingerprint(python, env)
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            super().__init__([python, "-c", BOOT], cwd=PROBES, env=env, stderr=self.errors)
        except OSError:
            self.errors.close()
            raise

    def can_serve(self, python: Path, env: Mapping[str, str]) -> bool:
        """Tell whether it still runs, with the start-up settings and the packages that a new one would have."""
        return self.is_running() and _fingerprint(python, env) == self.fingerprint

    def close(self) -> None:
        super().close()
        self.errors.close()


_early: list[Launcher] = []


def head_start() -> None:
    """Boot the likeliest Python before the config has been read. A wrong guess is thrown away."""
    with suppress(OSError):
        cwd = Path.cwd()
        if root := next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), None):
            _early.append(Launcher(default_python(cwd, root), suite_env(without_secrets(os.environ), [])))
            atexit.register(drop_head_start)


def drop_head_start() -> None:
    while _early:
        _early.pop().kill()


def boot(python: Path, env: Mapping[str, str]) -> Launcher:
    # A process can read the environment that it began with, so the guess must hold no variable that is withheld.
    if _early and _early[0].can_serve(python, env) and _early[0].variables <= set(env):
        return _early.pop()
    drop_head_start()
    return Launcher(python, env)
