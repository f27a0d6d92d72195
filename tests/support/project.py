"""A real git repo with a small real service in it, and the CLI to run on it."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support import forked

READ_AS_PYTHON_STARTS = ("PYTHON", "LANG", "LC_", "TZ")

# Any GET /NAME?x=1 answers {"value": shop.NAME(x=1)}.
APP = """\
import json
import os
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import shop


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        status, value = 200, "ok"
        try:
            if url.path != "/health":
                value = getattr(shop, url.path[1:])(**{k: json.loads(v) for k, v in parse_qsl(url.query)})
        except Exception:
            traceback.print_exc()
            status, value = 500, "internal error"
        if isinstance(value, tuple):
            status, value = value
        body = json.dumps({"value": value}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""

GOOD_TOTAL = "    return price * quantity + shipping_fee(quantity)"
BAD_TOTAL = "    return price * quantity - shipping_fee(quantity)"
SHOP = f"""\
def shipping_fee(quantity):
    return 0 if quantity >= 10 else 5  # large orders ship free


def total(price, quantity):
{GOOD_TOTAL}


def greeting(name):
    return "Welcome to the little shop, " + name + "!"
"""

CLIENT = """\
import json
import os

import requests


def call(route, **arguments):
    query = {name: json.dumps(value) for name, value in arguments.items()}
    response = requests.get(f"{os.environ['TARGET_URL']}/{route}", params=query)
    response.raise_for_status()
    return response.json()["value"]
"""
# Importing requests is a fifth of a check's time.
PLAIN_CLIENT = """\
import json
import os
from urllib.parse import urlencode
from urllib.request import urlopen


def call(route, **arguments):
    query = urlencode({name: json.dumps(value) for name, value in arguments.items()})
    with urlopen(f"{os.environ['TARGET_URL']}/{route}?{query}".rstrip("?")) as response:
        return json.load(response)["value"]
"""

INVARIANTS = """\
from client import call


def test_total_includes_shipping():
    assert call("total", price=7, quantity=2) == 19


def test_greeting_names_the_customer():
    assert "Ada" in call("greeting", name="Ada")
"""
TOTAL = "invariants/test_shop.py::test_total_includes_shipping"
GREETING = "invariants/test_shop.py::test_greeting_names_the_customer"


def toml(tables):
    def value(item):
        if isinstance(item, dict):
            return "{" + ", ".join(f"{json.dumps(k)} = {value(v)}" for k, v in item.items()) + "}"
        return json.dumps(item)

    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {value(item)}\n" for key, item in table.items() if item is not None)
        for name, table in tables.items()
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.03)
    return value


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def outcome(self):
        return self.json["outcome"]

    @property
    def verdicts(self):
        return {item["id"]: item["verdict"] for item in self.json["invariants"]}

    @property
    def statuses(self):
        return [item["status"] for item in self.json["patches"]]


class Project:
    def __init__(self, home, name="shop"):
        self.home = Path(home)
        self.root = self.home / name
        self.root.mkdir(parents=True)
        (self.home / "tmp").mkdir(exist_ok=True)
        # Built from nothing, so that no real key or git setting of the developer's gets in.
        self.env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.home),
            "TMPDIR": str(self.home / "tmp"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # the development plugins triple pytest's start-up
        }
        self.config = {}
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "Developer")
        self.git("config", "user.email", "developer@example.com")

    def add_shop(self, client=CLIENT, rerun=None):
        """A green service, committed."""
        self.write(".gitignore", "__pycache__/\n.env\n")
        self.write("app.py", APP)
        self.write("shop.py", SHOP)
        self.write("invariants/client.py", client)
        self.write("invariants/test_shop.py", INVARIANTS)
        self.configure(target={"start": "python app.py", "ready": "/health"}, fixer={"order": []})
        self.configure(loop={"compare": "off"})  # its own tests turn it on
        if rerun is not None:
            self.configure(suite={"rerun": rerun})
        self.commit("Open the shop")
        return self

    def break_total(self):
        self.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
        return self.commit("Rework the total")

    def configure(self, **tables):
        """Merges into loopd.toml. A value of None removes its key."""
        for name, table in tables.items():
            self.config[name] = {**self.config.get(name, {}), **table}
        self.write("loopd.toml", toml(self.config))

    def use(self, *providers, kind="openai"):
        """Makes these the chain, as p1, p2, ..., and commits the config."""
        tables = {f"p{number}": provider.table(kind) for number, provider in enumerate(providers, 1)}
        self.configure(providers=tables, fixer={"order": list(tables)})
        self.git("add", "loopd.toml")
        self.git("commit", "-q", "--allow-empty", "-m", "Configure loopd", "--", "loopd.toml")

    def write(self, file, content, executable=False):
        path = self.root / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        if executable:
            path.chmod(0o755)
        return path

    def append(self, file, content):
        self.write(file, (self.root / file).read_bytes() + textwrap.dedent(content).encode())

    def read(self, file):
        return (self.root / file).read_text()

    def replace(self, file, old, new):
        content = (self.root / file).read_bytes()
        assert old.encode() in content
        self.write(file, content.replace(old.encode(), new.encode()))

    def git(self, *arguments, check=True):
        done = subprocess.run(["git", *arguments], cwd=self.root, env=self.env, capture_output=True)
        assert not check or done.returncode == 0, done.stderr
        return done.stdout.decode(errors="replace").rstrip("\n")

    def commit(self, message="Change something"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def spawn(self, *arguments, env=None, cwd=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-P", "-m", "loopd", *arguments]
        environment = {**self.env, **(env or {})}
        return subprocess.Popen(command, cwd=cwd or self.root, env=environment, text=True, **{**pipes, **options})

    def loopd(self, *arguments, stdin="", env=None, cwd=None, **options):
        environment = {**self.env, **(env or {})}
        if options or any(name.startswith(READ_AS_PYTHON_STARTS) for name in environment):
            child = self.spawn(*arguments, stdin=subprocess.PIPE, env=env, cwd=cwd, **options)
            try:
                stdout, stderr = child.communicate(stdin, timeout=240)
            finally:
                child.kill()
            ran = Ran(child.returncode, stdout, stderr)
        else:
            ran = Ran(*forked.run(arguments, environment, cwd or self.root, stdin, seconds=240))
        print(f"$ loopd {' '.join(arguments)}\n{ran.stderr}{ran.stdout}")  # pytest shows this when a test fails
        return ran

    def processes(self):
        """Those that descend from this project's commands, known by the HOME that it gave them."""
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("HOME") == str(self.home)
        ]
