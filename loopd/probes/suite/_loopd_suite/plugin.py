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
from collections.abc import Container, Generator
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from _pytest.config import ConftestImportFailure
from _pytest.mark import deselect_by_keyword
from _pytest.pathlib import fnmatch_ex

from . import failure
from .alarm import TimedOut, time_limit
from .clock import WallClock, monotonic
from .integrity import Integrity
from .marker import ON_MISS, PASS_RATE, options_of
from .recorder import ExchangeRecorder
from .wire import JOB_VARIABLE, MAX_MESSAGE_CHARACTERS, Wire, is_installed, read_job, shorten

ID = pytest.StashKey[str]()
CODE = pytest.StashKey["tuple[object, object]"]()  # the test's function, and its code when it was collected
REPORTER = pytest.StashKey["Reporter"]()
CLEAN_UP_SECONDS = 10
MAX_LOG_CHARACTERS = 20_000
CHECK_SECONDS = 0.5  # between two looks at the runner's parts, each of which takes a millisecond
LOG_PAUSE_SECONDS = 0.05
# The user's addopts may deselect, stop early, wait for a person, hide values or write reports into the tree.
FORCED_OPTIONS: dict[str, object] = {
    **dict.fromkeys(("stepwise", "stepwise_skip", "stepwise_reset", "lf", "failedfirst", "newfirst"), False),
    **dict.fromkeys(("usepdb", "trace", "looponfail", "continue_on_collection_errors", "json_report"), False),
    **dict.fromkeys(("collectonly", "setuponly", "setupplan", "testmon"), False),
    **dict.fromkeys(("xmlpath", "htmlpath", "report_log", "allure_report_dir", "basetemp", "pastebin"), None),
    "maxfail": 0,
    "reruns": 0,
    "force_reruns": 0,  # this overrides the `flaky` marker too
    "cov_source": [],
    "log_file": os.devnull,
    "tbstyle": "native",
    "color": "no",
}
# A project's own tests keep what its settings leave out, since those may be the ones that call real services.
LIVE_OPTIONS = {"keyword": "", "markexpr": "", "deselect": None}
IN_PROCESS_OPTIONS = {"continue_on_collection_errors": True}
# No suite means these folders, which are pytest's own default for norecursedirs.
NOT_SEARCHED = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}", "__pycache__")
SERIAL_OPTIONS = {"numprocesses": 0, "dist": "no", "distload": False, "tx": []}


def _force(options: object, values: dict[str, Any]) -> None:
    for name, value in values.items():
        if hasattr(options, name):
            setattr(options, name, value)


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    job = read_job(os.environ[JOB_VARIABLE])
    _force(early_config.known_args_namespace, FORCED_OPTIONS)
    failure.show_whole_values()
    # Without this, an assert in a helper module fails with no values.
    for folder in job["suite_folders"] if job["live"] else ():
        names = (entry.removesuffix(".py") for entry in os.listdir(folder) if entry.endswith(".py"))
        pytest.register_assert_rewrite(*(name for name in names if name not in sys.modules))
    reporter = early_config.stash[REPORTER] = Reporter(job, Wire(os.environ[JOB_VARIABLE]))
    reporter.take_failed_start((yield).excinfo)


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, None]:
    reporter = config.stash[REPORTER]
    _force(config.option, {**FORCED_OPTIONS, **(LIVE_OPTIONS if reporter.job["live"] else IN_PROCESS_OPTIONS)})
    _force(config.option, SERIAL_OPTIONS if reporter.job["serial"] else {})
    _force(config.option, {"maxfail": 1} if reporter.job["until_failure"] else {})
    config.pluginmanager.register(reporter)
    reporter.take_failed_start((yield).excinfo)


class Reporter:
    def __init__(self, job: dict[str, Any], wire: Wire) -> None:
        self.job, self.wire = job, wire
        self.clock = WallClock()
        self.recorder = ExchangeRecorder()
        self.recorder.install()
        self.result: dict[str, Any] = {}
        self.collected: list[pytest.Item] = []
        self.ignored: set[Path] = set()  # by pytest's settings, and collected all the same
        self.deadline = self.seconds = 0.0
        self.own_limit: tuple[float, float] | None = None  # the deadline and the seconds that pytest-timeout asks for
        self.has_begun = False  # to collect
        self.judges: set[str] = set()  # the paths of the tests, and of the modules that pytest loaded as plugins
        self.integrity = None if job["live"] else Integrity(self._is_trusted)
        self.checked = 0.0

    def _id(self, path: Path, node_id: str) -> str:
        _, separator, rest = node_id.partition("::")
        if not self.job["live"]:  # a parameter may be a file's path, which differs between the copies of the tree
            rest = rest.replace(self.job["root"] + "/", "")
        return os.path.relpath(path, self.job["folder"]) + separator + rest

    def take_failed_start(self, excinfo: Any) -> None:
        """A conftest.py or a plugin may import the application before anything is collected."""
        if excinfo and not self.has_begun and not self.job["live"]:
            self._send_unloadable(".", excinfo[1])

    def pytest_internalerror(self, excinfo: Any) -> None:
        self.take_failed_start((excinfo.type, excinfo.value))

    def pytest_collectstart(self) -> None:
        self.has_begun = True

    def _send_unloadable(self, name: str, error: BaseException, path: Path | None = None) -> None:
        while isinstance(error, (ConftestImportFailure, pytest.Collector.CollectError)) and (
            cause := error.__cause__ or error.__context__
        ):
            error = cause
        root = self.job["root"]
        told = failure.describe(error, root)
        is_missing = failure.is_missing_package(error.__cause__ or error, root)
        if path or told["frames"]:  # otherwise the fault is in pytest's own settings
            file = failure.in_repo(str(path), root) if path and path.is_file() else None
            self.wire.send("unloadable", id=name, file=file, is_missing=is_missing, **told)

    def pytest_exception_interact(self, node: Any, call: pytest.CallInfo[Any]) -> None:
        if call.when == "collect" and call.excinfo and not self.job["live"]:
            self._send_unloadable(self._id(node.path, ""), call.excinfo.value, node.path)

    def pytest_plugin_registered(self, plugin: object) -> None:
        """Trust a module only if pytest imported it as a plugin, in which case it has rewritten its asserts."""
        if isinstance(plugin, ModuleType) and type(plugin.__loader__).__name__ == "AssertionRewritingHook":
            self.judges.add(str(plugin.__file__))

    def _is_trusted(self, path: str) -> bool:
        return path in self.judges or is_installed(path) or path.startswith(os.path.dirname(__file__))

    def _replaced(self, item: pytest.Item, is_last: bool) -> list[str]:
        function, code = item.stash[CODE]
        if getattr(function, "__code__", None) is not code:
            return ["a test's own code"]
        if not self.integrity or not (is_last or self.job["serial"] or monotonic() - self.checked > CHECK_SECONDS):
            return []
        hooks = list(vars(item.config.pluginmanager.hook).values())
        found = self.integrity.replaced((hook.name, it.function) for hook in hooks for it in hook.get_hookimpls())
        self.checked = monotonic()
        return found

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
        """Collect what was named, and each test file in the suite's folders, whatever pytest's settings ignore.

        A suite that is not live only reports those.
        """
        outcome, path = (yield), collection_path
        if any(f"{named}/".startswith(f"{path}/") for named in self.job["named"]):
            outcome.force_result(False)
        elif str(path) in self.job["left_out"]:
            outcome.force_result(True)
        elif outcome.get_result() or self.ignored.intersection(path.parents):
            is_inside = any(f"{path}/".startswith(f"{folder}/") for folder in self.job["suite_folders"])
            is_wanted = is_inside and _may_hold_tests(path, config)
            if self.job["live"]:
                outcome.force_result(not is_wanted)
                self.ignored.update([path] if is_wanted else ())
            elif is_wanted and (path.is_file() or any(_may_hold_tests(each, config) for each in path.rglob("*.py"))):
                file = failure.in_repo(str(path), self.job["root"]) if path.is_file() else None
                self.wire.send("unloaded", id=self._id(path, ""), file=file, reason="pytest's own settings ignore it.")

    def pytest_collection_finish(self) -> None:
        gc.freeze()  # all that was collected lives to the end, so searching it for garbage only costs time

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        item.stash[ID] = self._id(item.path, item.nodeid)  # before xdist adds its group
        self.collected.append(item)
        self.judges.add(str(item.path))
        function = getattr(item, "function", None) if self.integrity else None
        item.stash[CODE] = function, getattr(function, "__code__", None)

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
        elif report.failed and self.job["live"]:
            text = failure.steady(report.longreprtext, self.job["root"])
            self.wire.send("broken", id=name, text=shorten(text, MAX_MESSAGE_CHARACTERS))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, Any, None]:
        yield
        # Other hooks may order the items, but only loopd selects.
        kept = {item.stash.get(ID, None) or self._id(item.path, item.nodeid) for item in items}
        deselected = {item.stash[ID] for item in self.collected} - kept
        for index, item in enumerate(self.collected):
            if item.stash[ID] in deselected:
                items.insert(index, item)
        config.option.keyword = self.job["keyword"]
        deselect_by_keyword(items, config)
        described = [self._describe(item, () if self.job["live"] else deselected) for item in items]
        judges = [failure.in_repo(path, self.job["root"]) for path in self.judges]
        self.wire.send("collected", items=described, judges=list(filter(None, judges)))
        order = {name: index for index, name in enumerate(self.wire.wait_for_answer()["wanted"])}
        items[:] = sorted((item for item in items if item.stash[ID] in order), key=lambda item: order[item.stash[ID]])

    def _describe(self, item: pytest.Item, deselected: Container[str]) -> dict[str, Any]:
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
            "deselected": item.stash[ID] in deselected,
        }

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None, Any, None]:
        options = options_of(item)
        self.seconds = options.timeout or self.job["timeout"]
        self.wire.send("start", id=item.stash[ID], seconds=self.seconds)
        if self.job["switch"]:
            self.wire.wait_for_answer()
        self.recorder.calls.clear()
        self.recorder.count = 0
        self.result = {"started": self.clock.now()}
        self.deadline = monotonic() + self.seconds
        item.stash[ON_MISS] = self._keep_exchanges
        outcome = yield
        if str(item.session.shouldfail).startswith("session-timeout"):
            self.wire.send("expired", reason=item.session.shouldfail)
        if outcome.excinfo or "verdict" not in self.result:
            return  # pytest is on its way out, and loopd will see that this one never ended
        if "exchanges" not in self.result:
            self._keep_exchanges(has_failed=False)
        statuses = [exchange["status"] or 500 for exchange in self.result["exchanges"]]
        if self.job["live"] and self.result["verdict"] == "failed" and max(statuses, default=0) >= 500:
            time.sleep(LOG_PAUSE_SECONDS)  # servers print the traceback after they answer
        self.result["replaced"] = self._replaced(item, is_last=nextitem is None)
        self.wire.send("result", **self.result, ended=self.clock.now(), pass_rate=item.stash.get(PASS_RATE, None))
        if self.job["switch"] or (self.job["live"] and self.result["verdict"] == "failed"):
            self.wire.wait_for_answer()

    def _keep_exchanges(self, has_failed: bool = True) -> None:
        exchanges = [call.as_exchange(has_failed) for call in list(self.recorder.calls)]
        self.result.update(exchanges=exchanges, exchange_count=self.recorder.count, exchanges_until=self.clock.now())

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, settings: Any) -> bool:
        """Keep pytest-timeout's limit here: its signal is the one that loopd uses, and its thread would end pytest."""
        self.own_limit = (monotonic() + settings.timeout, settings.timeout)
        if self.own_limit[0] < self.deadline:
            self.wire.send("shorten", seconds=settings.timeout)
        return True

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_cancel_timer(self) -> bool:
        if self.own_limit and self.own_limit[0] < monotonic():  # as in teardown, which is left to finish
            self._expired(self.own_limit[1])
        self.own_limit = None
        return True

    def _expired(self, seconds: float) -> BaseException:
        if self.result.get("verdict") not in ("failed", "timeout"):
            self.result.update(verdict="timeout", message=f"No verdict within {seconds:g} s.")
        return TimedOut()

    def _limited(self, own_limit: tuple[float, float] | None) -> Generator[None, Any, None]:
        deadline, seconds = min(filter(None, [(self.deadline, self.seconds), own_limit]))
        with time_limit(deadline - monotonic(), lambda: self._expired(seconds)):
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, None]:
        yield from self._limited(self.own_limit)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        yield from self._limited(self.own_limit)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(self) -> Generator[None, Any, None]:
        seconds = max(self.deadline - monotonic(), CLEAN_UP_SECONDS)
        self.deadline = monotonic() + seconds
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
            if not self.job["live"]:
                printed = failure.steady("\n".join(text for _, text in report.sections), self.job["root"])
                self.result["log"] = shorten(printed, MAX_LOG_CHARACTERS)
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
