"""Take each real package manager from red to a proven fix: python -m bench.package_managers

Each project is a workspace or an editable install, whose own package holds the fault. A dependency is upgraded between
the last green commit and the culprit, so the bisect must install the old one. The provider is scripted.
npm, pnpm, yarn, uv and poetry are taken from PATH. Poetry, pip and Vite need their registries.
"""

import io
import os
import resource
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import click

from tests.support import packages
from tests.support.packages import BAD, GOOD, contents, shell
from tests.support.project import Project
from tests.support.provider import ScriptedProvider, patch

NODE = "node packages/app/server.js"
POETRY = '[build-system]\nrequires = ["poetry-core"]\nbuild-backend = "poetry.core.masonry.api"\n'
SETUPTOOLS = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
PIP = "pip install -q -r requirements.txt"
NETWORK_SETTINGS = ("SSL_", "NODE_EXTRA_", "REQUESTS_", "PIP_", "UV_", "NPM_", "HTTP", "NO_PROXY")


@dataclass(frozen=True)
class Case:
    tool: str
    install: str
    target: dict[str, str]
    linker: str = ""  # of Yarn 2 and later


CASES = {
    "npm, no install": Case("npm", "npm install", {"start": NODE}),
    "npm ci in start": Case("npm", "npm install", {"start": f"npm ci && {NODE}"}),
    "npm install in build": Case("npm", "npm install", {"build": "npm install", "start": "npm start"}),
    "npm ci in setup": Case("npm", "npm install", {"setup": "npm ci", "start": NODE}),
    "Vite": Case("npm", "npm install -D vite@6", {"start": f"npx vite optimize --force && {NODE}"}),
    "pnpm, no install": Case("pnpm", "pnpm install", {"start": "pnpm start"}),
    "pnpm install in start": Case("pnpm", "pnpm install", {"start": "pnpm install && pnpm start"}),
    "yarn 1, no install": Case("yarn", "yarn", {"start": "yarn start"}),
    "yarn 1 in prepare": Case("yarn", "yarn", {"prepare": "yarn", "start": "yarn start"}),
    "yarn 4 in start": Case("yarn", "yarn", {"start": "yarn && yarn start"}, "node-modules"),
    "yarn 4, Plug'n'Play": Case("yarn", "yarn", {"start": "yarn start"}, "pnp"),
    "uv run": Case("uv", "uv sync", {"start": "uv run app.py"}),
    "uv sync in build": Case("uv", "uv sync", {"build": "uv sync", "start": "python app.py"}),
    "poetry run": Case("poetry", "poetry lock && poetry install", {"start": "poetry run python app.py"}),
    "poetry install in start": Case(
        "poetry",
        "poetry lock && POETRY_VIRTUALENVS_IN_PROJECT=true poetry install",
        {"start": "poetry install && poetry run python app.py"},
    ),
    "pip -e in start": Case("pip", f".venv/bin/{PIP}", {"start": f"{PIP} && python app.py"}),
    "pip -e in setup": Case("pip", f".venv/bin/{PIP}", {"setup": PIP, "start": "python app.py"}),
}


def node_project(project: Project, case: Case) -> tuple[str, Callable[[], None]]:
    """Give the file of the fault, and the upgrade."""
    file = packages.add_node_workspace(project, "workspace:*" if case.tool == "pnpm" else "*", start=NODE)
    project.write("pnpm-workspace.yaml", "packages: ['packages/*']\n")
    if case.linker:
        project.write(".yarnrc.yml", f"nodeLinker: {case.linker}\nenableTelemetry: false\n")

    def upgrade() -> None:
        packages.tarball(project, "fee", "2.0.0", "exports.SHIPPING = 5;")
        project.replace("packages/price/package.json", "fee-1.0.0", "fee-2.0.0")
        project.replace(file, "{ FEE }", "{ SHIPPING: FEE }")

    return file, upgrade


def python_project(project: Project, case: Case) -> tuple[str, Callable[[], None]]:
    """Give the file of the fault, and the upgrade."""
    file = packages.add_python_package(project, {"poetry": POETRY, "pip": SETUPTOOLS}.get(case.tool, ""))
    if case.tool == "poetry":
        project.append("pyproject.toml", '[tool.poetry.dependencies]\nfee = {path = "vendor/fee-1-py3-none-any.whl"}\n')
    if case.tool == "pip":
        project.write("requirements.txt", "--find-links vendor\nfee==1\n-e .\n")
        shell(project, f"{sys.executable} -m venv .venv")

    def upgrade() -> None:
        packages.wheel(project, "fee", "2", "SHIPPING = 5")
        for path in (*project.root.glob("*.toml"), *project.root.glob("*.txt")):
            path.write_text(path.read_text().replace("fee==1", "fee==2").replace("fee-1", "fee-2"))
        project.replace(file, "import FEE", "import SHIPPING as FEE")

    return file, upgrade


def dependencies(project: Project) -> list[Path]:
    patterns = ("node_modules", "packages/*/node_modules", ".venv", ".yarn", "../.cache/pypoetry/virtualenvs")
    return [path for pattern in patterns for path in project.root.glob(pattern)]


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(project: Project, case: Case) -> tuple[bool, list[object]]:
    """Give whether all went well, and the cells of the case's row."""
    file, upgrade = (python_project if case.tool in ("uv", "poetry", "pip") else node_project)(project, case)
    packages.add_invariant(project, **case.target, disposable=True, ready_timeout=120)
    shell(project, case.install)
    project.commit("Open the shop")
    project.loopd("check")
    upgrade()
    shell(project, case.install)
    project.commit("Move to the new fee")
    project.replace(file, GOOD, BAD)
    project.commit("Rework the total")
    before, began = contents(*dependencies(project)), cpu_seconds()
    provider = ScriptedProvider(patch(file, BAD, GOOD))
    try:
        project.use(provider)
        ran = project.loopd("run", "--json", start_new_session=True)  # a child, so that its CPU counts
    finally:
        provider.close()
    seconds = cpu_seconds() - began
    after = contents(*dependencies(project))
    changed = sum(before.get(path) != after.get(path) for path in before.keys() | after.keys())
    named = [culprit["subject"] for culprit in ran.json["culprits"]] == ["Rework the total"]
    proven = any(each["verified"] for each in ran.json["patches"])  # a patch runs in the sandbox, or not at all
    cells = [ran.outcome, *("yes" if fact else "no" for fact in (named, proven)), f"{changed} of {len(before)}"]
    return ran.outcome in ("fixed", "proposed") and proven and named and not changed, [*cells, f"{seconds:.1f}"]


@click.command(help=__doc__)
@click.option("-k", "word", default="", help="Run only the cases whose name holds this.")
@click.option("--modern-yarn", type=click.Path(exists=True), help="A folder whose `yarn` is Yarn 4.")
def main(word: str, modern_yarn: str | None) -> None:
    click.echo("| Case | Outcome | Culprit named | Proven | Entries changed | CPU seconds |\n" + "|---" * 6 + "|")
    failed = False
    for name, case in CASES.items():
        if word not in name:
            continue
        if not shutil.which(case.tool) or (case.linker and not modern_yarn):
            click.echo(f"| {name} | not installed | | | | |")
            continue
        with tempfile.TemporaryDirectory() as home:
            project = Project(Path(home).resolve())
            project.env |= {k: v for k, v in os.environ.items() if k.upper().startswith(NETWORK_SETTINGS)}
            project.env |= {"npm_config_audit": "false", "npm_config_update_notifier": "false"}
            if case.linker:
                project.env["PATH"] = f"{modern_yarn}{os.pathsep}{project.env['PATH']}"
            with redirect_stdout(io.StringIO()) as printed:
                went_well, cells = measure(project, case)
        click.echo("| " + " | ".join(map(str, [name, *cells])) + " |")
        if not went_well:
            failed = True
            click.echo(printed.getvalue(), err=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
