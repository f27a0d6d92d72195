"""A real daemon with its log at hand, and a webhook that keeps what it is sent."""

import json
import os
import signal
import subprocess
import sys
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.project import BAD_TOTAL, GOOD_TOTAL, until
from tests.support.provider import patch

MEND = patch("shop.py", BAD_TOTAL, GOOD_TOTAL)
EVERY_SECOND = "* * * * * *"
NO_PATCH = "I cannot see what is wrong."


class Daemon:
    def __init__(self, project, *flags, cwd=None, constants=""):
        """`constants` is Python that shortens the daemon's waits, such as "watch.BUSY_SECONDS = 0.1"."""
        self.project = project
        self.file = project.home / f"daemon-{os.urandom(4).hex()}.log"
        program = ["-c", f"from loopd.daemon import runs, watch; {constants}; from loopd.cli import main; main()"]
        command = [sys.executable, "-P", *(program if constants else ["-m", "loopd"]), "watch", "--log-format", "json"]
        with self.file.open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.child = subprocess.Popen([*command, *flags], cwd=cwd or project.root, env=project.env, **streams)
        self._reader = self.file.open()
        self._unread = ""
        self._started = {}
        self._runs = []
        self._notes = []

    @property
    def log(self):
        return self.file.read_text()

    def runs(self, trigger=None):
        """Those that have ended, each as its first and last events in one."""
        self._read()
        return [run for run in self._runs if trigger in (None, run["trigger"])]

    def said(self, topic):
        self._read()
        return [note["text"] for note in self._notes if note["topic"] == topic]

    def until(self, condition):
        def alive_and_met():
            assert self.child.poll() is None, "the daemon has ended"
            return condition()

        return until(alive_and_met, 120)

    def ran(self, after=0, **expected):
        """Waits for such a run, past the first `after`."""
        return self.until(lambda: next((r for r in self.runs()[after:] if expected.items() <= r.items()), None))

    def ticks(self, number):
        """Waits for so many more runs."""
        wanted = len(self.runs()) + number
        self.until(lambda: len(self.runs()) >= wanted)

    def stop(self):
        self.child.send_signal(signal.SIGTERM)
        try:
            return self.child.wait(60)
        except subprocess.TimeoutExpired:
            self.child.kill()
            raise
        finally:
            self._read()

    def close(self):
        if self.child.poll() is None:
            self.stop()
        self._reader.close()

    def _read(self):
        *lines, self._unread = (self._unread + self._reader.read()).split("\n")
        for line in lines:
            assert line.startswith("{"), self.log[-3000:]
            event = json.loads(line)
            if event["event"] == "RunStarted":
                self._started = event
            elif event["event"] == "RunEnded" and event["outcome"] != "busy":
                self._runs.append(
                    {**event, **self._started, "ended": datetime.fromisoformat(event["timestamp"]).timestamp()}
                )
            elif event["event"] == "Noted":
                self._notes.append(event)


class Webhook:
    def __init__(self):
        self.bodies = []
        self.status = 200
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                status = webhook.status
                webhook.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(status)
                self.end_headers()

            def log_message(self, *args):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/hooks/quiet-path"
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()

    @property
    def events(self):
        return [body["event"] for body in self.bodies]

    def close(self):
        self.server.shutdown()
        self.server.server_close()
