import json
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from loopd.config.schema import SuiteConfig
from loopd.results import Job, Selection
from loopd.suites.kinds import make_suite


class Echo(BaseHTTPRequestHandler):
    """Answers with the `status`, `body` and `retry` that the query asks for."""

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(f"{self.command} {self.path}")
        if "drop" in query:
            return
        if "stream" in query:
            self.stream(float(query["stream"]))
            return
        body = query.get("body", json.dumps({"value": 7})).encode() * int(query.get("times", 1))
        self.send_response(int(query.get("status", 200)))
        self.send_header("Content-Length", query.get("length", str(len(body))))
        if "retry" in query:
            self.send_header("Retry-After", query["retry"])
        self.end_headers()
        self.wfile.write(body)

    def stream(self, megabytes):
        self.send_response(200)
        self.end_headers()
        with suppress(ConnectionError):
            while (megabytes := megabytes - 1) >= 0:
                self.wfile.write(b"more " * 200_000)

    do_POST = do_DELETE = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    started = ThreadingHTTPServer(("127.0.0.1", 0), Echo)
    started.seen = []
    started.url = f"http://127.0.0.1:{started.server_port}"
    threading.Thread(target=started.serve_forever, args=(0.01,), daemon=True).start()
    yield started
    started.shutdown()
    started.server_close()


class Runner:
    """Makes suites of the project's files, and runs them against the echo server."""

    def __init__(self, project, url):
        self.project, self.url = project, url
        self.env = {**project.env, "PYTHONDONTWRITEBYTECODE": "1"}
        self.suites = []

    def suite(self, selection=None, folder=".", **config):
        root = self.project.root
        self.suites.append(make_suite(SuiteConfig(**config), selection or Selection(), root / folder, root, self.env))
        return self.suites[-1]

    def job(self, root=None, folder=".", env=None, seconds=120, wait=lambda: None, **more):
        root = root or self.project.root
        env = {**self.env, "TARGET_URL": self.url, **(env or {})}
        return Job(root, root / folder, env["TARGET_URL"], env, wait, time.monotonic() + seconds, **more)

    def run(self, source=None, selection=None, job=None, **config):
        """The results, by the last part of their ids."""
        if source:
            self.project.write("invariants/test_it.py", source)
        if config.get("kind", "pytest") == "pytest":
            config.setdefault("python", sys.executable)
        results = self.suite(selection, **config).run(job or self.job())
        return {result.id.rpartition("::")[2]: result for result in results}

    def verdicts(self, *args, **options):
        return {name: result.verdict for name, result in self.run(*args, **options).items()}


@pytest.fixture
def runner(project, server):
    made = Runner(project, server.url)
    yield made
    for suite in made.suites:
        suite.close()
