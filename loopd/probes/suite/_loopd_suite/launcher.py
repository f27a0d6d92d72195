"""The launcher has pytest and libraries imported, but none of the repo's code, and forks once for each job.

It reads lines of JSON from stdin until that closes, and answers each job on stdout with one of these events:
forked; itself (it runs the job, since forking is not safe); stale (the job needs a newly started Python).
"""

from __future__ import annotations

import atexit
import fcntl
import gc
import importlib
import json
import os
import random
import signal
import socket
import sys
import sysconfig
import tempfile
import threading
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.metadata import distributions
from importlib.util import find_spec
from typing import Any

from .wire import JOB_VARIABLE, Wire, encode, is_installed, read_job

STANDARD_LIBRARY = sysconfig.get_path("stdlib") + "/"
MAX_LIBRARIES = 3000  # their names must fit the socket's buffer: waking from a blocked send would fire the kill signal
# Importing these changes how Python itself behaves, or starts native threads.
NEVER_WARM = {"__main__", "gevent", "eventlet", "grpc", "setuptools", "distutils", "_distutils_hack"}


class Preloaded:
    """These modules were imported ahead of the jobs, and read these settings as they loaded."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.settings: dict[str, str | None] = {}
        self.changed_settings = False
        self.seeds: dict[random.Random, object] = {}

    def load(self, names: Iterable[str]) -> None:
        before = set(sys.modules)
        environ: Any = type(os.environ)
        lookup = environ.__getitem__
        current = dict(os.environ)

        def noting(mapping: object, name: str) -> object:
            if isinstance(name, str):
                self.settings[name] = current.get(name)
            return lookup(mapping, name)

        generator: Any = random.Random
        seed = generator.seed

        def seeding(instance: random.Random, a: object = None, version: int = 2) -> None:
            self.seeds[instance] = a
            seed(instance, a, version)

        environ.__getitem__, generator.seed = noting, seeding
        try:
            for name in names:
                with suppress(Exception, SystemExit):  # the job will meet the same error, and report it
                    importlib.import_module(name)
        finally:
            environ.__getitem__, generator.seed = lookup, seed
        self.changed_settings |= dict(os.environ) != current
        self.modules |= set(sys.modules) - before
        # Otherwise pytest warns that it is too late to rewrite the asserts in a plugin.
        for name in _libraries(set(sys.modules) - before):
            with suppress(Exception):
                sys.modules[name].__doc__ = f"{sys.modules[name].__doc__ or ''}\nPYTEST_DONT_REWRITE"
        gc.freeze()

    def reseed(self) -> None:
        """Seed the generators anew, or each job would make up the same "unique" names, as with Faker."""
        for instance, seed in self.seeds.items():
            if seed is None:
                instance.seed()
        if "numpy.random" in self.modules:
            sys.modules["numpy.random"].seed()

    def can_serve(self, job: dict[str, Any]) -> bool:
        if self.changed_settings or any(job["env"].get(name) != value for name, value in self.settings.items()):
            return False
        # Anything else may have been edited since, and so may a file that now hides a library.
        if any(_file(name) and not _is_library(_file(name)) for name in self.modules):
            return False
        names = {name for name in self.modules if "." not in name and is_installed(_file(name))}
        for folder in (*job["sys_path"], *job["suite_folders"]):
            with suppress(OSError):
                for entry in os.listdir(folder):
                    name = entry.removesuffix(".py")
                    if name in names and (name != entry or os.path.exists(f"{folder}/{name}/__init__.py")):
                        return False
        return True


def _file(name: str) -> str:
    try:
        return str(object.__getattribute__(sys.modules[name], "__dict__").get("__file__") or "")
    except (KeyError, AttributeError):
        return ""


def _is_library(path: str) -> bool:
    return is_installed(path) or path.startswith(STANDARD_LIBRARY)


def _libraries(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.partition(".")[0] not in NEVER_WARM and _is_library(_file(name))]


def _installed_plugins() -> list[str]:
    if os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
        return []
    names = []
    for distribution in distributions():
        for entry in distribution.entry_points:
            if entry.group == "pytest11" and entry.name != "loopd":
                spec = find_spec(entry.module.partition(".")[0])
                if spec and is_installed(spec.origin or ""):
                    names.append(entry.module)
    return names


def _can_fork() -> bool:
    return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1


def _die_with_loopd(wire: Wire) -> None:
    if sys.platform == "linux":
        # The kernel ends the group when the socket closes, even while a test blocks in C.
        fcntl.fcntl(wire.socket, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(wire.socket, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(wire.socket, fcntl.F_SETFL, os.O_ASYNC)
    else:

        def watch() -> None:
            wire.wait_for_answer()
            os.killpg(0, signal.SIGKILL)

        threading.Thread(target=watch, daemon=True).start()


def _enter_sandbox(folder: str, rules: dict[str, Any]) -> None:
    """Confine this process, and hand loopd the listener of its filter. Exit if that fails."""
    from concurrent.futures import ThreadPoolExecutor

    with socket.socket(socket.AF_UNIX) as line, ThreadPoolExecutor(1) as outside:
        line.connect(os.path.join(folder, "socket"))
        # Sending a descriptor is a call that the filter asks about, so that is left to a thread that began before it.
        outside.submit(int).result()
        try:
            from .confine import confine

            listener = confine(rules)
        except Exception as error:
            line.sendall(repr(error).encode())
            os._exit(1)
        if listener is None:
            line.sendall(b"confined")
        else:
            outside.submit(socket.send_fds, line, [b"confined"], [listener]).result()
            os.close(listener)


def _import_from_the_worktree() -> None:
    """An editable install points at the user's tree, which holds no patch. This also starts the tracer, if asked."""
    if os.environ.get("LOOPD_WORKTREE"):
        file = os.path.join(os.path.dirname(__file__), "..", "..", "service", "sitecustomize.py")
        probe = type(sys)("_loopd_redirect")
        probe.__file__ = os.path.normpath(file)
        SourceFileLoader(probe.__name__, probe.__file__).exec_module(probe)
        sys.path.append(probe.HERE)
        probe.start()
        sys.path.remove(probe.HERE)


def _run(folder: str, job: dict[str, Any]) -> None:
    import pytest

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if job["rules"]:
        _enter_sandbox(folder, job["rules"])
    wire = Wire(folder)
    _die_with_loopd(wire)
    wire.send("hello", pid=os.getpid())
    output = os.open(os.path.join(folder, "output"), os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.chdir(job["folder"])
    os.environ.clear()
    os.environ.update(job["env"], **{JOB_VARIABLE: folder})
    time.tzset()
    sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
    sys.pycache_prefix = os.environ.get("PYTHONPYCACHEPREFIX") or None
    sys.path[:0] = job["sys_path"]
    _import_from_the_worktree()
    tempfile.tempdir = None  # a library may have looked it up before the job set TMPDIR
    sys.argv = ["pytest", *job["arguments"]]
    importlib.invalidate_caches()
    try:
        code = int(pytest.main(job["arguments"]))
    except BaseException:
        traceback.print_exc()
        code = int(pytest.ExitCode.INTERNAL_ERROR)
    atexit._run_exitfuncs()
    with suppress(OSError):  # a full disk loses the output, but not the verdicts
        sys.stdout.flush()
        sys.stderr.flush()
    wire.send("exit", code=code, libraries=_libraries(list(sys.modules))[:MAX_LIBRARIES])


def main() -> None:
    orders, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    gc.disable()
    from _pytest.config import default_plugins

    from . import marker, plugin  # noqa: F401

    for name in default_plugins:
        importlib.import_module(f"_pytest.{name}")
    gc.freeze()
    gc.enable()
    preloaded = Preloaded()
    for line in orders:
        order = json.loads(line)
        if "warm" in order:
            os.environ.update(order.get("env", {}))  # it may have been started before the config was read
            preloaded.load(order["warm"] or _installed_plugins())
            continue
        job = read_job(order["job"])
        answer = "stale" if not preloaded.can_serve(job) else "forked" if _can_fork() else "itself"
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the jobs
        if answer != "forked" or os.fork():
            answers.write(encode(answer))
            if answer != "itself":
                continue
        else:
            os.setsid()
        orders.close()
        answers.close()
        try:
            preloaded.reseed()
            _run(order["job"], job)
        finally:
            os._exit(0)
