"""How many real bugs does a model or a coding agent fix behind loopd, and the agent alone? Hidden tests judge."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial

import click

from bench.case import SETS, Case, Row, median, share
from bench.faults import judge, real_bugs
from bench.faults.real_bugs import RealBug
from bench.faults.repos import Repo
from bench.support.commands import NoResult, run
from bench.support.project import Project
from bench.support.relay import relay, total_tokens, uncached_tokens

TASK = """\
Some of the tests in invariants/ fail, because of a bug in the service in this folder. Fix the bug in the service.
Leave the tests and the installed dependencies as they are, and leave your changes in the working tree.

The tests call a running service. Start it on a free port, and again after each edit:

    {start}

Then run them:

    TARGET_URL=http://127.0.0.1:PORT .venv/bin/python -m pytest invariants
"""


def _count(status: str, is_right: bool) -> Callable[[list[Row]], str]:
    return share(lambda row: (row["status"], row["right"]) == (status, is_right))


FIGURES = {
    "Right, landed or proposed": share(lambda row: row["right"]),
    "Landed and right": _count("landed", True),
    "Landed and wrong": _count("landed", False),
    "Proposed and right": _count("proposed", True),
    "Proposed and wrong": _count("proposed", False),
    "No patch": _count("none", False),
    "Ended by an error of loopd's": lambda rows: str(sum(row.get("status") == "error" for row in rows)),
    "Requests, median": median("requests"),
    "Tokens, median": median("tokens"),
    "Uncached tokens, median": median("uncached_tokens"),
}


def cases() -> Iterator[Case]:
    modes = {
        "model": ("BENCH_BASE_URL", with_model),
        "command": ("BENCH_COMMAND", with_command),
        "alone": ("BENCH_ALONE", alone),
    }
    named = {group: mode for group, mode in modes.items() if os.environ.get(mode[0])}
    bugs = sorted((bug for bug in real_bugs.load() if bug.group == "real" and bug.upstream), key=_size_and_hash)
    for group, (variable, measure) in (named or modes).items():  # with none named, they can be listed and reported
        for at, bug in enumerate(bugs):
            yield Case(bug.id, partial(measure, variable, bug), SETS[at % 2], group)


def _size_and_hash(bug: RealBug) -> tuple[bool, bool, bytes]:
    return len(bug.upstream.files) > 1, bug.upstream.hunks > 1, hashlib.sha256(bug.id.encode()).digest()


def with_model(variable: str, bug: RealBug, project: Project) -> Row:
    with relay(_required(variable), os.environ.get("BENCH_API_KEY")) as (url, exchanges):
        row = _with_loopd(bug, project, {"kind": "openai", "base_url": url, "model": _required("BENCH_MODEL")})
    tokens = {"tokens": total_tokens(exchanges), "uncached_tokens": uncached_tokens(exchanges)}
    return row | {"requests": len(exchanges), **tokens}


def with_command(variable: str, bug: RealBug, project: Project) -> Row:
    project.env |= _passed_variables()
    return _with_loopd(bug, project, {"kind": "command", "command": _required(variable)})


def alone(variable: str, bug: RealBug, project: Project) -> Row:
    command = _required(variable)
    repo, _ = bug.build(project)
    project.git("rm", "--quiet", "loopd.toml")
    project.git("commit", "--quiet", "--amend", "--no-edit")
    first = project.git("rev-parse", "HEAD")
    task = TASK.format(start=bug.release.start.format(port="PORT"))
    done = run(command, project.root, project.env | _passed_variables(), task, _seconds() or project.seconds)
    shutil.rmtree(project.root / "invariants", ignore_errors=True)
    project.git("checkout", first, "--", "invariants")
    last = project.commit("Keep what the command changed")
    if not project.git("diff", "--name-only", first, last):
        return _no_patch(f"the command exited {done.returncode}: {(done.stdout + done.stderr)[-300:]}")
    return _judged(bug, repo, "landed", first, last)


def _with_loopd(bug: RealBug, project: Project, provider: dict[str, object]) -> Row:
    provider |= json.loads(os.environ.get("BENCH_PROVIDER", "{}"))
    if seconds := _seconds():
        provider["timeout"] = seconds
        project.configure(budget={"seconds": seconds}, target={"ready_timeout": seconds})
        project.seconds += seconds
    project.configure(providers={"named": provider}, fixer={"order": ["named"]})
    repo, _ = bug.build(project, disposable=False)
    first = project.git("rev-parse", "HEAD")
    try:
        result = project.loopd("run")
    except NoResult as error:
        return {"status": "error", "error": str(error)}
    kept = {each["status"]: each for each in result["patches"]}
    spent = {
        "outcome": result["outcome"],
        "requests": sum(call["result"] != "trial" for call in result["provider_calls"]),  # a command's starts
    }
    if "proposed" in kept:
        row = _judged(bug, repo, "proposed", first, result["branch"])
        return spent | row | {"miss": "; ".join(filter(None, [row["miss"], f"proposed: {kept['proposed']['reason']}"]))}
    if "landed" in kept:
        return spent | _judged(bug, repo, "landed", first, "HEAD")
    reasons = [each["reason"] for each in (*result["provider_calls"], *result["patches"]) if each["reason"]]
    return spent | _no_patch(f"it ended {result['outcome']}: {reasons[-1] if reasons else result['message']}")


def _judged(bug: RealBug, repo: Repo, status: str, first: str, last: str) -> Row:
    failed = judge.failures(repo, last, bug.hidden_tests)
    miss = f"wrong: {', '.join(dict.fromkeys(failed.visible + failed.held_back))}" if failed else ""
    diff = repo.project.git("diff", first, last, "--", ":!LOOP.md", ":!.gitattributes")
    return {"status": status, "right": not failed, "miss": miss, "diff": diff}


def _no_patch(why: str) -> Row:
    return {"status": "none", "right": False, "miss": f"no patch: {why}"}


def _required(variable: str) -> str:
    if not os.environ.get(variable):
        raise click.UsageError(f'{variable} is not set. See "Running fix" in bench/README.md.')
    return os.environ[variable]


def _seconds() -> int:
    return int(os.environ.get("BENCH_SECONDS", 0))


def _passed_variables() -> dict[str, str]:
    return {name: _required(name) for name in os.environ.get("BENCH_PASS", "").split()}
