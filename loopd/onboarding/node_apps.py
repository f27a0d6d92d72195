"""Recognise Next.js, Vite and plain Node services from package.json."""

import json
import re
import shlex
from dataclasses import replace
from typing import Any

from loopd.errors import UserError
from loopd.onboarding.project import ProjectFiles, TargetSetup, health_route

_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "package-lock.json": "npm"}
_EXECUTORS = {"npm": "npx --no-install", "pnpm": "pnpm exec", "yarn": "yarn run"}
_RELOADERS = {
    r"\bnodemon(?= [\w./-]+\.[cm]?js$)": "node",
    r"(?<=\bnode) --watch(?= )": "",
    r"(?<=\btsx) watch(?= )": "",
}


def recognise(project: ProjectFiles) -> TargetSetup | None:
    if not (text := project.text("package.json")):
        return None
    try:
        package = json.loads(text)
    except ValueError as error:
        raise UserError(f"package.json is not valid JSON: {error}.", "Mend it, or give --start.") from None
    scripts = {name: body for name, body in _table(package, "scripts").items() if isinstance(body, str)}
    needs = {**_table(package, "dependencies"), **_table(package, "devDependencies")}
    lock = project.nearest(*_LOCKS)
    manager = _LOCKS[lock.name] if lock else "npm"

    # A custom server may use Next.js or Vite as a library.
    own_server = re.search(r"\b(?:node|nodemon|tsx|ts-node)\s", scripts.get("start", ""))
    if "next" in needs and not own_server:
        setup: TargetSetup | None = _next(project, scripts, manager)
    elif "vite" in needs and not own_server and (command := _script(scripts, manager, "vite(?: dev| serve)?")):
        setup = TargetSetup("Vite", f"{command} --host 127.0.0.1 --port {{port}} --strictPort")
    else:
        setup = _plain(project, scripts, manager)
    if setup and needs and not project.nearest("node_modules", ".pnp.cjs"):
        setup = replace(setup, steps=(f"Install the project's packages: {manager} install", *setup.steps))
    return setup


def _table(package: object, name: str) -> dict[str, Any]:
    table = package.get(name) if isinstance(package, dict) else None
    return table if isinstance(table, dict) else {}


def _script(scripts: dict[str, str], manager: str, program: str) -> str | None:
    """Give the command for a script that ends in this program, so that flags added to it reach the program."""
    ending = re.compile(rf"(?:^|&&\s*)(?:cross-env )?(?:\w+=\S+ )*{program}(?: -[^&|;]*)?$")
    name = next((name for name in ("dev", "start", "serve") if ending.search(scripts.get(name, "").strip())), None)
    return name and f"{manager} run {name}" + " --" * (manager == "npm")


def _next(project: ProjectFiles, scripts: dict[str, str], manager: str) -> TargetSetup:
    command = _script(scripts, manager, "next(?: dev)?") or f"{_EXECUTORS[manager]} next dev"
    route = re.compile(r"(?:src/)?(?:app(/.+)/route|pages(/api/.+?)(?:/index)?)\.[jt]sx?")
    routes = [found[1] or found[2] for file in project.files if (found := route.fullmatch(str(file)))]
    config = "".join(project.text(file) for file in project.files if file.name.startswith("next.config."))
    # A workspace keeps packages in the folders above too.
    above = [folder for folder in project.folder.parents if folder.is_relative_to(project.root)]
    hoisted = ["../" * up + "node_modules" for up, folder in enumerate(above, 1) if (folder / "package.json").exists()]
    return TargetSetup(
        "Next.js",
        # With CI set, it does not look up security advisories at every start.
        f"CI=1 {command} --hostname 127.0.0.1 --port {{port}}",
        ready=None if re.search("basePath|trailingSlash", config) else health_route(routes),
        ready_timeout=120,
        copied=dict.fromkeys(["node_modules", *hoisted], "Turbopack refuses a link to node_modules"),
        env={"NEXT_TELEMETRY_DISABLED": "1"},
    )


def _plain(project: ProjectFiles, scripts: dict[str, str], manager: str) -> TargetSetup | None:
    name = next((name for name in ("start", "serve", "dev") if name in scripts), None)
    if name is None and not project.text("server.js"):
        return None
    body = steady = scripts[name].strip() if name else "node server.js"
    for reloader, plain in _RELOADERS.items():
        steady = re.sub(reloader, plain, steady)
    start = f"{manager} run {name}" if name and steady == body else steady
    if start.startswith("tsx "):
        start = f"{_EXECUTORS[manager]} {shlex.join(start.split())}"
    source = "".join(map(project.text, re.findall(r"[\w./-]+\.[cm]?[jt]s\b", body)))
    routes = re.findall(r"""(?:\b(?:app|fastify|server)\.get\(|\b(?:url|pathname)\s*===?)\s*["'`](/[^"'`]*)""", source)
    check = "Have the service listen on process.env.PORT, or put {port} in target.start."
    return TargetSetup(
        f"a Node service ({body})",
        start,
        ready=health_route(routes),
        env={"HOST": "127.0.0.1"},
        steps=() if re.search(r"\bPORT\b", source) else (check,),
    )
