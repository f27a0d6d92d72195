"""Does a project of each real package manager get from red to a proven fix, with its dependencies intact?"""

import io
import json
import os
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.case import Case, Row, checked
from bench.support.commands import DATA, NoResult
from bench.support.project import Project, fingerprints
from bench.support.provider import patch, scripted

NODE = "node packages/app/server.js"
PROJECT = '[project]\nname = "price"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["fee==1"]\n'
BUILDS = {
    "uv": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    '[tool.uv]\nno-index = true\nfind-links = ["vendor"]\n',
    "poetry": '[build-system]\nrequires = ["poetry-core"]\nbuild-backend = "poetry.core.masonry.api"\n'
    '[tool.poetry.dependencies]\nfee = {path = "vendor/fee-1-py3-none-any.whl"}\n',
    "pip": '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n',
}
PIP = "pip install -q -r requirements.txt"
NETWORK_SETTINGS = ("SSL_", "NODE_EXTRA_", "REQUESTS_", "PIP_", "UV_", "NPM_", "HTTP", "NO_PROXY")
GOOD, BAD = "+ Number(FEE)", "- Number(FEE)"
IGNORED = "node_modules\n.venv\n__pycache__\n.yarn\n.pnp.*\n*.egg-info\n"
DEPENDENCIES = ("node_modules", "packages/*/node_modules", ".venv", ".yarn", "../.cache/pypoetry/virtualenvs")


@dataclass(frozen=True)
class Setup:
    tool: str
    install: str
    target: dict[str, str]
    linker: str = ""  # of Yarn 2 and later


SETUPS = {
    "npm, no install": Setup("npm", "npm install", {"start": NODE}),
    "npm ci in start": Setup("npm", "npm install", {"start": f"npm ci && {NODE}"}),
    "npm install in build": Setup("npm", "npm install", {"build": "npm install", "start": "npm start"}),
    "npm ci in setup": Setup("npm", "npm install", {"setup": "npm ci", "start": NODE}),
    "Vite": Setup("npm", "npm install -D vite@6", {"start": f"npx vite optimize --force && {NODE}"}),
    "pnpm, no install": Setup("pnpm", "pnpm install", {"start": "pnpm start"}),
    "pnpm install in start": Setup("pnpm", "pnpm install", {"start": "pnpm install && pnpm start"}),
    "yarn 1, no install": Setup("yarn", "yarn", {"start": "yarn start"}),
    "yarn 1 in prepare": Setup("yarn", "yarn", {"prepare": "yarn", "start": "yarn start"}),
    "yarn 4 in start": Setup("yarn", "yarn", {"start": "yarn && yarn start"}, "node-modules"),
    "yarn 4, Plug'n'Play": Setup("yarn", "yarn", {"start": "yarn start"}, "pnp"),
    "uv run": Setup("uv", "uv sync", {"start": "uv run app.py"}),
    "uv sync in build": Setup("uv", "uv sync", {"build": "uv sync", "start": "python app.py"}),
    "poetry run": Setup("poetry", "poetry lock && poetry install", {"start": "poetry run python app.py"}),
    "poetry install in start": Setup(
        "poetry",
        "poetry lock && POETRY_VIRTUALENVS_IN_PROJECT=true poetry install",
        {"start": "poetry install && poetry run python app.py"},
    ),
    "pip -e in start": Setup("pip", f".venv/bin/{PIP}", {"start": f"{PIP} && python app.py"}),
    "pip -e in setup": Setup("pip", f".venv/bin/{PIP}", {"setup": PIP, "start": "python app.py"}),
}


def cases() -> Iterator[Case]:
    for name, setup in SETUPS.items():
        yield Case(name, partial(measure, setup))


def measure(setup: Setup, project: Project) -> Row:
    """A dependency is upgraded after the last green commit, so the bisect must install the old one."""
    project.env |= {name: value for name, value in os.environ.items() if name.upper().startswith(NETWORK_SETTINGS)}
    project.env["npm_config_audit"] = "false"
    if setup.linker and (modern := os.environ.get("BENCH_MODERN_YARN")):
        project.env["PATH"] = f"{modern}{os.pathsep}{project.env['PATH']}"
    file, upgrade = (_python if setup.tool in ("uv", "poetry", "pip") else _node)(project, setup)
    project.copy_in(DATA / "packages/suite")
    project.write(".gitignore", IGNORED)
    target = {**setup.target, "disposable": True, "ready_timeout": 120}
    project.configure(target=target, suite={"python": str(project.python)})
    with scripted(project, lambda _: patch({file: (right.replace(GOOD, BAD), right)})):
        project.shell(setup.install)
        project.commit("Open the shop")
        project.loopd("check")
        upgrade()
        project.shell(setup.install)
        project.commit("Move to the new fee")
        right = project.read(file)
        project.replace(file, GOOD, BAD)
        culprit = project.commit("Rework the total")
        before = _dependencies(project)
        result = project.loopd("run")
    checks = {
        "Culprit named": result["culprit"] == culprit,
        "Proven": result["outcome"] in ("fixed", "proposed") and any(each["verified"] for each in result["patches"]),
        "Dependencies the same": _dependencies(project) == before,
    }
    return {"Outcome": result["outcome"], **checked(checks.items())}


def _dependencies(project: Project) -> dict[Path, object]:
    return fingerprints(*(path for pattern in DEPENDENCIES for path in project.root.glob(pattern)))


def _node(project: Project, setup: Setup) -> tuple[str, Callable[[], None]]:
    """Write a workspace whose app imports `price`, which imports the installed `fee`. Give its file and the upgrade."""
    file = "packages/price/index.js"
    project.copy_in(DATA / "packages/node")
    _tarball(project, "1.0.0", "exports.FEE = 5;")
    if setup.tool == "pnpm":
        project.replace("packages/app/package.json", '"*"', '"workspace:*"')
    if setup.linker:
        if not project.shell("yarn --version").startswith("4."):
            raise NoResult("it needs Yarn 4. Set BENCH_MODERN_YARN to a folder whose `yarn` is that")
        project.write(".yarnrc.yml", f"nodeLinker: {setup.linker}\nenableTelemetry: false\n")

    def upgrade() -> None:
        _tarball(project, "2.0.0", "exports.SHIPPING = 5;")
        project.replace("packages/price/package.json", "fee-1.0.0", "fee-2.0.0")
        project.replace(file, "{ FEE }", "{ SHIPPING: FEE }")

    return file, upgrade


def _python(project: Project, setup: Setup) -> tuple[str, Callable[[], None]]:
    """Write the same as an editable install."""
    file = "src/price/__init__.py"
    project.copy_in(DATA / "packages/python")
    _wheel(project, "1", "FEE = 5")
    project.write("pyproject.toml", PROJECT + BUILDS[setup.tool])
    if setup.tool == "pip":
        project.write("requirements.txt", "--find-links vendor\nfee==1\n-e .\n")
        project.shell("python -m venv .venv")

    def upgrade() -> None:
        _wheel(project, "2", "SHIPPING = 5")
        for name in ("pyproject.toml", *["requirements.txt"] * (setup.tool == "pip")):
            project.write(name, project.read(name).replace("fee==1", "fee==2").replace("fee-1", "fee-2"))
        project.replace(file, "import FEE", "import SHIPPING as FEE")

    return file, upgrade


def _tarball(project: Project, version: str, source: str) -> None:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for file, text in {"package.json": json.dumps({"name": "fee", "version": version}), "index.js": source}.items():
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    project.write(f"vendor/fee-{version}.tgz", stream.getvalue())


def _wheel(project: Project, version: str, source: str) -> None:
    info = f"fee-{version}.dist-info"
    files = {
        "fee/__init__.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: fee\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in (*files, f"{info}/RECORD"))
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for file, text in files.items():
            archive.writestr(file, text)
    project.write(f"vendor/fee-{version}-py3-none-any.whl", stream.getvalue())
