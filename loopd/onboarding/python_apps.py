"""Recognise Django, Flask, FastAPI and plain Python services from their source."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loopd.languages import language_of
from loopd.languages.language import UNPARSABLE
from loopd.languages.outline import NONE, NOTHING, Node, Outline
from loopd.languages.routes import declared_routes
from loopd.onboarding.project import MAX_FILES, ProjectFiles, TargetSetup, health_route, health_route_in

_FRAMEWORKS = ("FastAPI", "Starlette", "Flask")
_USUAL_FILES = ("main", "app", "asgi", "wsgi", "server", "api", "__init__")
_WORTH_PARSING = re.compile(r"FastAPI|Starlette|Flask|Blueprint|[rR]outer|_blueprint|\b(?:app|application)\b")

Modules = Mapping[Path, Outline]


@dataclass(frozen=True)
class PythonApp:
    framework: str
    file: Path
    name: str
    is_factory: bool
    built_in: Path  # the file that calls the framework


def recognise(project: ProjectFiles) -> TargetSetup | None:
    python = shlex.quote(project.own_python or "python")
    if manage := manage_script(project):
        return _django(project, python, manage)
    modules = dict(_parsed(project))
    if app := min(_apps(modules), key=_rank, default=None):
        return _served(project, python, app, modules)
    return None


def manage_script(project: ProjectFiles) -> Path | None:
    return next((f for f in project.files if f.name == "manage.py" and "django" in project.text(f)), None)


def recognise_script(project: ProjectFiles) -> TargetSetup | None:
    """Recognise a server with no framework that we know, if it lets us choose its port."""
    for file in ("app.py", "server.py", "main.py"):
        text = project.text(file)
        if port := re.search(r"""["']--port["']""", text) or re.search(r"""["']PORT["']""", text):
            flag = " --port {port}" if "--" in port[0] else ""
            return TargetSetup(
                f"a Python server in {file}",
                f"{shlex.quote(project.own_python or 'python')} {file}{flag}",
                ready=health_route_in(text),
            )
    return None


def migration_command(project: ProjectFiles, start: str) -> str | None:
    """Give the command that brings the database up to date, by the Python and the app that `start` uses."""
    if manage := re.match(r"(.*manage\.py'?) runserver", start):
        return f"{manage[1]} migrate --noinput"
    if (flask := re.match(r"(.*\bflask .*?)\brun\b", start)) and project.text("migrations/alembic.ini"):
        return f"{flask[1]}db upgrade"
    if project.text("alembic.ini") or "[tool.alembic]" in project.text("pyproject.toml"):
        program = Path(project.own_python).with_name("alembic") if project.own_python else "alembic"
        return f"{shlex.quote(str(program))} upgrade head"
    return None


def _django(project: ProjectFiles, python: str, manage: Path) -> TargetSetup:
    settings = "\n".join(text for f, text in project.sources.items() if f.suffix == ".py" and "settings" in str(f))
    urls = re.search(r"""^ROOT_URLCONF\s*=\s*["']([\w.]+)["']""", settings, re.MULTILINE)
    return TargetSetup(
        f"Django in {manage}",
        f"{python} {shlex.quote(str(manage))} runserver --noreload 127.0.0.1:{{port}}",
        ready=health_route_in(project.text(manage.parent / f"{urls[1].replace('.', '/')}.py")) if urls else None,
    )


def _served(project: ProjectFiles, python: str, app: PythonApp, modules: Modules) -> TargetSetup:
    base, module = _import_path(project, app.file)
    name, folder = shlex.quote(f"{module}:{app.name}"), shlex.quote(str(base)) if base.parts else ""
    if app.framework == "Flask":
        start = f"{python} -m flask --app {name} run --no-reload --no-debugger"
        start = f"PYTHONPATH={folder} {start}" if folder else start
    else:
        start = f"{python} -m uvicorn {name}" + " --factory" * app.is_factory + f" --app-dir {folder}" * bool(folder)
    return TargetSetup(
        f"{app.framework} in {app.file}",
        start + " --host 127.0.0.1 --port {port}",
        ready=health_route(_routes(project, app, modules)),
        pages=("/", "/openapi.json") if app.framework == "FastAPI" else ("/",),
    )


def _parsed(project: ProjectFiles) -> Iterator[tuple[Path, Outline]]:
    for file in [file for file in project.files if file.suffix == ".py"][:MAX_FILES]:
        if _WORTH_PARSING.search(text := project.text(file)):
            with suppress(*UNPARSABLE):
                yield file, language_of(file.name).outline(text.encode())


def _apps(modules: Modules) -> Iterator[PythonApp]:
    factories: dict[str, tuple[str, Path]] = {}
    for file, code in modules.items():
        for node in code.root.parts:
            if node.kind == "function" and (kind := _framework_called_in(node)):
                factories.setdefault(node.label, (kind, file))
                if not _needs_arguments(node):
                    yield PythonApp(kind, file, node.label, True, file)
    for file, code in modules.items():
        for node in code.root.parts:
            for name, call in _assigned(node):
                if (called := _callee(call)) in _FRAMEWORKS:
                    yield PythonApp(called, file, name, False, file)
                elif called in factories:
                    yield PythonApp(factories[called][0], file, name, False, factories[called][1])


def _rank(app: PythonApp) -> tuple[bool, bool, bool, int]:
    usual_name = app.name in ("app", "application", "create_app", "make_app")
    return not usual_name, app.file.stem not in _USUAL_FILES, app.is_factory, len(app.file.parts)


def _import_path(project: ProjectFiles, file: Path) -> tuple[Path, str]:
    """Give the folder that must be on sys.path, and the module's name from there."""
    base = file.parent
    relative = bool(re.search(r"^[ \t]*from[ \t]*\.[\w. ]*\bimport\b", project.text(file), re.MULTILINE))
    while base.parts and (relative or (project.folder / base / "__init__.py").exists()):
        base, relative = base.parent, False
    if base.parts[:1] == ("src",):
        base = Path("src")
    parts = file.relative_to(base).with_suffix("").parts
    return base, ".".join(parts[:-1] if parts[1:] and parts[-1] == "__init__" else parts)


def _routes(project: ProjectFiles, app: PythonApp, modules: Modules) -> Iterator[str]:
    """Yield the GET routes whose whole path is certain: a wrong target.ready is worse than none."""
    calls = [call for code in modules.values() for call in code.all("call")]
    mounts = [call for call in calls if _callee(call) in ("include_router", "register_blueprint")]
    routers_are_plain = bool(mounts) and all(
        _prefix(call) == "" and call.label.split(".")[-2:-1] == ["app"] for call in mounts
    )
    for file, code in modules.items():
        made = {name: call for node in code.all("pair", "other") for name, call in _assigned(node)}
        apps = [name for name, call in made.items() if _callee(call) in _FRAMEWORKS] if file == app.built_in else []
        prefixes: dict[str, str | None] = dict.fromkeys(apps if len(apps) == 1 else [app.name] * bool(apps), "")
        if routers_are_plain:
            prefixes |= {name: _prefix(c) for name, c in made.items() if _callee(c) in ("APIRouter", "Blueprint")}
        if file == app.file and not app.is_factory:
            prefixes[app.name] = ""
        for route in declared_routes(project.text(file)):
            if route.method == "GET" and (prefix := prefixes.get(route.owner)) is not None:
                yield prefix.rstrip("/") + route.path


def _prefix(call: Node) -> str | None:
    """Give a router's prefix, or None if it is computed."""
    for argument in call.parts[1:]:
        if argument.kind == "pair" and argument.label in ("prefix", "url_prefix"):
            return "" if argument.parts[1] == NONE else _written_out(argument.parts[1])
        if (argument.kind, argument.value) == ("other", "keyword"):  # **options
            return None
    return ""


def _written_out(node: Node) -> str | None:
    return node.label if node.kind == "literal" and not node.parts else None


def _assigned(node: Node) -> Iterator[tuple[str, Node]]:
    """Yield each plain name to which this statement gives the result of a call."""
    if (node.kind, node.value) == ("other", "annotated"):
        node = node.parts[0]
    if node.kind == "pair" or (node.kind, node.value) == ("other", "Assign"):
        *targets, value = node.parts
        names = (target.label for target in targets if target.kind == "name")
        yield from ((name, value) for name in names if value.kind == "call" and "." not in name)


def _needs_arguments(function: Node) -> bool:
    """Tell whether a parameter lacks a default. An outline holds each default as a pair, and each parameter's type."""
    parts = function.parts[-2].parts
    return 2 * sum(part.kind == "pair" for part in parts) < len(parts)


def _framework_called_in(function: Node) -> str | None:
    nodes = list(function.walk())
    called = (_callee(node) for node in nodes if node.kind == "call")
    returns = any(node.kind == "return" and node.parts != (NOTHING,) for node in nodes)
    return next((name for name in called if name in _FRAMEWORKS), None) if returns else None


def _callee(call: Node) -> str:
    return call.label.rpartition(".")[2]
