"""A real daemon under many triggers: does it leak, what does it cost when idle, and how fast is a verdict?

    python -m bench.soak [--triggers 500]

The service, commits and saves are real. The model is a script on a local port. Exits 1 on a leak.
"""

import argparse
import http.client
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

from tests.daemon.rig import MEND, NO_PATCH, Daemon, Webhook
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, Project, free_port, until
from tests.support.provider import Raw, ScriptedProvider

SETTLE_SECONDS = 0.05
MISHAPS_APART = 20  # triggers
TURNS = 9
IDLE_SECONDS = 30
MAX_GROWTH_MB = 3  # from the second quarter of the samples to the last
MB = 1_000_000


@dataclass(frozen=True)
class Sample:
    triggers: int
    megabytes: float  # resident, summed over the daemon and its children, so shared pages count twice
    handles: int
    threads: int
    processes: int
    ports: int
    worktrees: int
    temporary_files: int


class Soak:
    def __init__(self, home: Path, stack: ExitStack, flags: list[str]) -> None:
        self.reply: object = MEND
        self.model = stack.enter_context(closing(ScriptedProvider(lambda _: self.reply)))
        self.webhook = stack.enter_context(closing(Webhook()))
        self.shop = shop = Project(home).add_shop()
        shop.configure(watch={"saves": True, "settle": SETTLE_SECONDS, "webhook": self.webhook.url})
        shop.write("notes.py", "")
        shop.commit()
        shop.use(self.model)
        self.triggers = 0
        self.daemon = stack.enter_context(closing(Daemon(shop, *flags)))
        self.daemon.ran(trigger="start", outcome="green")

    def commit(self, outcome: str = "green") -> float:
        """Gives the seconds from the commit to its verdict."""
        before = len(self.daemon.runs())
        self.triggers += 1
        self.shop.git("commit", "-qa", "--allow-empty", "-m", f"Trigger {self.triggers}")
        began = time.time()
        return float(self.daemon.ran(after=before, trigger="commit", outcome=outcome)["ended"] - began)

    def save(self) -> float:
        """Gives the seconds from when the save has settled to its verdict."""
        before = len(self.daemon.runs())
        self.triggers += 1
        self.shop.write("notes.py", f"# {self.triggers}\n")
        began = time.time() + SETTLE_SECONDS
        return float(self.daemon.ran(after=before, trigger="save", outcome="green")["ended"] - began)

    def told(self, outcome: str, event: str, file: str, old: str, new: str) -> None:
        """Commits an edit, and waits for the notice that it must bring."""
        before = len(self.webhook.bodies)
        self.shop.replace(file, old, new)
        self.shop.write("notes.py", f"# {self.triggers}, so that this code has not been paid for before\n")
        self.commit(outcome)
        self.daemon.until(lambda: event in self.webhook.events[before:])

    def fault(self) -> None:
        self.reply = MEND
        self.told("fixed", "fixed", "shop.py", GOOD_TOTAL, BAD_TOTAL)

    def unfixable_fault(self) -> None:
        self.reply = NO_PATCH
        self.told("red", "gave_up", "shop.py", GOOD_TOTAL, BAD_TOTAL)
        self.commit("red")
        self.told("green", "recovered", "shop.py", BAD_TOTAL, GOOD_TOTAL)

    def dead_provider(self) -> None:
        self.reply = Raw(402, {"error": {"message": "out of credit"}})
        self.told("red", "broke", "shop.py", GOOD_TOTAL, BAD_TOTAL)
        self.told("green", "recovered", "shop.py", BAD_TOTAL, GOOD_TOTAL)

    def dead_target(self) -> None:
        self.reply = NO_PATCH  # a start that a commit broke goes to the fixers
        self.told("error", "gave_up", "app.py", "import shop", "import no_such_module")
        self.told("green", "recovered", "app.py", "import no_such_module", "import shop")

    def broken_config(self) -> None:
        for old, new in (("[watch]", "[watch"), ("[watch", "[watch]")):
            self.shop.replace("loopd.toml", old, new)
            self.commit()

    def sample(self) -> Sample:
        """Once nothing is running. A leaked process or port is counted whoever its parent now is."""
        self.wait_for_quiet()
        processes = self.shop.processes()
        links = [link for each in processes for link in each.net_connections("tcp")]
        return Sample(
            self.triggers,
            round(sum(each.memory_info().rss for each in processes) / MB, 1),
            sum(each.num_fds() for each in processes),
            sum(each.num_threads() for each in processes),
            len(processes) + sum(each.status() == psutil.STATUS_ZOMBIE for each in self.family()),
            sum(link.status == psutil.CONN_LISTEN for link in links),
            len(self.shop.git("worktree", "list").splitlines()),
            len(list((self.shop.home / "tmp").iterdir())),
        )

    def family(self) -> list[psutil.Process]:
        daemon = psutil.Process(self.daemon.child.pid)
        return [daemon, *daemon.children(recursive=True)]

    def cpu_seconds(self) -> float:
        return float(sum(sum(each.cpu_times()[:4]) for each in self.family()))

    def wait_for_quiet(self) -> None:
        def is_quiet() -> bool:
            with suppress(psutil.Error):
                before = self.family(), self.cpu_seconds()
                time.sleep(0.3)
                return self.family() == before[0] and self.cpu_seconds() - before[1] < 0.015
            return False

        until(is_quiet)

    def by_hand(self) -> float:
        """The floor: start the service, wait for it, and run pytest."""
        port, began = free_port(), time.time()
        env = {**self.shop.env, "PORT": str(port), "TARGET_URL": f"http://127.0.0.1:{port}"}
        quiet = {"cwd": self.shop.root, "env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([sys.executable, "app.py"], **quiet) as service:
            try:
                while not answers(port):
                    assert service.poll() is None
                    time.sleep(0.005)
                subprocess.run(
                    [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", "invariants"], **quiet, check=True
                )
                return time.time() - began
            finally:
                service.kill()


def answers(port: int) -> bool:
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def endure(soak: Soak, triggers: int) -> list[Sample]:
    """Every kind of mishap comes once before the first sample, so that what it loads for good is in the baseline."""
    mishaps = (soak.fault, soak.dead_target, soak.unfixable_fault, soak.broken_config, soak.dead_provider)
    for mishap in mishaps:
        mishap()
    columns = list(Sample.__annotations__)
    print("  ".join(columns))
    samples: list[Sample] = []
    while True:
        samples.append(soak.sample())
        print("  ".join(f"{getattr(samples[-1], name):>{len(name)}}" for name in columns), flush=True)
        if soak.triggers >= triggers:
            return samples
        goal = min(soak.triggers + MISHAPS_APART, triggers)
        if goal < triggers:
            mishaps[len(samples) % len(mishaps)]()
        while soak.triggers < goal:
            soak.save() if soak.triggers % 2 else soak.commit()


def leaks(samples: list[Sample]) -> list[str]:
    quarter = max(len(samples) // 4, 1)
    early, late = samples[quarter : 2 * quarter] or samples, samples[-quarter:]
    growth = median(each.megabytes for each in late) - median(each.megabytes for each in early)
    print(f"Memory grew by {growth:.1f} MB from the second quarter to the last.")
    found = ["memory"] if growth > MAX_GROWTH_MB else []
    for name in ("handles", "threads", "processes", "ports", "worktrees", "temporary_files"):
        if min(getattr(each, name) for each in late) > max(getattr(each, name) for each in samples[:quarter]):
            found.append(name)
    return found


def time_verdicts(soak: Soak) -> None:
    measures = {"by hand": soak.by_hand, "commit to verdict": soak.commit, "settled save to verdict": soak.save}
    seconds: dict[str, list[float]] = {name: [] for name in measures}
    for _ in range(TURNS):
        for name, measure in measures.items():
            soak.wait_for_quiet()
            seconds[name].append(measure())
    for name, values in seconds.items():
        ratio = median(values) / median(seconds["by hand"])
        print(f"{name}: {median(values):.3f} s, {ratio:.2f} times the floor (median of {TURNS})")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--triggers", type=int, default=500)
    parser.add_argument("--ui", action="store_true", help="serve the dashboard too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:
        began = time.monotonic()
        soak = Soak(Path(home).resolve(), stack, ["--ui-port", "0"] if options.ui else [])
        samples = endure(soak, options.triggers)
        outcomes = Counter(run["outcome"] for run in soak.daemon.runs())
        print(f"{soak.triggers} triggers in {time.monotonic() - began:.0f} s. Runs: {dict(outcomes)}.")
        print(f"Notices: {dict(Counter(soak.webhook.events))}.")
        found = leaks(samples)

        before = soak.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        share = (soak.cpu_seconds() - before) / IDLE_SECONDS
        each = " + ".join(f"{process.memory_info().rss / MB:.0f}" for process in soak.family())
        print(f"Idle: {share:.2%} of a core, and {soak.sample().megabytes:.0f} MB with its children ({each}).")
        time_verdicts(soak)

        if soak.daemon.stop() != 0 or soak.shop.processes():
            found.append("a failure or processes after SIGTERM")
    print(f"Leaked: {', '.join(found)}." if found else "No leak.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
