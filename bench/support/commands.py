"""Run other programs, wait for them, and install what the benchmarks need."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "bench/data"
CACHE = (ROOT / ".bench").resolve()  # installs hold this path, and several checkouts may link to one folder
CLUTTER = shutil.ignore_patterns("__pycache__", ".*_cache", "tests", "test", "build", "node_modules")
SECONDS = 3600  # for any one program

Words = str | Sequence[str | Path]  # a string goes to the shell


class NoResult(Exception):
    """A case gave nothing that can be scored."""


def run(
    words: Words, cwd: Path, env: Mapping[str, str] | None = None, stdin: str = "", seconds: float = SECONDS
) -> subprocess.CompletedProcess[str]:
    if env is None:
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    options = {"input": stdin, "capture_output": True, "encoding": "utf-8", "errors": "replace"}
    try:
        return subprocess.run(words, shell=isinstance(words, str), cwd=cwd, env=env, timeout=seconds, **options)
    except (FileNotFoundError, subprocess.TimeoutExpired) as error:
        raise NoResult(str(error)) from None


def command(words: Words, cwd: Path, env: Mapping[str, str] | None = None) -> str:
    """Run a command that must succeed, and give its output."""
    done = run(words, cwd, env)
    if done.returncode:
        raise NoResult(f"{str(words)[:200]} failed: {(done.stdout + done.stderr)[-1000:]}")
    return done.stdout.rstrip("\n")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise NoResult(f"gave up waiting for {what}")
        time.sleep(0.005)


@contextmanager
def serving(start: str, cwd: Path, env: Mapping[str, str]) -> Iterator[str | None]:
    """Start a service without loopd. Give its URL, or None if it exits before it listens."""
    port = free_port()

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    words, env = start.format(port=port).split(), {**env, "PORT": str(port)}
    with subprocess.Popen(words, cwd=cwd, env=env, start_new_session=True, **quiet) as service:
        try:
            until(lambda: listens() or service.poll() is not None, "the service to start")
            yield f"http://127.0.0.1:{port}" if service.poll() is None else None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(service.pid, signal.SIGKILL)


def install_once(home: Path, pins: str, fill: Callable[[], object]) -> Path:
    """Have `fill` fill an empty folder, unless it holds these pins already. Give the folder."""
    stamp = home / "pins"
    home.parent.mkdir(parents=True, exist_ok=True)
    with home.with_name(f"{home.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text("utf-8") != pins:
            print(f"Installing {home.name}", file=sys.stderr)
            shutil.rmtree(home, ignore_errors=True)
            home.mkdir()
            fill()
            stamp.write_text(pins, "utf-8")
    return home


def pip_install(home: Path, *arguments: str | Path) -> None:
    """Make `.venv` in a folder, and install into it."""
    command([sys.executable, "-m", "venv", "--without-pip", ".venv"], home)
    if arguments:
        command([sys.executable, "-m", "pip", "--python", ".venv", "install", *arguments], home)


def npm_install(home: Path, *arguments: str) -> None:
    command(["npm", "install", "--prefix", home, "--ignore-scripts", "--no-audit", "--no-fund", *arguments], home)
