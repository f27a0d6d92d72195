import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples" / "ci"

# Keeps its pull requests in a file, and like the real one refuses a branch that was not pushed.
GH = """\
import json, os, subprocess, sys
from pathlib import Path

file = Path(os.environ["HOME"], "pulls.json")
pulls = json.loads(file.read_text())
flags = dict(word[2:].split("=", 1) for word in sys.argv if word.startswith("--") and "=" in word)
match sys.argv[1:4]:
    case ["pr", "list", _]:
        state, fields = (sys.argv[sys.argv.index(flag) + 1] for flag in ("--state", "--json"))
        listed = [pull for pull in reversed(pulls) if state in ("all", pull["state"].lower())]
        print(json.dumps([{name: pull[name] for name in fields.split(",")} for pull in listed]))
    case ["pr", "create", _]:
        head, number = flags["head"], len(pulls) + 1
        remote = ["git", "-C", file.with_name("remote.git")]
        subprocess.run([*remote, "update-ref", f"refs/pull/{number}/head", f"refs/heads/{head}"], check=True)
        made = {"number": number, "headRefName": head, "baseRefName": flags["base"], "isCrossRepository": False}
        pulls.append({**flags, **made, "state": "OPEN", "comments": [], "body": sys.stdin.read()})
        print(f"https://example.com/pull/{number}")
    case ["pr", "view", number]:
        print(json.dumps({"comments": pulls[int(number) - 1]["comments"]}))
    case ["pr", "close", number]:
        pulls[int(number) - 1] |= {"state": "CLOSED", "comments": [{"body": flags.get("comment", "")}]}
    case _:
        sys.exit("unknown command")
file.write_text(json.dumps(pulls))
"""


class Hub:
    """A bare remote, and a stand-in for gh."""

    def __init__(self, project):
        self.remote = project.home / "remote.git"
        self.file = project.home / "pulls.json"
        self.file.write_text("[]")
        project.write(".github/loopd/pull_request.py", (EXAMPLES / "pull_request.py").read_bytes())
        project.commit("Add the script")
        project.git("init", "-q", "--bare", "-b", "main", str(self.remote))
        project.git("remote", "add", "origin", str(self.remote))
        project.write("../bin/gh", f"#!{sys.executable} -S\n{GH}", executable=True)
        project.env["PATH"] = f"{project.home / 'bin'}{os.pathsep}{project.env['PATH']}"

    @property
    def pulls(self):
        return json.loads(self.file.read_text())


@pytest.fixture
def hub(shop):
    return Hub(shop)


def run(command, cwd, env):
    done = subprocess.run(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    return done
