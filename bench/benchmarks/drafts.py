"""How many silent faults do the invariants of `loopd draft` catch, and do they fail when nothing is wrong?"""

import hashlib
import json
import os
import random
import re
import shlex
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from bench.case import SETS, Case, Row, checked
from bench.faults import harmless
from bench.faults.planted import spliced
from bench.faults.services import SERVICES
from bench.support.commands import CACHE, DATA, NoResult, command, install_once, pip_install
from bench.support.postgres import postgres
from bench.support.project import Project

HERE = DATA / "drafts"
RUNS, COMMITS = 20, 10
TIMES = re.compile(r"(\d+)m([\d.]+)s")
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

Faults = dict[str, dict[str, str]]  # by name: the file, the old text and the new


def cases() -> Iterator[Case]:
    for service, faults in tomllib.loads((HERE / "faults.toml").read_text("utf-8")).items():
        names = sorted(faults, key=lambda name: hashlib.sha256(f"{service}/{name}".encode()).hexdigest())
        third = len(names) // 3
        for part, own in zip(SETS, (names[third:], names[:third]), strict=True):
            yield Case(f"{service}/{part}", partial(catch, service, {n: faults[n] for n in own}), part, "faults")
        yield Case(service, partial(steadiness, service, faults), group="steadiness")
    yield Case("operations", scale, group="scale")


def scale(project: Project) -> Row:
    """Draft from documents of 100 and of 1,000 operations, and take the CPU time of loopd and all that it starts."""
    project.write("app.py", (HERE / "many.py").read_bytes())
    row: Row = {}
    for size in (100, 1000):
        variables = {"RESOURCES": str(size // 5)}
        project.configure(target={"start": "python -S app.py", "disposable": True, "env": variables})
        project.git("clean", "--force", "-d", "--quiet", "invariants")
        project.commit("Resize the service")
        # The shell's `times` counts only its own children, so other cases may run beside this one.
        said = project.shell(f"{shlex.join(project.loopd_words('draft', '--json'))} > ../report.json 2> ../log; times")
        row[f"CPU seconds, {size:,}"] = round(sum(60 * int(m) + float(s) for m, s in TIMES.findall(said)), 1)
        row[f"Covered, {size:,}"] = len(json.loads((project.home / "report.json").read_text("utf-8"))["covered"])
    row["Ratio"] = round(row["CPU seconds, 1,000"] / row["CPU seconds, 100"], 1)
    holds = [("All are covered", row["Covered, 1,000"] == 1000), ("At most ten times", row["Ratio"] <= 10)]
    return row | checked(holds)


def catch(service: str, faults: Faults, project: Project) -> Row:
    missed = []
    with _drafted(service, project) as report:
        if failing := _not_passing(project):  # or every fault would count as caught
            raise NoResult(f"with no fault, these drafts do not pass: {failing}")
        for name, fault in faults.items():
            project.replace(fault["file"], fault["old"], fault["new"])
            missed += [] if _not_passing(project) else [name]
            project.git("checkout", "--", fault["file"])
    return {
        "Drafts": sum(len(each["invariants"]) for each in report["files"]),
        "Routes covered": f"{len(report['covered'])} of {len(report['covered']) + len(report['uncovered'])}",
        "Faults caught": f"{len(faults) - len(missed)} of {len(faults)}",
        "miss": ", ".join(missed),
    }


def steadiness(service: str, faults: Faults, project: Project) -> Row:
    def after_harmless_commit(seed: int) -> list[str]:
        chance = random.Random(seed)
        for file in sorted({fault["file"] for fault in faults.values()}):
            edits = harmless.edits(file, text := project.read(file))
            project.write(file, spliced(text, chance.sample(edits, min(3, len(edits)))))
        project.commit("Tidy up")
        failing = _not_passing(project)
        project.git("reset", "--quiet", "--hard", "HEAD~1")
        return failing

    def survivors(what: str) -> set[str]:
        shutil.copy(HERE / "spoil.py", project.root / "invariants/conftest.py")
        project.env["SPOIL"] = what
        return {each["id"] for each in project.loopd("check")["invariants"] if each["verdict"] == "passed"}

    with _drafted(service, project):
        runs = [_not_passing(project) for _ in range(RUNS)]
        commits = list(map(after_harmless_commit, range(COMMITS)))
        cannot_fail = survivors("bodies") & survivors("statuses")
    return {
        "Runs with a failure": f"{sum(map(bool, runs))} of {RUNS}",
        "Harmless commits with a failure": f"{sum(map(bool, commits))} of {COMMITS}",
        "Drafts that cannot fail": len(cannot_fail),
        "miss": ", ".join(sorted(cannot_fail.union(*runs, *commits))),
    }


def _not_passing(project: Project) -> list[str]:
    return [each["id"] for each in project.loopd("check")["invariants"] if each["verdict"] != "passed"]


@contextmanager
def _drafted(service: str, project: Project) -> Iterator[Row]:
    """Make a repo of the service, with fresh data for each pass, and commit its drafts. Give the report of `draft`."""
    if service in SERVICES:
        (known := SERVICES[service]).install()
        home, source, links = known.home, known.source, known.links
    else:
        home, links = CACHE / "drafts" / service, (".venv",)
        pins = HERE / service / "requirements.txt"
        source = install_once(home, pins.read_text("utf-8"), partial(_install, service, home, pins)) / "source"
    shutil.copytree(source, project.root, ignore=shutil.ignore_patterns("tests", "node_modules"), dirs_exist_ok=True)
    project.copy_in(HERE / service)
    project.link(home, *links)
    project.configure(target={"start": STARTS[service], "disposable": True}, suite={"rerun": False})
    with ExitStack() as stack:
        if service == "kinto":
            server = stack.enter_context(postgres())
            server.query("CREATE DATABASE kinto")
            env = {**project.env, "PYTHONPATH": ".", **_kinto_variables(server.url("kinto"))}
            command([".venv/bin/kinto", "migrate", "--ini", "kinto.ini"], project.root, env)
            variables = _kinto_variables(server.url("{database}"))
            project.configure(target={"env": variables}, data={"postgres": server.url(), "template": "kinto"})
        project.commit("Import the service")
        report = project.loopd("draft")
        project.commit("Add the drafts")
        yield report


def _kinto_variables(database_url: str) -> dict[str, str]:
    url = database_url.replace("postgresql:", "postgresql+psycopg2:")
    return {"KINTO_STORAGE_URL": url, "KINTO_PERMISSION_URL": url}


def _install(service: str, home: Path, pins: Path) -> None:
    source = home / "source"
    source.mkdir()
    pip_install(home, "--no-deps", "--requirement", pins)
    # It is moved, so that no clean copy is left for the service to import.
    shutil.move(next(home.glob(f".venv/lib/*/site-packages/{service}")), source)
    if service == "ara":
        (home / "describe.py").write_text(DESCRIBE_ARA, "utf-8")
        manage = [home / ".venv/bin/python", "-m", "ara.server"]
        env = {**os.environ, "ARA_BASE_DIR": ".data", "PYTHONPATH": str(home)}
        command([*manage, "migrate"], source, env)
        command(
            [*manage, "spectacular", "--file", "openapi.yaml"], source, env | {"DJANGO_SETTINGS_MODULE": "describe"}
        )
        (source / ".data/ansible.sqlite").rename(source / ".data/empty.sqlite")
