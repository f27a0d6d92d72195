"""Start a child that answers on its standard output, in a protocol of its own."""

import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


def start_reader(argv: Sequence[str], cwd: Path, env: Mapping[str, str], seconds: float) -> subprocess.Popen[bytes]:
    """Start a child that ends with its input, and so with us, however we die. Each read waits `seconds` at most."""
    ours, theirs = socket.socketpair()  # unlike a pipe, a socket can time out
    with ours, theirs:
        ours.settimeout(seconds)
        child = subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=theirs.fileno(),
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        child.stdout = ours.makefile("rb")
    return child
