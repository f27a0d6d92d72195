"""Take each real test runner from a planted fault to a landed fix: python -m bench.runners

README.md in this folder gives the method.
"""

import io
import json
import os
import re
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import click
import httpx

from bench.package_managers import cpu_seconds
from bench.runners.tools import CACHE, TOOLS, Summary, Tool, install
from loopd.config.schema import SuiteConfig
from loopd.errors import SuiteBroken
from loopd.onboarding.adoption import RECIPES
from loopd.results import Job, Result, Results, Selection
from loopd.suites.command_suite import CommandSuite
from loopd.suites.junit import read_report, report_files
from loopd.system.polling import poll
from tests.support.project import Project, free_port
from tests.support.provider import ScriptedProvider, patch

GOOD, BAD = "3 * quantity + 2", "3 * quantity + 4"
IGNORED = "__pycache__/\nnode_modules\ntest-results/\n.schemathesis/\n.hypothesis/\ntarget/\n"
Checks = Iterator[tuple[str, bool]]


def make_project(home: Path, tool: Tool) -> Project:
    project = Project(home)
    shutil.copytree(Path(__file__).with_name("service"), project.root, dirs_exist_ok=True)
    reports = shutil.ignore_patterns("red*", "green*", "broken*", "todo*")
    shutil.copytree(tool.suite, project.root, ignore=reports, dirs_exist_ok=True)
    project.write(".gitignore", IGNORED)
    project.env |= {
        "PATH": f"{project.env['PATH']}{os.pathsep}{CACHE / 'python/bin'}",
        "NO_COLOR": "1",
        "TZ": "UTC",  # with it loopd is started as a child of ours, so that its CPU time is counted
        "npm_config_update_notifier": "false",
        "GOCACHE": str(CACHE / "go/cache"),
        "GOPROXY": "off",
        "MAVEN_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    if tool.needs == "node":
        project.write("package.json", "{}")
        (project.root / "node_modules").symlink_to(CACHE / "node/node_modules")
    if tool.needs == "maven":
        project.write(".mvn/maven.config", f"--offline\n-Dmaven.repo.local={CACHE / 'maven'}\n")
    paths = ["src/test" if tool.needs == "maven" else "invariants"]
    project.configure(
        target={"start": "python app.py", "ready": "/health", "disposable": True},
        suite={"kind": "command", "paths": paths, "command": tool.recipe},
        fixer={"order": []},
    )
    project.commit("Open the shop")
    return project


@contextmanager
def serving(project: Project) -> Iterator[Job]:
    port = free_port()
    url, env = f"http://127.0.0.1:{port}", {**project.env, "PORT": str(port), "PYTHONDONTWRITEBYTECODE": "1"}
    with subprocess.Popen([sys.executable, "app.py"], cwd=project.root, env=env, stderr=subprocess.DEVNULL) as service:
        try:
            poll(lambda: httpx.get(url, trust_env=False), 60, ignoring=httpx.TransportError)
            yield Job(project.root, project.root, url, {**env, "TARGET_URL": url}, lambda: None, time.monotonic() + 900)
        finally:
            service.kill()


def own_summary(tool: Tool, job: Job, report: Path) -> Summary:
    env = {**job.env, "REPORT": str(report)}
    done = subprocess.run(tool.own_command, shell=True, cwd=job.folder, env=env, capture_output=True, text=True)
    return tool.read_summary(done.stdout + done.stderr, report.read_text() if report.exists() else "")


def agrees(results: Results, summary: Summary) -> bool:
    """Pair each of the tool's tests with one result. A failure outside a test may take a test's place."""

    def is_named(result: Result, names: tuple[str, ...]) -> bool:
        return bool(re.search(".*".join(map(re.escape, names)) + "$", result.id))

    outside = [result for result in results if result.message.startswith("Outside the test")]
    left = [result for result in results if result not in outside]
    for names, verdict in sorted(summary.tests, key=lambda test: -len("".join(test[0]))):
        if same := [result for result in left if result.verdict == verdict and is_named(result, names)]:
            left.remove(same[0])
        elif not names or not any(is_named(result, names) for result in outside):
            return False
    return not left and len(outside) == summary.outside


def keep_report(source: Path, target: Path, job: Job) -> None:
    """Copy a report for the tests, without this machine's paths, name and Java properties."""
    for file in report_files(source):
        text = file.read_text().replace(f"{job.root}/", "").replace(job.url, "http://127.0.0.1:8000")
        text = re.sub(r"[\w./-]*/(?=node_modules/|test-results/)", "", text)
        text = re.sub(r'hostname="[^"]+"', 'hostname="host"', text)
        if source.is_dir():
            text = re.sub(r' xmlns:xsi="[^"]*"| xsi:\w+="[^"]*"| *<property [^>]*>\n', "", text)
            target.mkdir(exist_ok=True)
        (target / file.name if source.is_dir() else target.with_suffix(".xml")).write_text(text)


def compare_reports(project: Project, tool: Tool, record: bool) -> Checks:
    kept = project.home / "kept"
    command = f"rm -rf {kept}; ({tool.recipe}); code=$?; cp -r {{junit}} {kept}; exit $code"
    config = SuiteConfig(**{**project.config["suite"], "command": command})
    suite = CommandSuite(config, Selection(), project.root)

    def run(job: Job, name: str = "") -> Results:
        try:
            return suite.run(job)
        finally:
            if record and name and kept.exists() and read_report(kept, project.root):
                keep_report(kept, tool.suite / name, job)

    def cases_run() -> int:
        return sum(case.verdict != "skipped" and not case.may_be_todo for case in read_report(kept, project.root))

    with serving(project) as job:
        green = run(job, "green")
    project.replace("shop.py", GOOD, BAD)
    with serving(project) as job:
        summary = own_summary(tool, job, project.home / "summary")
        red, whole = run(job, "red"), cases_run()
        print(summary, *(f"{each.verdict} {each.id}: {each.message}" for each in red), sep="\n")
        yield "Ids and counts", agrees(red, summary) and {each.id for each in red} <= {each.id for each in green}
        said = "\n".join(each.message for each in red)
        yield "Messages", bool(summary.messages) and all(message in said for message in summary.messages)

        failing = next(each for each in red if each.id.endswith(tool.failing))
        alone = run(Job(**{**vars(job), "only": frozenset({failing.id})}))
        is_same = [(each.id, each.verdict, each.message) for each in alone] == [(failing.id, "failed", failing.message)]
        yield "Alone", is_same and cases_run() < whole

        project.write(*tool.unloadable)
        try:
            run(job, "broken")
        except SuiteBroken as error:
            print(error)
            yield "Build failure", len(error.problem.splitlines()) > 1
        else:
            yield "Build failure", False


def mend(project: Project, tool: Tool, _: bool) -> Checks:
    yield "Green", project.loopd("check", "--json").outcome == "green"
    project.replace("shop.py", GOOD, BAD)
    project.commit("Rework the total")
    tests = project.read(tool.test_file)
    faulty = project.read("shop.py")
    loosening = patch(tool.test_file, tests, tests.replace("5", "7"))
    provider = ScriptedProvider(loosening, patch("shop.py", faulty, faulty.replace(BAD, GOOD)))
    try:
        project.use(provider)
        ran = project.loopd("run", "--json")
    finally:
        provider.close()
    prompts = [request.prompt for request in provider.requests]
    print(*prompts[-1:])
    yield "Culprit", {culprit["subject"] for culprit in ran.json["culprits"]} == {"Rework the total"}
    yield "Source in bundle", any(tool.quoted in prompt for prompt in prompts)
    yield "Protected", project.read(tool.test_file) == tests and f"{tool.test_file} is protected" in ran.stderr
    yield "Fix landed", ran.outcome == "fixed" and GOOD in project.git("show", "HEAD:shop.py")


def adopt(project: Project, tool: Tool, _: bool) -> Checks:
    """Set the project up by `loopd init`. Postman's environment names a server of ours, which must get no request."""
    if tool.name not in RECIPES:
        return
    (project.root / "loopd.toml").unlink()
    project.write("package.json", json.dumps({"devDependencies": {tool.name.lower(): "*"}}))
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        if tool.name == "newman":
            address = f'"http://127.0.0.1:{elsewhere.getsockname()[1]}"'
            project.replace("invariants/local.postman_environment.json", '""', address)
        ran = project.loopd("init", "--start", "python app.py", "--disposable")
        was_called = bool(select.select([elsewhere], [], [], 0)[0])
    print(project.read("loopd.toml"))
    yield "Adopted by init", ran.code == 0 and "They hold." in ran.stdout and not was_called


PARTS: dict[str, Callable[[Project, Tool, bool], Checks]] = {"reports": compare_reports, "fix": mend, "init": adopt}


def measure(tool: Tool, part: str, record: bool) -> dict:
    began = cpu_seconds()
    with tempfile.TemporaryDirectory() as home, redirect_stdout(io.StringIO()) as printed:
        checks = dict(PARTS[part](make_project(Path(home).resolve(), tool), tool, record))
    (CACHE / f"{tool.name}-{part}.log").write_text(printed.getvalue())
    return {"checks": checks, "seconds": cpu_seconds() - began}


@click.command(help=__doc__)
@click.option("-k", "names", multiple=True, help="Run only this runner. May be repeated.")
@click.option("--part", "parts", multiple=True, type=click.Choice(list(PARTS)), help="Default: all.")
@click.option("--again", is_flag=True, help="Measure again what has been measured.")
@click.option("--record", is_flag=True, help="Rewrite the reports in tests/suites/reports/.")
def main(names: tuple[str, ...], parts: tuple[str, ...], again: bool, record: bool) -> None:
    tools = [tool for tool in TOOLS if not names or tool.name.lower() in map(str.lower, names)]
    if not tools:
        raise click.BadParameter(f"Name one of {', '.join(tool.name for tool in TOOLS)}.", param_hint="-k")
    rows = {}
    for tool in tools:
        if missing := install(tool.needs):
            click.echo(f"{tool.name} was not run: it needs {missing}.", err=True)
            continue
        files = {part: CACHE / f"{tool.name}-{part}.json" for part in parts or PARTS}
        for part, file in files.items():
            if again or record or not file.exists():
                file.write_text(json.dumps(measure(tool, part, record)))
        rows[tool.name] = [json.loads(file.read_text()) for file in files.values()]
    columns = list(dict.fromkeys(check for measured in rows.values() for each in measured for check in each["checks"]))
    click.echo(f"| Runner | {' | '.join(columns)} | CPU seconds |\n" + "|---" * (len(columns) + 2) + "|")
    for name, measured in rows.items():
        checks = {check: "yes" if held else "NO" for each in measured for check, held in each["checks"].items()}
        cells = " | ".join(checks.get(column, "-") for column in columns)
        click.echo(f"| {name} | {cells} | {sum(each['seconds'] for each in measured):.0f} |")
    sys.exit(not rows or not all(all(each["checks"].values()) for measured in rows.values() for each in measured))


if __name__ == "__main__":
    main()
