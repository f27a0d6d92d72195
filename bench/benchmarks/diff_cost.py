"""What does `loopd diff` cost: in time over the floor, and in its own memory and CPU on heavy traffic?"""

import http.client
import json
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

from bench.benchmarks.diff import plant
from bench.case import Case, Row, checked
from bench.faults import planted
from bench.faults.services import SERVICES
from bench.support.commands import DATA, ROOT, NoResult, run, serving
from bench.support.project import Project

TIMED = True
MOST_MB, MOST_CPU_SECONDS = 300, 10
# It prints the usage of loopd's own process, without the service's, pytest's or git's.
MEASURED = """\
import resource, runpy, sys
try:
    runpy.run_module("loopd", run_name="__main__")
finally:
    used = resource.getrusage(resource.RUSAGE_SELF)
    print(used.ru_maxrss / 1024, used.ru_utime + used.ru_stime, file=sys.stderr)
"""
EXPORT = """
def test_export(loopd_http):
    assert len(loopd_http.get("/export?rows=30000").content) > 3_000_000
"""
UPLOAD = r"""
import random

def test_upload(loopd_http):
    head = b'--b0undary\r\nContent-Disposition: form-data; name="file"; filename="a.bin"\r\n\r\n'
    body = head + random.Random(1).randbytes(2 * 1024 * 1024) + b"\r\n--b0undary--\r\n"
    headers = {"Content-Type": "multipart/form-data; boundary=b0undary"}
    assert loopd_http.post("/upload", content=body, headers=headers).status_code == 200
"""
RECORDS = """
import pytest

@pytest.mark.parametrize("number", range({}))
def test_record(loopd_http, number):
    made = loopd_http.post("/records", json={{"number": 25_000 + number}}).json()
    assert loopd_http.get("/records/" + made["id"]).json() == made
"""


def cases() -> Iterator[Case]:
    firsts = {fault.service: fault for fault in reversed(planted.load()) if fault.set == "tuning"}
    for service in SERVICES:
        yield Case(service, partial(against_floor, firsts[service]), group="floor")
    yield Case("reply-3mb", partial(within_limits, EXPORT), group="heavy")
    yield Case("upload-2mb", partial(within_limits, UPLOAD), group="heavy")
    yield Case("tenfold", tenfold, group="many")


def against_floor(fault: planted.Fault, project: Project) -> Row:
    plant(fault, project)
    start = SERVICES[fault.service].start
    requests = _requests_sent(project, start)
    began = time.monotonic()
    result = project.loopd("diff", "HEAD~1")
    seconds, floor = time.monotonic() - began, 0.0
    for commit in ("main~1", "main"):
        project.git("checkout", "--quiet", "--force", commit)
        project.git("clean", "--quiet", "--force", "-dX", "--exclude=!.venv", "--exclude=!node_modules")
        began = time.monotonic()
        with serving(start, project.root, project.env) as url:
            for request in requests:
                _send(request, urlsplit(url or "").port)
            floor += time.monotonic() - began
    figures = {"Seconds": seconds, "Floor": floor, "Times the floor": seconds / floor}
    return {"Outcome": result["outcome"], "Requests": len(requests)} | {k: round(v, 2) for k, v in figures.items()}


def _requests_sent(project: Project, start: str) -> list[bytes]:
    """Run loopd through a tap, and give the requests of the start that was sent the most."""
    config, folder = project.read("loopd.toml"), project.home / "sent"
    folder.mkdir()
    tap = f"{project.python} {ROOT}/bench/probes/tap.py {folder} {{port}} {start.format(port='INNER')}"
    project.configure(target={"start": tap, "sandbox": "off"})
    project.loopd("diff", "HEAD~1")
    project.write("loopd.toml", config)
    return [bytes.fromhex(line) for line in max((file.read_text().split() for file in folder.iterdir()), key=len)]


def _send(request: bytes, port: int | None) -> None:
    with suppress(OSError, http.client.HTTPException), socket.create_connection(("127.0.0.1", port), 1) as line:
        line.sendall(request)
        reply = http.client.HTTPResponse(line, method=request.partition(b" ")[0].decode())
        reply.begin()
        reply.read()


def within_limits(suite: str, project: Project) -> Row:
    outcome, megabytes, seconds = _own_cost(project, suite)
    limits = [("The change is shown", outcome == "changed"), (f"Under {MOST_MB} MB", megabytes < MOST_MB)]
    limits.append((f"Under {MOST_CPU_SECONDS} s", seconds < MOST_CPU_SECONDS))
    return {"MB": round(megabytes), "CPU seconds": round(seconds, 1), **checked(limits)}


def tenfold(project: Project) -> Row:
    (_, *few), (outcome, *many) = (_own_cost(project, RECORDS.format(tests)) for tests in (100, 1000))
    figures = {"MB, 200 and 2,000 calls": 0, "CPU seconds": 1}
    limits = [("The change is shown", outcome == "changed")]
    limits.append(("At most ten times", all(large <= 10 * small for small, large in zip(few, many, strict=True))))
    return {name: f"{few[at]:.1f}, {many[at]:.1f}" for name, at in figures.items()} | checked(limits)


def _own_cost(project: Project, suite: str) -> tuple[str, float, float]:
    project.copy_in(DATA / "heavy")
    project.write("invariants/test_heavy.py", suite)
    project.configure(target={"start": "python app.py", "disposable": True})
    project.commit("Open the service")
    project.replace("app.py", "else 90", "else 91")
    done = run([project.python, "-P", "-c", MEASURED, "diff", "HEAD", "--json"], project.root, project.env)
    if done.returncode > 1:
        raise NoResult(done.stdout[-500:])
    megabytes, seconds = map(float, done.stderr.split()[-2:])
    return json.loads(done.stdout)["outcome"], megabytes, seconds
