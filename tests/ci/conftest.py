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
        fields = sys.argv[sys.argv.index("--json") + 1].split(",")
        print(json.dumps([{name: pull[name] for name in fields} for pull in pulls if pull["open"]]))
    case ["pr", "create", _]:
        subprocess.run(["git", "ls-remote", "--exit-code", "origin", flags["head"]], check=True, capture_output=True)
        made = {"number": len(pulls) + 1, "headRefName": flags["head"], "isCrossRepository": False, "open": True}
        pulls.append({**flags, **made, "body": sys.stdin.read()})
        print(f"https://example.com/pull/{len(pulls)}")
    case ["pr", "close", number]:
        pulls[int(number) - 1]["open"] = False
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
