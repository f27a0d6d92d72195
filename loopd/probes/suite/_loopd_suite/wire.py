"""Exchange lines of JSON with loopd, in the format of loopd/system/children.py."""

from __future__ import annotations

import os
import re
import socket
from json import dumps, load, loads  # by name, since a test may mock the module's
from typing import Any

JOB_VARIABLE = "LOOPD_JOB"
MAX_MESSAGE_CHARACTERS = 4000
MAX_DETAIL_CHARACTERS = 16_000


def read_job(folder: str) -> dict[str, Any]:
    with open(os.path.join(folder, "job.json"), encoding="utf-8") as file:
        job: dict[str, Any] = load(file)
    return job


def encode(event: str, **values: object) -> bytes:
    return dumps({"event": event, **values}).encode() + b"\n"


class Wire:
    """A wire connects one pytest process to loopd, through a socket in the job's folder."""

    def __init__(self, folder: str) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(None)
        self.socket.connect(os.path.join(folder, "socket"))
        # A process that a test forks must not keep the line open, or this one's death would go unseen.
        os.register_at_fork(after_in_child=self.socket.close)

    def send(self, event: str, **values: object) -> None:
        self.socket.sendall(encode(event, **values))

    def wait_for_answer(self) -> dict[str, Any]:
        """Give loopd's answer to the latest message, which is empty if loopd has gone."""
        line = b""
        while not line.endswith(b"\n"):
            data = self.socket.recv(1 << 16)
            if not data:
                return {}
            line += data
        answer: dict[str, Any] = loads(line)
        return answer


def is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


def shorten(text: str, limit: int) -> str:
    """Keep the start and the end. Cuts fall between words, since half a secret would escape redaction."""
    text = text.encode(errors="replace").decode()
    if len(text) <= limit:
        return text
    head, tail = text[: limit * 2 // 3], text[-(limit // 3) :]
    tail = _after_first_word(tail)
    head = _after_first_word(head[::-1])[::-1]
    return f"{head} [{len(text) - len(head) - len(tail)} characters left out] {tail}"


def _after_first_word(text: str) -> str:
    gap = re.search(r"\s", text[:500]) or re.search(r"[\s,{}<>]", text)
    return text[gap.end() :] if gap else ""
