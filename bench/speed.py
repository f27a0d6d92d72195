"""What loopd costs over the floor: starting the service and running pytest by hand. Measured in turns.

python -m bench.speed [overhead] [recording] [large-repo] [large-suite] [--rounds 15]
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tests.support.patches import FIX
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, Project, free_port, toml
from tests.support.provider import ScriptedProvider

LOOPD = str(Path(sys.executable).with_name("loopd"))
ONE_OF_MANY = "def test_total_{0}():\n    assert call('total', price={0}, quantity=1) == {0} + 5\n\n\n"


def by_hand(project: Project, expected: int = 0) -> None:
    port = free_port()
    env = {**project.env, "PORT": str(port), "TARGET_URL": f"http://127.0.0.1:{port}"}
    quiet = {"cwd": project.root, "env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "app.py"], **quiet) as service:
        while socket.socket().connect_ex(("127.0.0.1", port)):
            time.sleep(0.005)
        code = subprocess.run([sys.executable, "-m", "pytest", "-q", "invariants"], **quiet).returncode
        service.terminate()
    assert code == expected


def loopd(project: Project, outcome: str, *arguments: str) -> dict:
    """Its JSON, with the peak memory of its largest process."""
    command = [LOOPD, *arguments, "--json"]
    child = subprocess.Popen(
        command, cwd=project.root, env=project.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    report = json.load(child.stdout)
    usage = os.wait4(child.pid, 0)[2]
    assert report["outcome"] == outcome, report
    return {**report, "megabytes": usage.ru_maxrss / (1024 * 1024 if sys.platform == "darwin" else 1024)}


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def in_turns(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """Medians, after one round to warm the caches."""
    samples = [[measure() for measure in measures] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def row(measure: str, figure: str) -> None:
    print(f"| {measure} | {figure} |", flush=True)


def green(project: Project, rounds: int) -> tuple[float, float]:
    floor, ours = in_turns(
        rounds, lambda: seconds(lambda: by_hand(project)), lambda: seconds(lambda: loopd(project, "green", "run"))
    )
    return floor, ours


def overhead(project: Project, rounds: int) -> None:
    (helping,) = in_turns(
        rounds, lambda: seconds(lambda: subprocess.run([LOOPD, "--help"], capture_output=True, check=True))
    )
    row("`loopd --help`", f"{helping:.3f} s")
    model = ScriptedProvider(FIX)
    project.use(model)
    floor, ours = green(project, rounds)
    row("Green `loopd run`", f"{ours:.2f} s, {ours / floor:.2f} times the floor of {floor:.2f} s")

    def fix_by_hand() -> float:
        project.break_total()
        red = seconds(lambda: by_hand(project, expected=1))
        project.replace("shop.py", BAD_TOTAL, GOOD_TOTAL)
        os.utime(project.root / "shop.py", (0, time.time() - 5))  # or Python would trust its bytecode
        return red + seconds(lambda: by_hand(project))

    def fix() -> float:
        project.break_total()
        return seconds(lambda: loopd(project, "fixed", "run"))

    floor, ours = in_turns(rounds, fix_by_hand, fix)
    row("One-patch fix", f"{ours:.2f} s, {ours / floor:.2f} times the floor of {floor:.2f} s")
    # Only a disposable target is bisected, and has its replies compared.
    for compare in ("off", "report"):
        project.configure(target={"disposable": True}, loop={"compare": compare})
        project.commit()
        floor, ours = in_turns(max(rounds // 2, 1), fix_by_hand, fix)
        row(f'The same, disposable, with `compare = "{compare}"`', f"{ours:.2f} s, {ours / floor:.2f} times the floor")
    model.close()


def recording(project: Project, rounds: int) -> None:
    def green_run(record: bool) -> float:
        config = project.home / f"record-{record}.toml"
        config.write_text(toml({**project.config, "loop": {"record": record}}))
        return seconds(lambda: loopd(project, "green", "run", "--config", str(config)))

    def measure(size: int, rounds: int) -> None:
        off, on = in_turns(rounds, lambda: green_run(False), lambda: green_run(True))
        row(f"Recording {size} invariants: green", f"{on:.3f} s against {off:.3f} s without, {on / off - 1:+.1%}")

    measure(2, rounds)
    write_invariants(project, 250)
    measure(250, min(rounds, 9))


def write_invariants(project: Project, size: int) -> None:
    tests = "".join(map(ONE_OF_MANY.format, range(size)))
    project.write("invariants/test_shop.py", f"from client import call\n\n\n{tests}")
    project.commit()


def large_repo(project: Project, rounds: int) -> None:
    for number in range(50_000):
        body = "".join(
            f"def step_{number}_{k}(price, order):\n    return order.total * {k} + price\n\n\n" for k in range(8)
        )
        project.write(f"packages/p{number // 500}/m{number // 25 % 20}/f{number}.py", body)
    project.git("config", "gc.auto", "0")
    project.commit()
    floor, ours = green(project, min(rounds, 5))
    row("50,000 files: green", f"{ours - floor:.2f} s over the floor of {floor:.2f} s")
    project.break_total()
    making = seconds(lambda: loopd(project, "red", "check", "--explain"))
    time.sleep(1)  # git re-reads files that are as new as its index
    loopd(project, "red", "check", "--explain")
    reports = []
    (whole,) = in_turns(3, lambda: seconds(lambda: reports.append(loopd(project, "red", "check", "--explain"))))
    assert reports[-1]["invariants"][0]["suspects"][0]["file"] == "shop.py"
    row(
        "50,000 files: from the command to the first bundle",
        f"{whole:.1f} s ({making:.1f} s when it makes the worktree)",
    )
    row("50,000 files: memory", f"{max(report['megabytes'] for report in reports):.0f} MB")


def large_suite(project: Project, rounds: int) -> None:
    for size in (250, 500, 1000):
        write_invariants(project, size)
        floor, ours = green(project, min(rounds, 3))
        memory = loopd(project, "green", "run")["megabytes"]
        row(f"{size:,} invariants: green", f"{ours:.2f} s, {ours / floor:.2f} times the floor; {memory:.0f} MB")
    project.write("invariants/test_shop.py", "from client import call\n\n\n" + ONE_OF_MANY.format(7))
    model = ScriptedProvider(FIX)
    project.use(model)
    entry = project.read("LOOP.md").partition("\n<!--")[2]
    for megabytes in (0, 12.5, 25, 50):
        copies = int(megabytes * 1e6 / len(entry))
        project.write("LOOP.md", "".join(f"\n<!--{entry.replace('run=', f'run={k}-')}" for k in range(copies)).encode())
        project.break_total()
        reports = []
        took = seconds(lambda reports=reports: reports.append(loopd(project, "fixed", "run")))
        then = seconds(lambda: loopd(project, "green", "run"))
        row(f"{megabytes:g} MB LOOP.md", f"a fix {took:.1f} s and {reports[0]['megabytes']:.0f} MB; green {then:.2f} s")
    model.close()


if __name__ == "__main__":
    parts = {"overhead": overhead, "recording": recording, "large-repo": large_repo, "large-suite": large_suite}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=15)
    flags = parser.parse_args()
    print("| Measure | Figure |\n|---|---|")
    for name in flags.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            shop = Project(Path(folder).resolve()).add_shop()
            shop.append(".gitignore", ".pytest_cache/\n")
            shop.configure(loop={"compare": None})
            shop.commit()
            parts[name](shop, flags.rounds)
