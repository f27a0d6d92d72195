"""A provider that follows a script, on a local port."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from bench.support.project import Project

ANCHOR_CHARS = 40

Json = dict[str, Any]


def patch(files: dict[str, tuple[str, str]]) -> Json:
    """Make the reply that turns each file's first text into its second."""
    return {"edits": [_edit(file, *texts) for file, texts in files.items()], "commit_message": "Mend the fault"}


def _edit(file: str, before: str, after: str) -> Json:
    """Take the lines that differ, and widen them until they are an anchor that loopd accepts."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    head = shared_length(old, new)
    tail = shared_length(old[head:][::-1], new[head:][::-1])
    while True:
        anchor = "".join(old[head : len(old) - tail])
        if not (head or tail) or (len(anchor.strip()) >= ANCHOR_CHARS and before.count(anchor) == 1):
            return {"file": file, "old_string": anchor, "new_string": "".join(new[head : len(new) - tail])}
        head, tail = max(head - 1, 0), max(tail - 1, 0)


def shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    """Count the lines, or characters, that both begin with."""
    shortest = min(len(one), len(other))
    return next((at for at in range(shortest) if one[at] != other[at]), shortest)


def prompt_of(request: Json) -> str:
    return "\n".join(message["content"] for message in request["messages"])


@contextmanager
def scripted(project: Project, answer: Callable[[Json], Json | None]) -> Iterator[list[Json]]:
    """Make this the project's only provider, and give the requests that it gets. An answer of None is a 401.

    The config is written, and is left for the caller to commit.
    """
    requests: list[Json] = []

    def respond(_path: str, asked: bytes) -> tuple[int, bytes]:
        requests.append(request := json.loads(asked))
        reply = answer(request)
        body = _completion(reply) if reply else {"error": {"message": "Refused."}}
        return 200 if reply else 401, json.dumps(body).encode()

    with serving(respond) as url:
        table = {"kind": "openai", "base_url": f"{url}/v1", "model": "scripted"}
        project.configure(providers={"scripted": table}, fixer={"order": ["scripted"]})
        yield requests


@contextmanager
def serving(respond: Callable[[str, bytes], tuple[int, bytes]]) -> Iterator[str]:
    """Give the URL of a local port. `respond` turns each POST's path and body into a status and JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            with suppress(OSError, ValueError):  # loopd may be killed at any moment
                status, body = respond(self.path, self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _completion(reply: Json) -> Json:
    choice = {"index": 0, "message": {"role": "assistant", "content": json.dumps(reply)}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    return {"id": "scripted", "model": "scripted", "object": "chat.completion", "choices": [choice], "usage": usage}
