"""Recognise Next.js, Vite, Nest and plain Node services from package.json, with their builds and migrations."""

import json
import os
import re
import shlex
from dataclasses import dataclass, replace
from typing import Any

from loopd.errors import UserError
from loopd.onboarding.project import ProjectFiles, TargetSetup, health_route, health_route_in
from loopd.repo.packages.install_commands import reached

_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "package-lock.json": "npm"}
_EXECUTORS = {"npm": "npx --no-install", "pnpm": "pnpm exec", "yarn": "yarn run"}
_RELOADERS = {
    r"\bnodemon(?= [\w./-]+\.[cm]?js$)": "node",
    r"(?<=\bnode) --watch(?= )": "",
    r"(?<=\btsx) watch(?= )": "",
}
_MIGRATION_SCRIPTS = ("db:migrate", "migrate", "migrate:latest", "migrate:up", "migration:run")
_COMPILER = re.compile(r"(?<![\w.-])(?:tsc|tsup|esbuild|swc|babel|webpack|nest (?:build|start))(?![\w./-])")
_OUTPUT_FOLDERS = ("dist", "build", "out", ".output")


@dataclass(frozen=True)
class NodePackage:
    scripts: dict[str, str]
    needs: set[str]
    manager: str
    main: str
    has_dependencies: bool


def recognise(project: ProjectFiles) -> TargetSetup | None:
    try:
        if not (package := _package(project)):
            return None
    except ValueError as error:
        raise UserError(f"package.json is not valid JSON: {error}.", "Mend it, or give --start.") from None
    scripts, needs, manager = package.scripts, package.needs, package.manager

    # A custom server may use Next.js or Vite as a library.
    own_server = re.search(r"\b(?:node|nodemon|tsx|ts-node)\s", scripts.get("start", ""))
    if "next" in needs and not own_server:
        setup: TargetSetup | None = _next(project, scripts, manager)
    elif "vite" in needs and not own_server and (command := _script(scripts, manager, "vite(?: dev| serve)?")):
        setup = TargetSetup("Vite", f"{command} --host 127.0.0.1 --port {{port}} --strictPort")
    elif "@nestjs/core" in needs and not own_server:
        # `nest start` would compile at every start.
        start = f"{manager} run start:prod" if "start:prod" in scripts else "node dist/main"
        setup = TargetSetup("NestJS", start, steps=_port_step(project, project.text("src/main.ts")))
    else:
        setup = _plain(project, scripts, manager)
    if setup and needs and not project.nearest("node_modules", ".pnp.cjs"):
        setup = replace(setup, steps=(f"Install the project's packages: {manager} install", *setup.steps))
    return setup


def build_command(project: ProjectFiles, start: str) -> str | None:
    """Give the command that makes what `start` runs, unless it runs the source itself or compiles it."""
    if not (package := _package_if_valid(project)):
        return None
    executor, run, commands = _EXECUTORS[package.manager], reached([start], project.folder), []
    if _runs_compiled_code(project, package, run) and not _COMPILER.search(run):
        if "build" in package.scripts:
            commands.append(f"{package.manager} run build")
        elif project.text("tsconfig.json"):
            commands.append(f"{executor} nest build" if "@nestjs/cli" in package.needs else f"{executor} tsc")
    # The client is generated from the schema, so it is stale on any commit with another one.
    if _uses_prisma(project, package) and "prisma generate" not in reached([start, *commands], project.folder):
        commands.insert(0, f"{executor} prisma generate")
    return " && ".join(commands) or None


def migration_command(project: ProjectFiles) -> str | None:
    """Give the command that brings the database up to date."""
    if not (package := _package_if_valid(project)):
        return None
    executor = _EXECUTORS[package.manager]
    # A project's own script is often `prisma migrate dev`, which asks questions and writes migrations.
    if _uses_prisma(project, package):
        has_migrations = any(file.name == "migration.sql" for file in project.files)
        return f"{executor} prisma migrate deploy" if has_migrations else f"{executor} prisma db push"
    if script := next((name for name in _MIGRATION_SCRIPTS if name in package.scripts), None):
        return f"{package.manager} run {script}"
    return f"{executor} knex migrate:latest" if any(file.stem == "knexfile" for file in project.files) else None


def needs(project: ProjectFiles) -> set[str]:
    package = _package_if_valid(project)
    return package.needs if package else set()


def is_front_end(project: ProjectFiles) -> bool:
    return bool(needs(project) & {"react", "vue", "svelte", "@angular/core"})


def runs_on_packages(project: ProjectFiles) -> bool:
    """Tell whether package.json has dependencies beyond tools, as a workspace's root has not."""
    package = _package_if_valid(project)
    return bool(package and package.has_dependencies)


def test_script(project: ProjectFiles, call: str) -> str | None:
    """Give the command for the test script that ends in this call, so that arguments added to it reach the runner."""
    if not (package := _package_if_valid(project)):
        return None
    scripts = package.scripts
    names = sorted((name for name in scripts if name.startswith("test")), key=lambda name: (name != "test", len(name)))
    # `test` may be `npm run lint && npm run unit`.
    names[1:1] = [word for word in scripts.get("test", "").split() if word in scripts]
    for name in names:
        last = re.split(r"&&|\|\|?|;", scripts[name])[-1]
        if re.search(call, last) and not re.search(r"--(?:watch(?:All)?|ui|inspect\S*)(?:\s|$)", last):
            return f"{package.manager} test" if name == "test" else f"{package.manager} run {shlex.quote(name)}"
    return None


def add_command(project: ProjectFiles, names: list[str]) -> str:
    """Give the command that installs these packages for development."""
    package = _package_if_valid(project)
    manager = package.manager if package else "npm"
    return f"{manager} install" if needs(project).issuperset(names) else f"{manager} add -D {' '.join(names)}"


def _package(project: ProjectFiles) -> NodePackage | None:
    if not (text := project.text("package.json")):
        return None
    package, lock = json.loads(text), project.nearest(*_LOCKS)
    return NodePackage(
        {name: body for name, body in _table(package, "scripts").items() if isinstance(body, str)},
        {*_table(package, "dependencies"), *_table(package, "devDependencies")},
        _LOCKS[lock.name] if lock else "npm",
        str(package.get("main", "index.js")) if isinstance(package, dict) else "",
        bool(_table(package, "dependencies")),
    )


def _package_if_valid(project: ProjectFiles) -> NodePackage | None:
    try:
        return _package(project)
    except ValueError:
        return None


def _uses_prisma(project: ProjectFiles, package: NodePackage) -> bool:
    return "prisma" in package.needs and any(file.suffix == ".prisma" for file in project.files)


def _runs_compiled_code(project: ProjectFiles, package: NodePackage, commands: str) -> bool:
    settings = "".join(project.text(file) for file in project.files if file.match("tsconfig*.json"))
    output = re.findall(r'"outDir"\s*:\s*"([^"]+)"', settings)
    folders = {*_OUTPUT_FOLDERS, *map(os.path.normpath, output)}
    for arguments in re.findall(r"\b(?:node|nodemon|pm2-runtime)\s([^\n&|;]*)", commands):
        for word in arguments.split():
            path = os.path.normpath(package.main if word == "." else word)
            if any(f"{path}/".startswith(f"{folder}/") for folder in folders):
                return True
            if path.endswith(".js") and (project.folder / path).with_suffix(".ts").exists():
                return True
    return False


def _port_step(project: ProjectFiles, entry: str) -> tuple[str, ...]:
    if re.search(r"\bPORT\b", "\n".join([entry, *project.sources.values()])):
        return ()
    return ("See that the service listens on process.env.PORT, or put {port} in target.start.",)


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
    # A compiled file may be stale or missing, so its source is read instead.
    named = re.findall(r"[\w./-]+\.[cm]?[jt]s\b", body)
    source = "".join(project.text(re.sub(r"^(?:\./)?(?:dist|build)/(.*)js$", r"src/\1ts", file)) for file in named)
    return TargetSetup(
        f"a Node service ({body})",
        start,
        ready=health_route_in(source, ("app", "fastify", "server", "")),
        env={"HOST": "127.0.0.1"},
        steps=_port_step(project, source),
    )
