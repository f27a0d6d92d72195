"""Does a generated service get from `loopd init` to a landed fix, with the developer's data and dependencies intact?"""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.case import Case, Row, checked
from bench.support.commands import CACHE, command, install_once, npm_install
from bench.support.postgres import postgres
from bench.support.project import Project, fingerprints

FASTAPI_PYTHON = "python3.12"
FASTAPI_GENERATOR = "fastapi_template==6.1.2"
FASTAPI_OPTIONS = "--quiet --api-type rest --db postgresql --orm sqlalchemy --ci none --migrations --dummy --routers"
FASTAPI_PINS = """
    alembic==1.20.1 annotated-doc==0.0.7 annotated-types==0.8.0 anyio==4.16.0 asyncpg==0.32.0 click==8.5.1
    fastapi==0.168.5 greenlet==3.5.6 h11==0.16.0 idna==3.22 iniconfig==2.3.1 Mako==1.4.3 MarkupSafe==3.0.4
    multidict==7.3.0 opentelemetry-api==1.46.2 packaging==26.4 pluggy==1.7.0 propcache==0.5.4 pydantic==2.14.4
    pydantic-settings==2.16.4 pydantic_core==2.50.5 Pygments==2.21.1 pytest==9.2.0 pytest-env==1.11.2
    python-dotenv==1.2.4 SQLAlchemy==2.1.10 starlette==1.11.2 typing-inspection==0.4.5 typing_extensions==4.16.0
    ujson==6.1.0 uvicorn==0.58.0 yarl==1.25.1
"""
FASTAPI_INVARIANT = """\
def test_two_pages_hold_each_row_once(loopd_http):
    for name in "abcd":
        loopd_http.put("/api/dummy/", json={"name": name})
        # The service commits after it has replied.
        assert any(f'"{name}"}}' in loopd_http.get("/api/dummy/").text for _ in range(200))
    pages = [loopd_http.get("/api/dummy/", params={"limit": 2, "offset": start}).json() for start in (0, 2)]
    assert [row["name"] for page in pages for row in page] == ["a", "b", "c", "d"]
"""
FASTAPI_MIGRATION = """\
import sqlalchemy as sa
from alembic import op

revision = "5c1d0e7a9b42"
down_revision = "2b7380507a71"


def upgrade():
    op.add_column("dummy_model", sa.Column("note", sa.Text()))
"""

EXPRESS_GENERATOR = "express-generator-typescript@2.8.1"
EXPRESS_PINS = """
    @eslint/js@9.39.5 @swc/core@1.16.32 @trivago/prettier-plugin-sort-imports@6.1.0 @types/cookie-parser@1.4.10
    @types/find@0.2.4 @types/fs-extra@11.0.4 @types/jsonfile@6.1.4 @types/module-alias@2.0.4 @types/morgan@1.9.10
    @types/node@25.9.13 @types/supertest@6.0.3 browser-sync@3.0.4 concurrently@9.2.5 cookie-parser@1.4.7
    cross-env@10.1.0 dayjs@1.11.23 delay-cli@3.0.0 dotenv@17.4.2 eslint-config-prettier@10.2.0 eslint-plugin-n@17.24.0
    eslint@9.39.5 express@5.3.0 find@0.3.0 fs-extra@11.4.1 helmet@8.3.1 jet-env@1.1.6 jet-logger@2.2.3 jet-paths@3.1.1
    jet-validators@2.3.1 jiti@2.7.0 jsonfile@6.2.1 module-alias@2.3.5 morgan@1.12.1 nodemon@3.1.14 prettier@3.10.3
    shx@0.4.0 supertest@7.3.2 ts-node@10.9.2 tsconfig-paths@4.2.0 tspo@1.0.7 typescript-eslint@8.77.0 typescript@5.9.3
    vitest@4.1.12
"""
EXPRESS_INVARIANT = """\
def test_deleting_a_user_leaves_the_others(loopd_http):
    for name in "abc":
        user = {"id": 0, "name": name, "email": f"{name}@example.com", "created": "2026-01-01T00:00:00Z"}
        loopd_http.post("/api/users/add", json={"user": user})
    first = loopd_http.get("/api/users/all").json()["users"][0]
    loopd_http.delete(f"/api/users/delete/{first['id']}")
    assert [user["name"] for user in loopd_http.get("/api/users/all").json()["users"]] == ["b", "c"]
"""

ReadData = Callable[[], object]


def install_fastapi(home: Path) -> None:
    command([FASTAPI_PYTHON, "-m", "venv", "tools"], home)
    tools = home / "tools/bin"
    command([tools / "pip", "install", FASTAPI_GENERATOR, "uv"], home)
    # Offline, the generator stops short of installing the newest packages and fetching its git hooks.
    env = {**os.environ, "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}", "UV_OFFLINE": "1", "UV_NO_CACHE": "1"}
    command([tools / "fastapi_template", "--name", "shelf", *FASTAPI_OPTIONS.split()], home, env)
    shutil.copytree(home / "shelf", home / "source", ignore=shutil.ignore_patterns(".git", ".venv"))
    command([tools / "pip", "download", "--no-deps", "--dest", "wheels", *FASTAPI_PINS.split()], home)


def install_express(home: Path) -> None:
    command(["npm", "pack", EXPRESS_GENERATOR], home)
    command(["tar", "xzf", next(home.glob("*.tgz"))], home)
    # The generator copies this folder and then installs the newest packages.
    source = (home / "package/lib/project-files").rename(home / "source")
    (source / "gitignore").rename(source / ".gitignore")
    npm_install(source, "--prefer-offline", *EXPRESS_PINS.split())


@contextmanager
def developing_fastapi(project: Project, home: Path) -> Iterator[ReadData]:
    """Give the developer a virtual environment, and a database with rows in it."""
    command([home / "tools/bin/python", "-m", "venv", ".venv"], project.root)
    command([".venv/bin/pip", "install", "--no-index", "--no-deps", *(home / "wheels").iterdir()], project.root)
    with postgres() as server:
        server.query("CREATE ROLE shelf LOGIN CREATEDB PASSWORD 'shelf'")  # as in its docker-compose.yml
        server.query("CREATE DATABASE shelf OWNER shelf")
        project.append(".env", f"SHELF_DB_PORT={server.port}\n")
        command([".venv/bin/alembic", "upgrade", "head"], project.root, project.env)
        server.query("INSERT INTO dummy_model (name) VALUES ('mine'), ('also mine')", "shelf")
        tables = ("dummy_model", "dummy_model_id_seq", "alembic_version")
        queries = [f"SELECT to_json(r)::text FROM (SELECT * FROM {table}) r" for table in tables]
        yield lambda: (server.databases(), [server.query(query, "shelf") for query in queries])


@contextmanager
def developing_express(project: Project, home: Path) -> Iterator[ReadData]:
    """Build once, so that dist/ is stale after the fault. This service keeps its data there too."""
    command(["npm", "run", "build"], project.root, project.env)
    project.write("dist/repos/common/database.json", json.dumps({"users": [{"id": 1, "name": "mine"}]}))
    yield lambda: fingerprints(project.root / "dist")


@dataclass(frozen=True)
class Stack:
    pins: str
    install: Callable[[Path], None]
    developing: Callable[[Project, Path], AbstractContextManager[ReadData]]
    dependencies: str
    asked_for: str  # the lines that `init` asks the user to add to .env
    invariant: str
    later: dict[str, str]  # files committed between the last green commit and the fault
    fault: tuple[str, str, str]  # the file, the right text and the wrong text


STACKS = {
    "fastapi": Stack(
        FASTAPI_GENERATOR + FASTAPI_OPTIONS + FASTAPI_PINS,
        install_fastapi,
        developing_fastapi,
        ".venv",
        "LOOPD_POSTGRES_PASSWORD=shelf\n",
        FASTAPI_INVARIANT,
        {"shelf/db/migrations/versions/add_note.py": FASTAPI_MIGRATION},
        ("shelf/db/dao/dummy_dao.py", ".offset(offset)", ".offset(offset * limit)"),
    ),
    "express": Stack(
        EXPRESS_GENERATOR + EXPRESS_PINS,
        install_express,
        developing_express,
        "node_modules",
        "",
        EXPRESS_INVARIANT,
        {"CHANGES.md": "Users can be deleted.\n"},
        ("src/repos/UserRepo.ts", "splice(i, 1)", "splice(i)"),
    ),
}


def cases() -> Iterator[Case]:
    for name in STACKS:
        yield Case(name, partial(measure, name))


def measure(name: str, project: Project) -> Row:
    stack, home = STACKS[name], CACHE / "stacks" / name
    install_once(home, stack.pins, partial(stack.install, home))
    del project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]  # the project's own plugins are part of the trial
    shutil.copytree(home / "source", project.root, symlinks=True, dirs_exist_ok=True)
    with stack.developing(project, home) as read_data:
        project.commit("Generate the service")
        data, dependencies = read_data(), _files(project.root / stack.dependencies)
        checks = dict(follow_the_readme(project, stack))
        checks["the developer's data is the same"] = read_data() == data
        checks["the dependencies are the same"] = _files(project.root / stack.dependencies) == dependencies
    return checked(checks.items())


def _files(folder: Path) -> dict[Path, object]:
    return {path: fingerprint for path, fingerprint in fingerprints(folder).items() if not path.is_dir()}


def follow_the_readme(project: Project, stack: Stack) -> Iterator[tuple[str, bool]]:
    """Yield each thing that should be true on the way, and whether it is."""
    yield "init sees the service start", "The service starts." in project.loopd_text("init", "--disposable").stdout
    if stack.asked_for:
        project.append(".env", stack.asked_for)
    project.write("invariants/test_service.py", stack.invariant)
    project.commit("Add loopd")
    yield "doctor is content", project.loopd_text("doctor").returncode == 0
    yield "check is green", project.loopd_text("check").returncode == 0

    for file, text in stack.later.items():
        project.write(file, text)
    project.commit("Do something harmless")
    file, right, wrong = stack.fault
    before = project.read(file)
    project.replace(file, right, wrong)
    culprit = project.commit("Plant the fault")
    run = project.loopd("run")
    yield "run names the culprit", run["culprit"] == culprit
    yield "run proposes a patch", run["outcome"] == "proposed"
    yield "apply lands it", project.loopd_text("apply", run["run_id"]).returncode == 0
    yield "the commit holds the right code", project.git("show", f"HEAD:{file}") == before.rstrip("\n")
    yield "check is green again", project.loopd_text("check").returncode == 0
    yield "the tree is clean", project.git("status", "--porcelain") == ""
