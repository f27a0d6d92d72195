"""Child processes: no inherited stdin, a time limit, and an end for the whole tree."""

import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from loopd.errors import Interrupted
from loopd.limits import Limits, variables_within
from loopd.system import sandbox

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
MAX_OUTPUT_BYTES = 64_000
MEANWHILE_SECONDS = 0.1


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: bytes
    stderr: bytes = b""
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.timed_out

    @property
    def text(self) -> str:
        return (self.stdout + self.stderr).decode(errors="replace").strip()


def shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    seconds: float,
    stdin: bytes = b"",
    whole: bool = False,
    started: Callable[[int], None] | None = None,
    meanwhile: Callable[[], None] | None = None,
    limits: Limits | None = None,
) -> Finished:
    """Run a command to its end. Only the tail of its output is kept, unless `whole`.

    Output goes to files, not pipes, so that a server which the command leaves running does not hold us up.
    With `limits`, it runs in the sandbox. `meanwhile` is called again and again while it runs.
    """
    # The output's files must lie in the sandbox, or it would refuse `>/dev/stderr`.
    folder = next((path for path in limits.writable if path.is_dir()), None) if limits else None
    env = variables_within(limits, env)
    with (
        tempfile.TemporaryFile() as source,
        tempfile.TemporaryFile(dir=folder) as out,
        tempfile.TemporaryFile(dir=folder) as err,
    ):
        source.write(stdin)
        source.seek(0)

        def start() -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                argv, cwd=cwd, env=env, stdin=source, stdout=out, stderr=err, start_new_session=True
            )

        child = None
        try:
            with uninterrupted():
                try:
                    child = sandbox.confined(limits, start)
                except (FileNotFoundError, PermissionError) as error:
                    return Finished(127, b"", str(error).encode())
            if started:
                started(child.pid)
            deadline = time.monotonic() + seconds
            while meanwhile and time.monotonic() < deadline and not wait(child, MEANWHILE_SECONDS):
                meanwhile()
            ended = wait(child, deadline - time.monotonic())
        finally:
            if child and child.returncode is None:
                end_group(child)
        return Finished(child.returncode, _read(out, whole), _read(err, whole), timed_out=not ended)


def _read(stream: IO[bytes], whole: bool) -> bytes:
    size = os.fstat(stream.fileno()).st_size
    stream.seek(0 if whole else max(0, size - MAX_OUTPUT_BYTES))
    data = stream.read(size)
    # Half a line could hold half a secret, which redaction would not know.
    return data if len(data) == size else data.partition(b"\n")[2]


def wait(child: subprocess.Popen[bytes], seconds: float) -> bool:
    """Tell whether it ended in time. Popen.wait alone would poll, which costs up to 50 ms for each child."""
    with suppress(AttributeError, OSError):  # not Linux, or an old kernel
        if child.returncode is None:
            handle = os.pidfd_open(child.pid)
            try:
                poller = select.poll()
                poller.register(handle, select.POLLIN)
                if not poller.poll(max(seconds, 0) * 1000):
                    return False
            finally:
                os.close(handle)
    try:
        child.wait(max(seconds, 0.01))
    except subprocess.TimeoutExpired:
        return False
    return True


def end_group(child: subprocess.Popen[bytes], grace_seconds: float = 2) -> None:
    """End a child that leads its own process group, and the rest of that group."""
    with uninterrupted():
        signal_group(child.pid, signal.SIGTERM)
        wait(child, grace_seconds)
        signal_group(child.pid, signal.SIGKILL)
        child.wait()


def signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


class _Stops:
    deferring = 0
    pending: int | None = None


@contextmanager
def stoppable() -> Iterator[None]:
    """Turn the first stop signal into Interrupted. Later ones are dropped, so that the clean-up can finish."""
    seen: list[int] = []
    resends: list[threading.Timer] = []

    def stop(number: int, _frame: object) -> None:
        seen.append(number)
        if len(seen) > 1:
            return
        if _Stops.deferring:
            _Stops.pending = number
        else:
            raise Interrupted(number)

    def unraisable(lost: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that is raised in a finalizer, so the signal is sent again."""
        if not isinstance(lost.exc_value, Interrupted):
            report(lost)
            return
        seen.clear()
        number = lost.exc_value.signal_number
        resends.append(threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), number)))
        resends[-1].start()

    # nohup ignores SIGHUP on purpose.
    wanted = [n for n in STOP_SIGNALS if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
    previous = {number: signal.signal(number, stop) for number in wanted}
    report, sys.unraisablehook = sys.unraisablehook, unraisable
    try:
        yield
    finally:
        sys.unraisablehook = report
        for resend in resends:
            resend.cancel()
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold a stop signal back until the block is done."""
    _Stops.deferring += 1
    try:
        yield
    finally:
        _Stops.deferring -= 1
        if not _Stops.deferring and _Stops.pending is not None:
            number, _Stops.pending = _Stops.pending, None
            raise Interrupted(number)
