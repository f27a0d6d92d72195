"""The shop behind a URL that loopd does not start."""

import http.client
import subprocess
import urllib.request

from tests.support.project import free_port, until

# Copies the current folder to a place of its own, and restarts the server there.
DEPLOY = """\
set -e
live="$HOME/live"
test ! -f "$HOME/deploys-are-down"
if test -f "$live/pid"; then kill "$(cat "$live/pid")" 2>/dev/null || true; fi
while python -c "import socket; socket.create_connection(('127.0.0.1', {port}))" 2>/dev/null; do sleep 0.05; done
rm -rf "$live"; mkdir "$live"; cp *.py "$live"
printf '\\ndef version():\\n    return "%s"\\n' "$(git rev-parse HEAD)" >> "$live/shop.py"
git rev-parse HEAD >> "$HOME/deploys"
cd "$live"
PORT={port} nohup python app.py > "$HOME/live.log" 2>&1 &
echo $! > pid
"""

# The same routes on Flask's reloading development server.
FLASK_APP = """\
import json
import os
import sys

import flask

import shop

app = flask.Flask(__name__)
# Or the reloader would walk loopd's whole checkout five times a second.
sys.path[1:] = [each for each in sys.path[1:] if each.startswith((sys.prefix, sys.base_prefix))]


@app.get("/<name>")
def call(name):
    arguments = {key: json.loads(value) for key, value in flask.request.args.items()}
    return {"value": "ok" if name == "health" else getattr(shop, name)(**arguments)}


app.run(port=int(os.environ["PORT"]), use_reloader=True, reloader_interval=INTERVAL)
"""


def get(url):
    try:
        with urllib.request.urlopen(url, timeout=10) as response:
            return response.read().decode()
    except (OSError, http.client.HTTPException):
        return None


def deploy(project):
    subprocess.run(["sh", "deploy.sh"], cwd=project.root, env=project.env, check=True)
    until(lambda: get(f"{project.config['target']['url']}/health"))


def staged(project, **target):
    """Adds a deploy script and uses it once. Gives the URL."""
    port = free_port()
    project.write("deploy.sh", DEPLOY.format(port=port))
    project.configure(target={"start": None, "url": f"http://127.0.0.1:{port}", "writable": ["~"], **target})
    project.commit("Stage the shop")
    deploy(project)
    return project.config["target"]["url"]


def reloading(project, seconds_between_looks=0.2):
    """Starts a dev server on the working tree. Gives the URL."""
    port = free_port()
    project.write("app.py", FLASK_APP.replace("INTERVAL", str(seconds_between_looks)))
    project.configure(target={"start": None, "url": f"http://127.0.0.1:{port}", "reload": True, "reload_wait": 20})
    project.configure(target={"sandbox": "off"})  # or no patch is tried there
    project.commit("Use a dev server")
    command = "python app.py > /dev/null 2>&1 &"
    subprocess.run(command, shell=True, cwd=project.root, env={**project.env, "PORT": str(port), "DEV_SERVER": "1"})
    until(lambda: get(f"http://127.0.0.1:{port}/health"))
    return project.config["target"]["url"]
