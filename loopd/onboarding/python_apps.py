"""Recognise Django, Flask, FastAPI and plain Python services from their source."""

import ast
import re
import shlex
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from loopd.onboarding.project import ProjectFiles, TargetSetup, health_route

MAX_FILES = 3000
DATABASE = "the database, afresh for each start. A run's first pass is in this folder, and uses the real one"
_FRAMEWORKS = ("FastAPI", "Starlette", "Flask")
_USUAL_FILES = ("main", "app", "asgi", "wsgi", "server", "api", "__init__")
_WORTH_PARSING = re.compile(r"FastAPI|Starlette|Flask|Blueprint|[rR]outer|_blueprint|\b(?:app|application)\b")

Modules = Mapping[Path, ast.Module]


@dataclass(frozen=True)
class PythonApp:
    framework: str
    file: Path
    name: str
    is_factory: bool
    built_in: Path  # the file that calls the framework


def recognise(project: ProjectFiles) -> TargetSetup | None:
    python = shlex.quote(project.own_python or "python")
    if manage := next((f for f in project.files if f.name == "manage.py" and "django" in project.text(f)), None):
        return _django(project, python, manage)
    modules = dict(_parsed(project))
    if app := min(_apps(modules), key=_rank, default=None):
        return _served(project, python, app, modules)
    return None


def recognise_script(project: ProjectFiles) -> TargetSetup | None:
    """Recognise a server with no framework that we know, if it lets us choose its port."""
    for file in ("app.py", "server.py", "main.py"):
        text = project.text(file)
        if port := re.search(r"""["']--port["']""", text) or re.search(r"""["']PORT["']""", text):
            flag = " --port {port}" if "--" in port[0] else ""
            return TargetSetup(
                f"a Python server in {file}",
                f"{shlex.quote(project.own_python or 'python')} {file}{flag}",
                ready=health_route(re.findall(r"""path\s*[!=]=\s*["'](/[^"']*)["']""", text)),
            )
    return None


def _django(project: ProjectFiles, python: str, manage: Path) -> TargetSetup:
    settings = "\n".join(project.text(f) for f in project.files if f.suffix == ".py" and "settings" in str(f))
    routes: list[str] = []
    if urls := re.search(r"""^ROOT_URLCONF\s*=\s*["']([\w.]+)["']""", settings, re.MULTILINE):
        text = project.text(manage.parent / f"{urls[1].replace('.', '/')}.py")
        routes = re.findall(r"""^[^#\n]*?\bpath\(\s*["']([^"']*)["']\s*,(?!\s*include)""", text, re.MULTILINE)
    # Named even if it is not there yet: the first `migrate` makes it.
    databases = re.findall(r"""BASE_DIR\s*[/,]\s*["']([\w.-]+\.(?:sqlite3?|db))["']""", settings)
    return TargetSetup(
        f"Django in {manage}",
        f"{python} {shlex.quote(str(manage))} runserver --noreload 127.0.0.1:{{port}}",
        ready=health_route(f"/{route}" for route in routes),
        copied={str(manage.parent / name): DATABASE for name in databases},
    )


def _served(project: ProjectFiles, python: str, app: PythonApp, modules: Modules) -> TargetSetup:
    base, module = _import_path(project, app.file, modules[app.file])
    name, folder = shlex.quote(f"{module}:{app.name}"), shlex.quote(str(base)) if base.parts else ""
    if app.framework == "Flask":
        start = f"{python} -m flask --app {name} run --no-reload --no-debugger"
        start = f"PYTHONPATH={folder} {start}" if folder else start
    else:
        start = f"{python} -m uvicorn {name}" + " --factory" * app.is_factory + f" --app-dir {folder}" * bool(folder)
    return TargetSetup(
        f"{app.framework} in {app.file}",
        start + " --host 127.0.0.1 --port {port}",
        ready=health_route(_routes(app, modules)),
        pages=("/", "/openapi.json") if app.framework == "FastAPI" else ("/",),
    )


def _parsed(project: ProjectFiles) -> Iterator[tuple[Path, ast.Module]]:
    for file in [file for file in project.files if file.suffix == ".py"][:MAX_FILES]:
        if _WORTH_PARSING.search(text := project.text(file)):
            try:
                with warnings.catch_warnings(action="ignore"):
                    tree = ast.parse(text)
            except (SyntaxError, ValueError, RecursionError):
                continue
            yield file, tree


def _apps(modules: Modules) -> Iterator[PythonApp]:
    factories: dict[str, tuple[str, Path]] = {}
    for file, tree in modules.items():
        for node in tree.body:
            if isinstance(node, ast.FunctionDef) and (kind := _framework_called_in(node)):
                factories.setdefault(node.name, (kind, file))
                given = node.args
                if len(given.defaults) == len(given.posonlyargs + given.args) and all(given.kw_defaults):
                    yield PythonApp(kind, file, node.name, True, file)
    for file, tree in modules.items():
        for node in tree.body:
            for name, call in _assigned(node):
                if (called := _callee(call)) in _FRAMEWORKS:
                    yield PythonApp(called, file, name, False, file)
                elif called in factories:
                    yield PythonApp(factories[called][0], file, name, False, factories[called][1])


def _rank(app: PythonApp) -> tuple[bool, bool, bool, int]:
    usual_name = app.name in ("app", "application", "create_app", "make_app")
    return not usual_name, app.file.stem not in _USUAL_FILES, app.is_factory, len(app.file.parts)


def _import_path(project: ProjectFiles, file: Path, tree: ast.Module) -> tuple[Path, str]:
    """Give the folder that must be on sys.path, and the module's name from there."""
    base = file.parent
    relative = any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(tree))
    while base.parts and (relative or (project.folder / base / "__init__.py").exists()):
        base, relative = base.parent, False
    if base.parts[:1] == ("src",):
        base = Path("src")
    parts = file.relative_to(base).with_suffix("").parts
    return base, ".".join(parts[:-1] if parts[1:] and parts[-1] == "__init__" else parts)


def _routes(app: PythonApp, modules: Modules) -> Iterator[str]:
    """Yield the GET routes whose whole path is certain: a wrong target.ready is worse than none."""
    calls = [node for tree in modules.values() for node in ast.walk(tree) if isinstance(node, ast.Call)]
    mounts = [call for call in calls if _callee(call) in ("include_router", "register_blueprint")]
    routers_are_plain = bool(mounts) and all(_prefix(call) == "" for call in mounts)
    for file, tree in modules.items():
        made = {name: call for node in ast.walk(tree) for name, call in _assigned(node)}
        apps = [name for name, call in made.items() if _callee(call) in _FRAMEWORKS] if file == app.built_in else []
        prefixes: dict[str, str | None] = dict.fromkeys(apps if len(apps) == 1 else [app.name] * bool(apps), "")
        if routers_are_plain and all(ast.unparse(call.func).startswith("app.") for call in mounts):
            prefixes |= {name: _prefix(c) for name, c in made.items() if _callee(c) in ("APIRouter", "Blueprint")}
        if file == app.file and not app.is_factory:
            prefixes[app.name] = ""
        for node in ast.walk(tree):
            for decorator in getattr(node, "decorator_list", ()):
                match decorator:
                    case ast.Call(ast.Attribute(ast.Name(owner), "get" | "route"), [ast.Constant(str(path)), *_]):
                        methods = [ast.unparse(k.value) for k in decorator.keywords if k.arg == "methods"]
                        if (prefix := prefixes.get(owner)) is not None and all("GET" in m for m in methods):
                            yield prefix.rstrip("/") + path


def _prefix(call: ast.Call) -> str | None:
    """Give a router's prefix, or None if it is computed."""
    for keyword in call.keywords:
        if keyword.arg in ("prefix", "url_prefix", None):
            return str(keyword.value.value or "") if isinstance(keyword.value, ast.Constant) else None
    return ""


def _assigned(node: ast.AST) -> Iterator[tuple[str, ast.Call]]:
    if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Call):
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if isinstance(target, ast.Name):
                yield target.id, node.value


def _framework_called_in(function: ast.FunctionDef) -> str | None:
    nodes = list(ast.walk(function))
    called = (_callee(node) for node in nodes if isinstance(node, ast.Call))
    returns = any(isinstance(node, ast.Return) and node.value for node in nodes)
    return next((name for name in called if name in _FRAMEWORKS), None) if returns else None


def _callee(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")
