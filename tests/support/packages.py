"""Tiny packages that install with no registry, and projects that use them."""

import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

SERVER = """\
const { total } = require("price");
require("http")
  .createServer((request, response) => response.end(String(total(7, 2))))
  .listen(process.env.PORT, "127.0.0.1");
"""
PYTHON_SERVER = """\
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

from price import total


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(total(7, 2)).encode())


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
INVARIANT = """\
import os
from urllib.request import urlopen


def test_total():
    assert urlopen(os.environ["TARGET_URL"]).read() == b"19"
"""
GOOD = "Number(price) * Number(quantity) + Number(FEE)"
BAD = GOOD.replace("+", "-")
IGNORED = "node_modules\n.venv\n__pycache__\n.yarn\n.pnp.*\n*.egg-info\n"

# A build backend that needs nothing, for an editable install of src/.
BACKEND = """\
import os
import zipfile


def build_editable(folder, config_settings=None, metadata_directory=None):
    files = {
        "price.pth": os.path.abspath("src"),
        "price-1.dist-info/METADATA": "Metadata-Version: 2.1\\nName: price\\nVersion: 1\\nRequires-Dist: fee\\n",
        "price-1.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        "price-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(os.path.join(folder, "price-1-py3-none-any.whl"), "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return "price-1-py3-none-any.whl"
"""


def tarball(project, name, version, source):
    """Write an npm package into vendor/, and give its path."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for file, text in {"package.json": json.dumps({"name": name, "version": version}), "index.js": source}.items():
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return project.write(f"vendor/{name}-{version}.tgz", stream.getvalue())


def wheel(project, name, version, source):
    """Write a Python package into vendor/, and give its path."""
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in (*files, f"{info}/RECORD"))
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for file, text in files.items():
            archive.writestr(file, text)
    return project.write(f"vendor/{name}-{version}-py3-none-any.whl", stream.getvalue())


def shell(project, command, folder=None, env=None):
    done = subprocess.run(
        command, shell=True, cwd=folder or project.root, env=env or project.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def add_invariant(project, **target):
    project.write(".gitignore", IGNORED)
    project.write("invariants/test_total.py", INVARIANT)
    project.configure(target=target, suite={"python": sys.executable}, fixer={"order": []})


def add_node_workspace(project, sibling="*", **scripts):
    """Write an app that imports its sibling `price`, which imports the installed `fee`. Give the sibling's file."""
    fee = tarball(project, "fee", "1.0.0", "exports.FEE = 5;")
    root = {"name": "shop", "version": "1.0.0", "private": True, "workspaces": ["packages/*"], "scripts": scripts}
    app = {"name": "app", "version": "1.0.0", "dependencies": {"price": sibling}}
    price = {"name": "price", "version": "1.0.0", "dependencies": {"fee": f"file:../../vendor/{fee.name}"}}
    for folder, manifest in ((".", root), ("packages/app", app), ("packages/price", price)):
        project.write(f"{folder}/package.json", json.dumps(manifest))
    project.write("packages/app/server.js", SERVER)
    source = f'const {{ FEE }} = require("fee");\nexports.total = (price, quantity) => {GOOD};\n'
    project.write("packages/price/index.js", source)
    return "packages/price/index.js"


def add_python_package(project, settings=""):
    """Write an app that imports its own `price`, which imports the installed `fee`. Give the file of `price`."""
    wheel(project, "fee", "1", "FEE = 5")
    project.write("backend.py", BACKEND)
    project.write(
        "pyproject.toml",
        '[project]\nname = "price"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["fee==1"]\n'
        + (
            settings
            or '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
            '[tool.uv]\nno-index = true\nfind-links = ["vendor"]\n'
        ),
    )
    project.write("app.py", PYTHON_SERVER)
    source = f"from fee import FEE\n\nNumber = int\n\n\ndef total(price, quantity):\n    return {GOOD}\n"
    project.write("src/price/__init__.py", source)
    return "src/price/__init__.py"


def contents(*folders):
    """Give the bytes, mode and time of all that is in these folders."""
    found = {}
    for folder in folders:
        for parent, inner, files in os.walk(folder):
            for path in (os.path.join(parent, name) for name in (*inner, *files)):
                status = os.lstat(path)
                if os.path.islink(path):
                    content = os.readlink(path)
                else:
                    content = os.path.isfile(path) and hashlib.sha256(Path(path).read_bytes()).hexdigest()
                found[path] = (content, status.st_mode, status.st_mtime_ns)
    return found
