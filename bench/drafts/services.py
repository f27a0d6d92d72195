"""The three services: their installation at pinned versions, a repo for each, and their faults."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx

from bench.faults import services as fault_services
from bench.faults.services import CLUTTER, command
from tests.support.postgres import shared_server
from tests.support.project import Project

HERE = Path(__file__).resolve().parent
CACHE = fault_services.CACHE / "drafts"
NAMES = ("kinto", "ara", "json-server")
STARTS = {
    "kinto": "PYTHONPATH=. .venv/bin/kinto start --ini kinto.ini --port {port}",
    "ara": "cp .data/empty.sqlite .data/ansible.sqlite && "
    "ARA_BASE_DIR=.data .venv/bin/python -m ara.server runserver --noreload --skip-checks 127.0.0.1:{port}",
    "json-server": "node lib/cli/bin.js db.js --host 127.0.0.1 --port {port}",
}
# ARA ships no document. This makes the one that drf-spectacular gives any Django REST Framework project.
DESCRIBE_ARA = """\
from ara.server.settings import *
INSTALLED_APPS.append("drf_spectacular")
REST_FRAMEWORK["DEFAULT_SCHEMA_CLASS"] = "drf_spectacular.openapi.AutoSchema"
"""


@dataclass(frozen=True)
class PlantedFault:
    service: str
    name: str
    routes: str
    file: str
    old: str
    new: str


def faults(service: str, part: str) -> list[PlantedFault]:
    """Give the `tuning` or the `held-out` faults. Held out is the third whose names have the lowest SHA-256."""
    rows = tomllib.loads((HERE / "faults.toml").read_text("utf-8"))[service]
    names = sorted(rows, key=lambda name: hashlib.sha256(f"{service}/{name}".encode()).hexdigest())
    third = len(names) // 3
    return [
        PlantedFault(service, name, **rows[name]) for name in (names[:third] if part == "held-out" else names[third:])
    ]


def installed(name: str) -> Path:
    """Give a folder with `.venv`, and for a service its `source`."""
    home, pins = CACHE / name, HERE / "data" / name / "requirements.txt"
    if name == "json-server":
        fault_services.install(service := fault_services.SERVICES[name])
        return service.home
    if not (home / "pins").exists() or (home / "pins").read_text() != pins.read_text():
        print(f"Installing {name}", file=sys.stderr)
        shutil.rmtree(home, ignore_errors=True)
        (home / "source").mkdir(parents=True)
        command([sys.executable, "-m", "venv", ".venv"], home)
        command([home / ".venv/bin/pip", "install", "--no-deps", "--requirement", pins], home)
        if name in NAMES:  # moved, so that no clean copy is left for the service to import
            shutil.move(next(home.glob(f".venv/lib/*/site-packages/{name}")), home / "source")
        if name == "ara":
            _prepare_ara(home)
        shutil.copy(pins, home / "pins")
    return home


def _prepare_ara(home: Path) -> None:
    (home / "describe.py").write_text(DESCRIBE_ARA)
    manage = ["env", "ARA_BASE_DIR=.data", f"PYTHONPATH={home}", home / ".venv/bin/python", "-m", "ara.server"]
    command([*manage, "migrate"], home / "source")
    command(
        [*manage[:1], "DJANGO_SETTINGS_MODULE=describe", *manage[1:], "spectacular", "--file", "openapi.yaml"],
        home / "source",
    )
    (home / "source/.data/ansible.sqlite").rename(home / "source/.data/empty.sqlite")


def lay_out(name: str, folder: Path) -> Project:
    """Make a repo of the service, as its developer has it before loopd."""
    home, project = installed(name), Project(folder, name)
    source = home / "source" / name if name == "json-server" else home / "source"
    shutil.copytree(source, project.root, ignore=shutil.ignore_patterns("tests", "node_modules"), dirs_exist_ok=True)
    shutil.copytree(HERE / "data" / name, project.root, ignore=CLUTTER, dirs_exist_ok=True)
    for link in (".venv", "node_modules") if name == "json-server" else (".venv",):
        (project.root / link).symlink_to(home / link)
    project.write(".gitignore", ".venv\nnode_modules\n__pycache__/\n.data/\n")
    project.commit("Import the service")
    return project


@cache
def kinto_template() -> str:
    """Migrate a database once, for each pass to get a copy of."""
    server, home = shared_server(), installed("kinto")
    server.create("kinto", "admin")
    migrate = [home / ".venv/bin/kinto", "migrate", "--ini", HERE / "data/kinto/kinto.ini"]
    env = {**os.environ, "PYTHONPATH": ".", **kinto_variables(server.url("kinto"))}
    subprocess.run(migrate, cwd=home / "source", env=env, check=True, capture_output=True)
    return "kinto"


def kinto_variables(database_url: str) -> dict[str, str]:
    url = database_url.replace("postgresql:", "postgresql+psycopg2:")
    return {"KINTO_STORAGE_URL": url, "KINTO_PERMISSION_URL": url}


def configure(name: str, project: Project) -> None:
    """Give each pass fresh data, and run no failure twice."""
    project.configure(target={"start": STARTS[name], "disposable": True}, suite={"rerun": False})
    if name == "kinto":
        server = shared_server()
        variables = kinto_variables(server.url("NAME").replace("NAME", "{database}"))
        project.configure(target={"env": variables}, data={"postgres": server.url(), "template": kinto_template()})
    project.commit("Add loopd")


def schemathesis_arguments(name: str, project: Project, url: str) -> list[str]:
    """Give Schemathesis a document, and on Kinto what it cannot make itself: a login, a bucket and a collection."""
    if name == "ara":
        return ["run", str(project.root / "openapi.yaml"), "--url", url]
    if name == "json-server":
        (project.home / "document.json").write_text(json_server_document())
        return ["run", "document.json", "--url", url]
    user = ("fuzzer", "only-for-the-benchmark")
    with httpx.Client(base_url=f"{url}/v1", trust_env=False, timeout=60) as client:
        client.put(f"/accounts/{user[0]}", json={"data": {"password": user[1]}}).raise_for_status()
        for path in ("/buckets/one", "/buckets/one/collections/one"):
            client.put(path, auth=user).raise_for_status()
    (project.home / "schemathesis.toml").write_text('[parameters]\nbucket_id = "one"\ncollection_id = "one"\n')
    return ["run", f"{url}/v1/__api__", "--url", f"{url}/v1", "--auth", ":".join(user)]


def json_server_document() -> str:
    """Describe json-server's routes, for Schemathesis alone: it cannot run without a document, and loopd gets none."""
    tables = {
        "products": {"name": "string", "category": "string", "price": "integer", "stock": "integer"},
        "orders": {"customerId": "integer", "productId": "integer", "quantity": "integer", "state": "string"},
        "customers": {"name": "string", "country": "string"},
        "profile": {"name": "string", "open": "boolean"},
    }

    def content(schema: object) -> dict[str, object]:
        return {"description": "", "content": {"application/json": {"schema": schema}}}

    def asked(place: str, kind: str, *names: str) -> list[dict[str, object]]:
        schema = {"type": kind, "minimum": 1} if kind == "integer" else {"type": kind}
        return [{"name": name, "in": place, "required": place == "path", "schema": schema} for name in names]

    paths: dict[str, object] = {}
    for table, types in tables.items():
        fields = {name: {"type": kind} for name, kind in types.items()}
        sent = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
        row = content({"type": "object", "properties": {**fields, "id": {"type": "integer"}}, "required": list(fields)})
        found = {"200": row, "404": {"description": ""}}
        one = {
            "get": {"responses": found},
            "put": {"requestBody": content(sent), "responses": found},
            "patch": {"requestBody": content({**sent, "required": []}), "responses": found},
        }
        if table == "profile":
            paths["/profile"] = one
            continue
        query = asked("query", "integer", "_limit", "_page", "_start") + asked(
            "query", "string", "_sort", "_order", "q"
        )
        rows = {"200": content({"type": "array", "items": row["content"]["application/json"]["schema"]})}
        paths[f"/{table}"] = {
            "get": {"parameters": query, "responses": rows},
            "post": {"requestBody": content(sent), "responses": {"201": row}},
        }
        gone = {"responses": {"200": {"description": ""}, "404": {"description": ""}}}
        paths[f"/{table}/{{id}}"] = {"parameters": asked("path", "integer", "id"), **one, "delete": gone}
    return json.dumps({"openapi": "3.1.0", "info": {"title": "json-server", "version": "0"}, "paths": paths})
