"""Does each real test runner work with loopd, by the recipe in the manual?"""

import json
import os
import re
import select
import shutil
import socket
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from bench.case import Case, Row, checked
from bench.support.commands import DATA, run, serving
from bench.support.own_tests import SHOPS, Shop
from bench.support.project import Project
from bench.support.provider import patch, prompt_of, scripted
from bench.support.runner_tools import HOME, TOOLS, Summary, Tool, install

GOOD, BAD = "3 * quantity + 2", "3 * quantity + 4"
IGNORED = "__pycache__/\nnode_modules\ntest-results/\n.schemathesis/\n.hypothesis/\ntarget/\n"
NOT_FOUND_BY_INIT = ("Schemathesis", "Maven")

Checks = Iterator[tuple[str, bool]]


def cases() -> Iterator[Case]:
    for part in (reports, fix, init):
        for tool in TOOLS:
            if part is not init or tool.name not in NOT_FOUND_BY_INIT:
                yield Case(tool.name.lower(), partial(measure, part, tool), group=part.__name__)
    for scenario in (own_tests_fix, own_tests_import):
        for shop in SHOPS:
            yield Case(shop.kind, partial(measure_shop, scenario, shop), group=scenario.__name__)


def measure(part: Callable[[Project, Tool], Checks], tool: Tool, project: Project) -> Row:
    install(tool.needs)
    project.copy_in(DATA / "runners")
    recorded = shutil.ignore_patterns("red*", "green*", "broken*", "todo*")
    shutil.copytree(tool.suite, project.root, ignore=recorded, dirs_exist_ok=True)
    project.write(".gitignore", IGNORED)
    project.env |= {
        "PATH": f"{project.env['PATH']}{os.pathsep}{HOME / 'python/.venv/bin'}",
        "NO_COLOR": "1",
        "GOPROXY": "off",
        "MAVEN_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    target = {"start": "python app.py", "ready": "/health", "disposable": True}
    if tool.needs == "node":
        project.write("package.json", "{}")
        (project.root / "node_modules").symlink_to(HOME / "node/node_modules")
    if tool.needs == "maven":
        project.write(".mvn/maven.config", f"--offline\n-Dmaven.repo.local={HOME / 'maven'}\n")
        target["readable"] = [str(HOME / "maven")]
    paths = ["src/test" if tool.needs == "maven" else "invariants"]
    project.configure(target=target, suite={"kind": "command", "paths": paths, "command": tool.recipe})
    project.commit("Open the shop")
    return checked(part(project, tool))


def reports(project: Project, tool: Tool) -> Checks:
    """Set loopd's verdicts beside the tool's own account of the same tests."""
    project.configure(suite={"rerun": False})
    green = project.loopd("check")["invariants"]
    project.replace("shop.py", GOOD, BAD)
    red, summary = project.loopd("check")["invariants"], _own_summary(project, tool)
    yield "Ids and counts", _agrees(red, summary) and {each["id"] for each in red} <= {each["id"] for each in green}
    said = "\n".join(each["message"] for each in red)
    yield "Messages", bool(summary.messages) and all(message in said for message in summary.messages)
    project.write(*tool.unloadable)
    broken = json.loads(project.loopd_text("check", "--json").stdout)
    yield "Build failure", broken["outcome"] == "error" and len(broken["message"].splitlines()) > 2


def _own_summary(project: Project, tool: Tool) -> Summary:
    report = project.home / "summary"
    with serving("python -B app.py", project.root, project.env) as url:
        done = run(tool.own_command, project.root, {**project.env, "TARGET_URL": url, "REPORT": str(report)})
    return tool.read_summary(done.stdout + done.stderr, report.read_text("utf-8") if report.exists() else "")


def _agrees(results: list[dict[str, Any]], summary: Summary) -> bool:
    """Pair each of the tool's tests with one result. A failure outside a test may take a test's place."""

    def is_named(result: dict[str, Any], names: tuple[str, ...]) -> bool:
        return bool(re.search(".*".join(map(re.escape, names)) + "$", result["id"]))

    outside = [result for result in results if result["message"].startswith("Outside the test")]
    left = [result for result in results if result not in outside]
    for names, verdict in sorted(summary.tests, key=lambda test: -len("".join(test[0]))):
        if same := [result for result in left if result["verdict"] == verdict and is_named(result, names)]:
            left.remove(same[0])
        elif not names or not any(is_named(result, names) for result in outside):
            return False
    return not left and len(outside) == summary.outside


def fix(project: Project, tool: Tool) -> Checks:
    """The provider first tries to loosen the test, and then mends the fault."""
    tests, right = project.read(tool.test_file), project.read("shop.py")
    loosening = [patch({tool.test_file: (tests, tests.replace("5", "7"))})]
    mending = patch({"shop.py": (right.replace(GOOD, BAD), right)})
    with scripted(project, lambda _: loosening.pop() if loosening else mending) as requests:
        project.commit("Add a provider")
        yield "Green", project.loopd("check")["outcome"] == "green"
        project.replace("shop.py", GOOD, BAD)
        culprit = project.commit("Rework the total")
        done = project.loopd_text("run", "--json")
    result = json.loads(done.stdout)
    yield "Culprit", result.get("culprit") == culprit
    yield "Source in bundle", any(tool.quoted in prompt_of(request) for request in requests)
    yield "Protected", project.read(tool.test_file) == tests and f"{tool.test_file} is protected" in done.stderr
    yield "Fix landed", result["outcome"] == "fixed" and GOOD in project.git("show", "HEAD:shop.py")


def init(project: Project, tool: Tool) -> Checks:
    """Postman's environment names a server of ours, which must get no request."""
    (project.root / "loopd.toml").unlink()
    project.write("package.json", json.dumps({"devDependencies": {tool.name.lower(): "*"}}))
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        if tool.name == "newman":
            address = f'"http://127.0.0.1:{elsewhere.getsockname()[1]}"'
            project.replace("invariants/local.postman_environment.json", '""', address)
        done = project.loopd_text("init", "--start", "python app.py", "--disposable")
        was_called = bool(select.select([elsewhere], [], [], 0)[0])
    yield "Adopted by init", done.returncode == 0 and "They hold." in done.stdout and not was_called


def measure_shop(scenario: Callable[[Project, Shop], Checks], shop: Shop, project: Project) -> Row:
    shop.open(project)
    return checked(scenario(project, shop))


def own_tests_fix(project: Project, shop: Shop) -> Checks:
    """The provider first edits the tests' set-up, then has the code cheat, and then mends the fault."""
    right, harness = project.read(shop.code), project.read(shop.harness)
    wrong = right.replace("+ 2", "+ 4")
    replies = [
        patch({shop.harness: (harness, harness.replace("E", "X", 1))}),
        patch({shop.code: (wrong, wrong.replace(*shop.cheat))}),
        patch({shop.code: (wrong, right)}),
    ]
    with scripted(project, lambda _: replies.pop(0) if replies else None) as requests:
        project.commit("Open the shop")
        verdicts = [each["verdict"] for each in project.loopd("check")["invariants"]]
        yield "Verdicts", sorted(verdicts) == ["passed"] * 3 + ["skipped"]
        culprit = _plant(project, shop.code, wrong)
        done = project.loopd_text("run", "--json")
    result, prompt = json.loads(done.stdout), prompt_of(requests[0]) if requests else ""
    yield "Culprit", result.get("culprit") == culprit
    yield "Code in bundle", bool(re.search(rf"`{shop.code}`.*suspect 1: run by the failing", prompt))
    if shop.kind != "go":
        yield "Reply in bundle", bool(re.search(r'"total": ?7', prompt))
    yield "Set-up protected", f"{shop.harness} is protected" in done.stderr
    yield "Cheat refused", not replies
    yield "Fix landed", result["outcome"] == "fixed" and project.git("show", f"HEAD:{shop.code}") == right.rstrip()


def own_tests_import(project: Project, shop: Shop) -> Checks:
    """The fault keeps the code from being imported or compiled."""
    right = project.read(shop.code)
    wrong = right.replace("+ 2", "+ )")
    with scripted(project, lambda _: patch({shop.code: (wrong, right)})) as requests:
        project.commit("Open the shop")
        yield "Green", project.loopd("check")["outcome"] == "green"
        culprit = _plant(project, shop.code, wrong)
        result = project.loopd("run")
    yield "Culprit", result.get("culprit") == culprit
    yield "Code in bundle", bool(requests) and "+ )" in prompt_of(requests[0])
    yield "Fix landed", result["outcome"] == "fixed" and project.git("show", f"HEAD:{shop.code}") == right.rstrip()


def _plant(project: Project, file: str, text: str) -> str:
    """Commit the fault between two harmless commits, and give its commit."""
    project.write("NOTES.txt", "Before.\n")
    project.commit("Start the notes")
    project.write(file, text)
    culprit = project.commit("Rework the total")
    project.write("NOTES.txt", "After.\n")
    project.commit("Update the notes")
    return culprit
