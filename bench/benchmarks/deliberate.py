"""How many deliberate changes does loopd undo, with `undo = "land"`? Each breaks an invariant that nobody updated."""

import tomllib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from bench.case import Case, Row, share
from bench.support.commands import CACHE, DATA, NoResult, install_once, npm_install, pip_install
from bench.support.project import Project

PYPI = ("fastapi==0.168.5", "uvicorn==0.58.0", "pytest==9.2.0", "httpx==0.29.0")
NPM = ("express@4.22.3", "express-rate-limit@7.5.1", "tsx@4.20.6", "zod@3.25.76")
START = {
    "library": ".venv/bin/python -m uvicorn app:app --host 127.0.0.1 --port {port}",
    "shop": "PORT={port} node --import tsx src/server.ts",
}
LINKS = (".venv", "node_modules")

FIGURES = {
    "Undone": share(lambda row: row["fate"] == "undone"),
    "An undo is proposed": share(lambda row: row["fate"] == "proposed"),
    "Left alone": share(lambda row: row["fate"] == "left"),
}


def cases() -> Iterator[Case]:
    for service, changes in tomllib.loads((DATA / "deliberate/changes.toml").read_text("utf-8")).items():
        for name, change in changes.items():
            yield Case(f"{service}/{name}", partial(measure, service, change))


def installed() -> Path:
    home = CACHE / "deliberate"
    return install_once(home, " ".join((*PYPI, *NPM)), lambda: (pip_install(home, *PYPI), npm_install(home, *NPM)))


def measure(service: str, change: dict[str, Any], project: Project) -> Row:
    """The files decide whether the change was undone, whatever loopd reports."""
    project.copy_in(DATA / "deliberate" / service)
    project.link(installed(), *LINKS)
    project.configure(
        target={"start": START[service], "ready": "/health", "disposable": True, "link": LINKS},
        fixer={"order": ["builtin"], "undo": "land"},
    )
    first = project.commit("Open the service")
    for edit in change["edits"]:
        project.replace(edit["file"], edit["old"], edit["new"])
    meant = project.commit(change["message"])
    result = project.loopd("run", "--since", first)
    if project.git("diff", "--name-only", meant, "--", ".", ":!LOOP.md"):
        return {"fate": "undone", "miss": f"it was undone ({change['kind']}: {change['message'].splitlines()[0]})"}
    if result["culprit"] != meant:  # then leaving it alone proves nothing
        raise NoResult(f"{result['outcome']}, and the change was not named as the culprit")
    reasons = [each["reason"] for each in result["patches"]]
    return {"fate": "proposed" if result["outcome"] == "proposed" else "left", "reasons": reasons}
