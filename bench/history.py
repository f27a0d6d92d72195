"""Time `loopd status`, `loopd log` and the dashboard's first page over a long history: python -m bench.history

The runs are made up, and stored as loopd stores real ones. The last check, the commands and the page are real.
"""

import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import httpx

from loopd.config.load import load
from loopd.repo.git import Repo
from loopd.results import Exchange, Verdict
from loopd.state import events as e
from loopd.state.record import Record
from loopd.state.store import Store

TARGET_SECONDS = 0.5
LOOPD = (sys.executable, "-m", "loopd")
CONFIG = '[target]\nstart = "{python} -m http.server {{port}} --bind 127.0.0.1"\n[loop]\nkeep_runs = {runs}\n'
INVARIANT = 'def test_it_answers(loopd_http):\n    assert loopd_http.get("/").status_code == 200\n'
DIFF = "--- a/shop.py\n+++ b/shop.py\n@@ -1,7 +1,7 @@\n" + " a line around the fault\n" * 6 + "-wrong\n+right\n"


def made_up_run(number: int, at: float, names: list[str], dice: random.Random) -> Iterator[e.Event]:
    """Make up a run. Of a hundred, about five mend a fault, three meet a flake and two an outage."""
    verdicts: list[Verdict] = ["passed", "failed", "flaky", "infra"]
    verdict, odd = dice.choices(verdicts, [90, 5, 3, 2])[0], dice.choice(names)
    exchanges = (Exchange("POST", "http://127.0.0.1:8000/orders", 200, "{}" * 50, "{}" * 300),) * 5
    trouble = e.Finding(id=odd, verdict=verdict, message="assert 9 == 19\n" * 5, exchanges=exchanges)
    green = tuple(e.Finding(id=name, verdict="passed", seconds=0.02, file="invariants/test.py") for name in names)
    first = tuple(trouble if found.id == odd and verdict != "passed" else found for found in green)

    run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(at))}-{number % 65536:04x}"
    yield e.RunStarted(at=at, run_id=run_id, command="run", trigger="schedule", target="python app.py")
    yield e.Verified(at=at + 2, stage="first", seconds=2, findings=first)
    if verdict != "failed":
        yield e.RunEnded(at=at + 2, outcome="inconclusive" if verdict == "infra" else "green", findings=first)
        return
    told = {"message": "Mend the total", "reasoning": "The sign was wrong.", "diff": DIFF, "commit": "0" * 40}
    yield e.Verified(at=at + 4, stage="traced", seconds=2, findings=first)
    yield e.BundleBuilt(at=at + 5, iteration=1, failures=(trouble,), path="bundle-1.md", seconds=1)
    yield e.ProviderTried(at=at + 15, provider="model", result="patch", input_tokens=6000, output_tokens=300)
    yield e.PatchTried(
        at=at + 15, number=1, iteration=1, provider="model", invariants=(odd,), files=("shop.py",), **told
    )
    yield e.Verified(at=at + 17, stage="patch", seconds=2, findings=green)
    yield e.PatchSettled(at=at + 18, number=1, status="landed", commit="0" * 40, diff=DIFF)
    yield e.RunEnded(at=at + 18, outcome="fixed", findings=green)


def fill(root: Path, runs: int, invariants: int, files: int) -> Store:
    for number in range(files):
        path = root / f"src/area_{number // 2500}/part_{number // 50}/module_{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number % 100}\n")
    (root / "invariants").mkdir()
    (root / "invariants/test_up.py").write_text(INVARIANT)
    (root / "loopd.toml").write_text(CONFIG.format(python=sys.executable, runs=runs))
    time.sleep(1)  # git reads a file again on every look if it was written in the same second as the index
    identity = ("-c", "user.name=loopd", "-c", "user.email=loopd@localhost", "-c", "commit.gpgsign=false")
    for words in (("init", "-q"), ("add", "-A"), (*identity, "commit", "-q", "--allow-empty", "-m", "Start")):
        subprocess.run(["git", *words], cwd=root, check=True)
    repo = Repo.around(root)
    store, dice, now = Store.of(repo.home, load(root, root)), random.Random(0), time.time()
    names = [f"invariants/test_area_{n // 10}.py::test_rule_number_{n}_holds" for n in range(invariants)]
    for number in range(runs - 1):
        record = Record(list(made_up_run(number, now - 600 * (runs - number), names, dice)))
        for event in record.events:
            store.append(record.start.run_id, event)
        store.list_run(record)
    subprocess.run([*LOOPD, "check"], cwd=root, check=True, capture_output=True)
    return store


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def time_status(root: Path, state: str) -> float:
    def status() -> None:
        told = subprocess.run([*LOOPD, "status"], cwd=root, check=True, capture_output=True, text=True).stdout
        assert told.startswith(state), told

    return timed(status)


def time_status_after_an_edit(root: Path) -> float:
    (root / "new.py").touch()
    try:
        return time_status(root, "unknown")
    finally:
        (root / "new.py").unlink()


def time_log(root: Path, runs: int) -> float:
    def log() -> None:
        listed = subprocess.run([*LOOPD, "log"], cwd=root, check=True, capture_output=True, text=True).stdout
        assert f"runs: {runs:,}" in listed

    return timed(log)


def time_page(root: Path, store: Store, runs: int) -> tuple[float, float, float]:
    """Time the page from a new server, after the index has changed, and with nothing changed."""
    with subprocess.Popen([*LOOPD, "ui", "--port", "0"], cwd=root, stdout=subprocess.PIPE, text=True) as ui:
        try:
            assert ui.stdout
            with httpx.Client(base_url=ui.stdout.readline().split()[-1], trust_env=False, timeout=60) as client:

                def page() -> None:
                    assert f"{runs:,} runs" in client.get("/").text

                client.get("/healthz")
                cold = timed(page)
                store.index.touch()
                return cold, timed(page), timed(page)
        finally:
            ui.terminate()


@click.command(help=__doc__)
@click.option("--runs", type=click.IntRange(min=2), default=10_000, show_default=True)
@click.option("--invariants", type=click.IntRange(min=1), default=25, show_default=True)
@click.option("--files", type=click.IntRange(min=0), default=50_000, show_default=True)
@click.option("--repeat", type=click.IntRange(min=1), default=5, show_default=True)
def main(runs: int, invariants: int, files: int, repeat: int) -> None:
    os.environ.pop("LOOP_STATE_DIR", None)  # made-up runs must not end up among real ones
    root = Path(tempfile.mkdtemp(prefix="loopd-history-")).resolve()
    try:
        store = fill(root, runs, invariants, files)
        samples = [
            (
                time_status(root, "holding"),
                time_status_after_an_edit(root),
                time_log(root, runs),
                *time_page(root, store, runs),
            )
            for _ in range(repeat)
        ]
    finally:
        shutil.rmtree(root)
    names = (
        "`loopd status`",
        "`loopd status`, after an edit",
        "`loopd log`",
        "First page, from a new server",
        "First page, after a run",
        "First page, unchanged",
    )
    print(f"{runs:,} runs of {invariants} invariants, {files:,} files, {repeat} samples each\n")
    print(f"| What | Median | Slowest | Median under {TARGET_SECONDS} s |\n|---|---|---|---|")
    for name, seconds in zip(names, zip(*samples, strict=True), strict=True):
        median = statistics.median(seconds)
        print(f"| {name} | {median:.3f} s | {max(seconds):.3f} s | {'yes' if median < TARGET_SECONDS else 'no'} |")


if __name__ == "__main__":
    main()
