"""Starts the Python that will run pytest. Light to import, so that it can boot while loopd itself is loading."""

import atexit
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from loopd.system import process

PROBES = Path(__file__).parent.parent / "probes" / "suite"
BOOT = "import sys; sys.path[:] = filter(None, sys.path); from _loopd_suite.launcher import main; main()"
# Read once, as Python starts. The launcher applies the others itself.
AT_START = ("PYTHON", "LD_", "DYLD_", "LANG", "LC_", "OPENSSL_", "HOME")
APPLIED_LATER = ("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX")
MAY_BE_WITHHELD = re.compile("^GIT_|KEY|TOKEN|SECRET")


def default_python(*folders: Path) -> Path:
    """Symlinks stay as they are: a venv's python is one."""
    venvs = (folder / name / "bin" / "python" for folder in folders for name in (".venv", "venv"))
    return next(filter(Path.exists, venvs), Path(sys.executable))


def suite_env(env: Mapping[str, str], python_path: Sequence[str]) -> dict[str, str]:
    kept = {name: value for name, value in env.items() if name != "PYTHONOPTIMIZE"}  # it removes asserts
    return {**kept, "PYTHONPATH": os.pathsep.join([*python_path, str(PROBES)])}


def _fingerprint(python: Path, env: Mapping[str, str]) -> object:
    prefix = python.parent.parent
    watched = [python, prefix / "pyvenv.cfg", *prefix.glob("lib/python*/*-packages")]
    stamps = [path.stat().st_mtime_ns for path in watched if path.exists()]
    return python, stamps, {k: v for k, v in env.items() if k.startswith(AT_START) and k not in APPLIED_LATER}


class Launcher:
    """One process of probes/suite/_loopd_suite/launcher.py."""

    def __init__(self, python: Path, env: Mapping[str, str]) -> None:
        self.variables, self.fingerprint = set(env), _fingerprint(python, env)
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115
        pipe = subprocess.PIPE
        try:
            self.child = subprocess.Popen(
                [python, "-c", BOOT],
                cwd=PROBES,
                env=env,
                stdin=pipe,
                stdout=pipe,
                stderr=self.errors,
                start_new_session=True,
            )
        except OSError:
            self.errors.close()
            raise

    def suits(self, python: Path, env: Mapping[str, str]) -> bool:
        """Not once the settings that Python starts with have changed, or a package was installed or removed."""
        return self.child.poll() is None and _fingerprint(python, env) == self.fingerprint

    def hang_up(self) -> None:
        for stream in (self.child.stdin, self.child.stdout, self.errors):
            with suppress(BrokenPipeError):
                assert stream
                stream.close()

    def end(self) -> None:
        if self.child.poll() is None:
            process.signal_group(self.child.pid, signal.SIGKILL)
            self.child.wait()
        self.hang_up()


_early: list[Launcher] = []


def head_start() -> None:
    """Boots the likeliest Python before the config has been read. A wrong guess is thrown away."""
    with suppress(OSError):
        cwd = Path.cwd()
        if root := next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), None):
            env = {name: value for name, value in os.environ.items() if not MAY_BE_WITHHELD.search(name)}
            _early.append(Launcher(default_python(cwd, root), suite_env(env, [])))
            atexit.register(drop_head_start)


def drop_head_start() -> None:
    while _early:
        _early.pop().end()


def boot(python: Path, env: Mapping[str, str]) -> Launcher:
    # A process can read the environment that it began with, so the guess must hold no variable that is withheld.
    if _early and _early[0].suits(python, env) and _early[0].variables <= set(env):
        return _early.pop()
    drop_head_start()
    return Launcher(python, env)
