"""A project whose checks cost milliseconds: real runs on real git, with a suite that reads the tree for itself.

`rules.json` gives each invariant the value that it expects, and `values.py` holds the values. `shared.py` lies outside
the project's folder, and is added to each of them.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from loopd.config.load import load
from loopd.errors import CannotJudge, SuiteBroken
from loopd.repo.git import Repo
from loopd.results import Result, Selection
from loopd.run.request import Request
from loopd.run.session import execute
from loopd.run.status import status_of
from loopd.suites.several import Suites


class Killed(BaseException):
    """Nothing catches this, so the run leaves its ledger and no ending, as one does that is killed."""


def kill():
    raise Killed


def cannot_collect():
    raise SuiteBroken("The suite cannot be collected.", "Mend it.")


def is_down():
    raise CannotJudge("The service does not answer.", "Start it.")


class _Ready(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


class _Suite:
    def __init__(self, rules, keyword, meanwhile, stumbles):
        self.stumbles = stumbles
        self.rules, self.selection, self.meanwhile = rules, Selection(keyword=keyword), meanwhile

    def run(self, job):
        undo = self.meanwhile and self.meanwhile()
        self.meanwhile = None
        verdicts = self.rules.verdicts()
        if callable(undo):
            undo()
        healthy = job.url.endswith("/healthy")
        stumbles, self.stumbles = self.stumbles, None
        if stumbles:
            verdicts[stumbles] = False
        return tuple(
            Result(
                name,
                "skipped" if rule is None else "passed" if verdicts[name] or healthy else "failed",
                "" if verdicts[name] else f"{name} is not {rule}",
                source_hash=str(rule),
                blocking=name not in self.rules.advisory,
            )
            for name, rule in self.rules.read_rules().items()
            if self.selection.keyword in (None, name)
        )


class Rules:
    def __init__(self, project, folder=".", rerun=False):
        self.project, self.folder, self.advisory = project, project.root / folder, set()
        self.server = HTTPServer(("127.0.0.1", 0), _Ready)
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        tables = f'[target]\nurl = "{self.url}"\nreload = true\n[fixer]\norder = []\n[loop]\nrecord = false\n'
        project.write(f"{folder}/loopd.toml", f"{tables}[suite]\nrerun = {str(rerun).lower()}\n")
        project.write(f"{folder}/values.py", "a = 1\nb = 1\n")
        project.write(f"{folder}/.gitignore", "local.py\n")
        project.write("shared.py", "0\n")
        self.write_rules(a=1, b=1)
        project.commit()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def read_rules(self):
        return json.loads((self.folder / "rules.json").read_text())

    def write_rules(self, **rules):
        (self.folder / "rules.json").write_text(json.dumps(rules, sort_keys=True))

    def values(self):
        files = (self.folder / name for name in ("values.py", "extra.py", "local.py"))
        lines = (line.split(" = ") for file in files if file.exists() for line in file.read_text().splitlines())
        return {name: int(value) for name, value in lines}

    def set_value(self, name, value):
        values = {**self.values(), name: value}
        (self.folder / "values.py").write_text("".join(f"{key} = {each}\n" for key, each in values.items()))

    def verdicts(self):
        values, shared = self.values(), int(self.project.read("shared.py"))
        return {name: rule is None or values.get(name, 0) + shared == rule for name, rule in self.read_rules().items()}

    def open(self, **flags):
        repo = Repo.around(self.folder)
        return repo, load(self.folder, repo.root, **flags)

    def check(self, command="check", keyword=None, meanwhile=None, selection=None, request=(), stumbles=None, **flags):
        """`meanwhile` is called before the suite reads the tree, and whatever it returns is called after.

        The invariant that `stumbles` names fails in the first pass.
        """
        suite = Suites({"": _Suite(self, keyword, meanwhile, stumbles)}, Selection(keyword=keyword))
        asked = Request(command, selection or Selection(keyword=keyword), suite=suite, **dict(request))
        return execute(asked, *self.open(**flags))

    def accept(self):
        return self.check(request={"accept": True})

    def status(self, **flags):
        return status_of(*self.open(**flags))

    @property
    def state(self):
        status = self.status()
        assert bool(status.next) == (status.state != "holding")
        return status.state
