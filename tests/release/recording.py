"""What a release wrote, put back into a repo as if that release had just run there.

A recording is a folder that record.py made:

    history.fi    the repo, from `git fast-export`, which keeps commit ids
    names.json    the ids of the runs and commits that tests speak of
    LOOP.md       as the last run left it
    git-dir/      what the release kept under .git/loopd/
    killed/NAME/  what a killed run added to that, and its diff of the user's files
    baseline/     a baseline, and the note of what has passed since
    printed/      what the release printed
    surface/      its public names, one fact a line
    config.example.toml
"""

import hashlib
import json
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.support.project import free_port, until
from tests.support.provider import patch
from tests.support.servers import get

# The recorded shop ends with its greeting broken, and this patch proposed.
GOOD_GREETING = '    return "Welcome to the little shop, " + name + "!"'
BAD_GREETING = '    return "Welcome to the little shop, stranger!"'
MEND_GREETING = patch("shop.py", BAD_GREETING, GOOD_GREETING, "Greet by name", "The name was dropped.")
USELESS = patch("shop.py", BAD_GREETING, f"{BAD_GREETING}  # for everyone", "Explain the greeting")

# Git ignores the shop's loopd.toml, so that no port of the recording is used again.
CONFIG = {"target": {"start": "python app.py", "ready": "/health"}, "fixer": {"order": []}}
STOP_EVENT = json.dumps({"session_id": "first-session"})


def placeholders(project):
    """What depends on where the repo is. The hook names its note after the project's path."""
    return {
        "@HOME@": str(project.home),
        "@PATH-DIGEST@": hashlib.sha256(ascii(project.root).encode()).hexdigest()[:16],
    }


def use(project, provider):
    project.configure(providers={"p1": provider.table()}, fixer={"order": ["p1"]})


@contextmanager
def running_shop(project):
    """Gives the URL of a shop that loopd did not start, and that never reloads."""
    port = free_port()
    env = {**project.env, "PORT": str(port)}
    server = subprocess.Popen(["python", "-B", "app.py"], cwd=project.root, env=env, stderr=subprocess.DEVNULL)
    try:
        until(lambda: get(f"http://127.0.0.1:{port}/health"))
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


@contextmanager
def in_background(project, *arguments, **options):
    """Runs loopd for the length of the block, and then sends it SIGTERM. No read of its output waits for ever."""
    with project.spawn(*arguments, **options) as child:
        watchdog = threading.Timer(120, child.kill)
        watchdog.start()
        try:
            yield child
        finally:
            child.terminate()
            child.communicate()
            watchdog.cancel()


class Recording:
    def __init__(self, folder, project):
        self.folder, self.project = Path(folder), project
        names = self.json("names.json")
        self.runs, self.commits = names["runs"], names["commits"]

    def text(self, file):
        return self._filled((self.folder / file).read_text(encoding="utf-8"))

    def json(self, file):
        return json.loads(self.text(file))

    def restore(self):
        project, history = self.project, (self.folder / "history.fi").read_bytes()
        subprocess.run(["git", "fast-import", "--quiet"], input=history, cwd=project.root, env=project.env, check=True)
        project.git("reset", "-q", "--hard")
        project.configure(**CONFIG)
        self._copy("git-dir")
        return self

    def restore_killed(self, name):
        """Gives the id of the run that was killed."""
        self._copy(f"killed/{name}/git-dir")
        if (diff := self.folder / f"killed/{name}/uncommitted.diff").exists():
            self.project.git("apply", str(diff))
        return self.json(f"killed/{name}/git-dir/ledger/run.json")["run_id"]

    def restore_baseline(self):
        self._copy("baseline/git-dir")
        self.project.write("loopd.baseline.json", self.text("baseline/loopd.baseline.json"))

    def _copy(self, folder):
        source = self.folder / folder
        for file in filter(Path.is_file, source.rglob("*")):
            self.project.write(self._filled(f".git/loopd/{file.relative_to(source)}"), self.text(file).encode())

    def _filled(self, text):
        for placeholder, value in placeholders(self.project).items():
            text = text.replace(placeholder, value)
        return text
