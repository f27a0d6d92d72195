"""This pytest plugin reports to loopd. Under xdist each worker reports for itself.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import fnmatch
import gc
import glob
import os
import sys
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from _pytest.mark import deselect_by_keyword
from _pytest.pathlib import fnmatch_ex

from . import failure
from .alarm import TimedOut, time_limit
from .marker import ON_MISS, PASS_RATE, options_of
from .recorder import ExchangeRecorder
from .wire import JOB_VARIABLE, MAX_MESSAGE_CHARACTERS, Wire, read_job, shorten

ID = pytest.StashKey[str]()
CLEAN_UP_SECONDS = 10
LOG_PAUSE_SECONDS = 0.05
# The user's addopts may deselect, stop early, wait for a person, hide values or write reports into the tree.
FORCED_OPTIONS: dict[str, object] = {
    **dict.fromkeys(("stepwise", "stepwise_skip", "stepwise_reset", "lf", "failedfirst", "newfirst"), False),
    **dict.fromkeys(("usepdb", "trace", "looponfail", "continue_on_collection_errors", "json_report"), False),
    **dict.fromkeys(("collectonly", "setuponly", "setupplan", "testmon"), False),
    **dict.fromkeys(("xmlpath", "htmlpath", "report_log", "allure_report_dir", "basetemp", "pastebin"), None),
    **dict.fromkeys(("keyword", "markexpr"), ""),
    "deselect": None,
    "maxfail": 0,
    "reruns": 0,
    "force_reruns": 0,  # this overrides the `flaky` marker too
    "cov_source": [],
    "log_file": os.devnull,
    "tbstyle": "native",
    "color": "no",
}
# No suite means these folders, which are pytest's own default for norecursedirs.
NOT_SEARCHED = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}", "__pycache__")
SERIAL_OPTIONS = {"numprocesses": 0, "dist": "no", "distload": False, "tx": []}


def _force(options: object, values: dict[str, Any]) -> None:
    for name, value in values.items():
        if hasattr(options, name):
            setattr(options, name, value)


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    _force(early_config.known_args_namespace, FORCED_OPTIONS)
    failure.show_whole_values()
    # Without this, an assert in a helper module fails with no values.
    for folder in read_job(os.environ[JOB_VARIABLE])["suite_folders"]:
        names = (entry.removesuffix(".py") for entry in os.listdir(folder) if entry.endswith(".py"))
        pytest.register_assert_rewrite(*(name for name in names if name not in sys.modules))
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, None]:
    folder = os.environ[JOB_VARIABLE]
    job = read_job(folder)
    _force(config.option, {**FORCED_OPTIONS, **(SERIAL_OPTIONS if job["serial"] else {})})
    config.pluginmanager.register(Reporter(job, Wire(folder)))
    yield


class Reporter:
    def __init__(self, job: dict[str, Any], wire: Wire) -> None:
        self.job, self.wire = job, wire
        self.recorder = ExchangeRecorder()
        self.recorder.install()
        self.result: dict[str, Any] = {}
        self.collected: list[pytest.Item] = []
        self.ignored: set[Path] = set()  # by pytest's settings, and collected all the same
        self.deadline = self.seconds = 0.0
        self.own_limit: tuple[float, float] | None = None  # the deadline and the seconds that pytest-timeout asks for

    def _id(self, path: Path, node_id: str) -> str:
        _, separator, rest = node_id.partition("::")
        return os.path.relpath(path, self.job["folder"]) + separator + rest

    def pytest_configure(self, config: pytest.Config) -> None:
        config.args[:] = self.job["paths"]  # without those in addopts
        for path in self.job["named"]:
            config.addinivalue_line("python_files", glob.escape(path))
            if pytest.version_tuple[0] == 7:  # where no hook overrides norecursedirs
                folders = Path(os.path.relpath(path, self.job["folder"])).parts
                patterns = config.getini("norecursedirs")
                patterns[:] = [pattern for pattern in patterns if not fnmatch.filter(folders, pattern)]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> Generator[None, Any, None]:
        """Collect what was named, and each test file in the suite's folders, whatever pytest's settings ignore."""
        outcome, path = (yield), collection_path
        if any(f"{named}/".startswith(f"{path}/") for named in self.job["named"]):
            outcome.force_result(False)
        elif outcome.get_result() or self.ignored.intersection(path.parents):
            is_inside = any(f"{path}/".startswith(f"{folder}/") for folder in self.job["suite_folders"])
            is_wanted = is_inside and _may_hold_tests(path, config)
            outcome.force_result(not is_wanted)
            if is_wanted:
                self.ignored.add(path)

    def pytest_collection_finish(self) -> None:
        gc.freeze()  # all that was collected lives to the end, so searching it for garbage only costs time

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        item.stash[ID] = self._id(item.path, item.nodeid)  # before xdist adds its group
        self.collected.append(item)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        name = self._id(collector.path, collector.nodeid)
        if report.failed and collector.path in self.ignored:  # as when it needs a library that is optional
            reason = "pytest's settings ignore this file, and it cannot be loaded."
            report.outcome, report.longrepr = "skipped", (str(collector.path), 1, reason)
        if report.skipped:
            file = failure.in_repo(str(collector.path), self.job["root"])
            self.wire.send("unloaded", id=name, file=file, reason=_skip_reason(report))
        elif report.failed:
            text = failure.steady(report.longreprtext, self.job["root"])
            self.wire.send("broken", id=name, text=shorten(text, MAX_MESSAGE_CHARACTERS))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, Any, None]:
        yield
        # Other hooks may order the items, but only loopd selects.
        kept = {item.stash.get(ID, None) or self._id(item.path, item.nodeid) for item in items}
        for index, item in enumerate(self.collected):
            if item.stash[ID] not in kept:
                items.insert(index, item)
        config.option.keyword = self.job["keyword"]
        deselect_by_keyword(items, config)
        self.wire.send("collected", items=[self._describe(item) for item in items])
        order = {name: index for index, name in enumerate(self.wire.wait_for_answer()["wanted"])}
        items[:] = sorted((item for item in items if item.stash[ID] in order), key=lambda item: order[item.stash[ID]])

    def _describe(self, item: pytest.Item) -> dict[str, Any]:
        options = options_of(item)
        if ID not in item.stash:
            self.pytest_itemcollected(item)
        path, line, _ = item.reportinfo()
        classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        return {
            "id": item.stash[ID],
            "file": failure.in_repo(str(item.path), self.job["root"]),
            "line": (line or 0) + 1 if Path(path) == item.path else 1,
            "function": ".".join([*classes, getattr(item, "originalname", item.name)]),
            "tier": options.tier,
            "guards": options.guards,
            "blocking": options.blocking,
        }

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        options = options_of(item)
        self.seconds = options.timeout or self.job["timeout"]
        self.wire.send("start", id=item.stash[ID], seconds=self.seconds)
        if self.job["switch"]:
            self.wire.wait_for_answer()
        self.recorder.calls.clear()
        self.recorder.count = 0
        self.result = {"started": time.time()}
        self.deadline = time.monotonic() + self.seconds
        item.stash[ON_MISS] = self._keep_exchanges
        outcome = yield
        if str(item.session.shouldfail).startswith("session-timeout"):
            self.wire.send("expired", reason=item.session.shouldfail)
        if outcome.excinfo or "verdict" not in self.result:
            return  # pytest is on its way out, and loopd will see that this one never ended
        if "exchanges" not in self.result:
            self._keep_exchanges(has_failed=False)
        statuses = [exchange["status"] or 500 for exchange in self.result["exchanges"]]
        if self.result["verdict"] == "failed" and max(statuses, default=0) >= 500:
            time.sleep(LOG_PAUSE_SECONDS)  # servers print the traceback after they answer
        self.wire.send("result", **self.result, ended=time.time(), pass_rate=item.stash.get(PASS_RATE, None))
        if self.job["switch"] or self.result["verdict"] == "failed":
            self.wire.wait_for_answer()

    def _keep_exchanges(self, has_failed: bool = True) -> None:
        exchanges = [call.as_exchange(has_failed) for call in list(self.recorder.calls)]
        self.result.update(exchanges=exchanges, exchange_count=self.recorder.count, exchanges_until=time.time())

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, settings: Any) -> bool:
        """Keep pytest-timeout's limit here: its signal is the one that loopd uses, and its thread would end pytest."""
        self.own_limit = (time.monotonic() + settings.timeout, settings.timeout)
        if self.own_limit[0] < self.deadline:
            self.wire.send("shorten", seconds=settings.timeout)
        return True

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_cancel_timer(self) -> bool:
        if self.own_limit and self.own_limit[0] < time.monotonic():  # as in teardown, which is left to finish
            self._expired(self.own_limit[1])
        self.own_limit = None
        return True

    def _expired(self, seconds: float) -> BaseException:
        if self.result.get("verdict") not in ("failed", "timeout"):
            self.result.update(verdict="timeout", message=f"No verdict within {seconds:g} s.")
        return TimedOut()

    def _limited(self, own_limit: tuple[float, float] | None) -> Generator[None, Any, None]:
        deadline, seconds = min(filter(None, [(self.deadline, self.seconds), own_limit]))
        with time_limit(deadline - time.monotonic(), lambda: self._expired(seconds)):
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, None]:
        yield from self._limited(self.own_limit)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        yield from self._limited(self.own_limit)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(self) -> Generator[None, Any, None]:
        seconds = max(self.deadline - time.monotonic(), CLEAN_UP_SECONDS)
        self.deadline = time.monotonic() + seconds
        self.wire.send("extend", seconds=seconds)
        yield from self._limited(None)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        verdict = self.result.get("verdict")
        if "detail" in self.result:
            return  # the first failure is the one that counts
        if report.failed or verdict == "timeout":
            told = {"message": report.longreprtext, "detail": ""}
            if call.excinfo:
                told = failure.describe(call.excinfo.value, self.job["root"])
            if call.when != "call":
                told["message"] = f"In {call.when}: {told['message']}"
            elif PASS_RATE in item.stash:
                passes, runs = item.stash[PASS_RATE]
                told["message"] = f"Passed {passes} of {runs} runs, which is too few.\n{told['message']}"
            self.result = {**told, **self.result} if verdict == "timeout" else {**self.result, **told}
            self.result["verdict"] = "timeout" if verdict == "timeout" else "failed"
            if call.when != "call" or PASS_RATE not in item.stash:  # else those of the last miss are kept
                self._keep_exchanges()  # before clean-up adds its own
        elif hasattr(report, "wasxfail"):
            self.result.update(verdict="skipped", message=f"Marked xfail. {report.wasxfail}".strip())
        elif report.skipped:
            self.result.update(verdict="skipped", message=_skip_reason(report))
        elif call.when == "call":
            self.result.update(verdict="passed", message="")


def _may_hold_tests(path: Path, config: pytest.Config) -> bool:
    if not path.is_dir():
        return any(fnmatch_ex(pattern, path) for pattern in config.getini("python_files"))
    is_environment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
    return not is_environment and not any(fnmatch.fnmatch(path.name, pattern) for pattern in NOT_SEARCHED)


def _skip_reason(report: Any) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
    return shorten(str(reason).removeprefix("Skipped: "), MAX_MESSAGE_CHARACTERS)
