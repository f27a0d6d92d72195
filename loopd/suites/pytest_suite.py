"""The pytest suite decides what runs, watches the clock, and starts pytest again when it has to be killed."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from loopd.config.schema import SuiteConfig
from loopd.errors import NothingMatches, SuiteBroken
from loopd.limits import variables_within
from loopd.results import UNLOADED, Exchange, Frame, Job, Result, Results, Selection, Verdict, is_among
from loopd.suites.boot import SERVICE_PROBES, suite_env
from loopd.suites.common import out_of_time
from loopd.suites.draft_mark import is_drafted
from loopd.suites.interpreter import Interpreter, find_python, split_python_path
from loopd.suites.pytest_process import PytestProcess, pytest_process
from loopd.suites.selecting import files_of, is_affected, is_within, nothing_selected, outermost, pytest_paths
from loopd.suites.source import SuiteSources
from loopd.suites.triage import NOT_INSTALLED
from loopd.system.children import Channel, Message

GRACE_SECONDS = 2  # for the time-out to take effect inside pytest, before pytest is killed
MIN_IDLE_SECONDS = 60  # outside any invariant: collecting, or finishing
CLEAN_EXITS = (0, 5)  # all passed; none was collected
TESTS_FAILED = 1
BY_HAND = "Run pytest by hand to see why. Live invariants need TARGET_URL set."
FEW_INVARIANTS = 50  # starting xdist's workers takes longer than running so many
PLUGINS = ("-p", "no:loopd", "-p", "_loopd_suite.marker", "-p", "_loopd_suite.plugin")


class PytestSuite:
    def __init__(
        self, config: SuiteConfig, selection: Selection, project: Path, root: Path, env: Mapping[str, str]
    ) -> None:
        self.config, self.selection = config, selection
        self.interpreter = Interpreter(find_python(config.python, project, root, env), root, env)

    def run(self, job: Job) -> Results:
        return PytestPass(self.config, self.selection, self.interpreter, job).run()

    def close(self) -> None:
        self.interpreter.close()


@dataclass
class RunningInvariant:
    id: str
    seconds: float
    started: float
    deadline: float


class PytestPass:
    """A pass runs each selected invariant once, in as many pytest processes as that takes."""

    def __init__(self, config: SuiteConfig, selection: Selection, interpreter: Interpreter, job: Job) -> None:
        self.config, self.selection, self.interpreter, self.job = config, selection, interpreter, job
        self.root, self.folder = job.root.resolve(), job.folder.resolve()
        self.hidden = files_of(self.config.hidden, self.folder)
        self.sources = SuiteSources(self.root, is_live=config.live)
        self.planned: dict[str, Result] = {}
        self.results: dict[str, Result] = {}
        self.running: dict[Channel, RunningInvariant] = {}
        self.broken: dict[str, str] = {}
        self.matched = 0  # before --tier and --changed
        self.exit_code: int | None = None
        self.was_cut_short = False  # the latest process ended, or was killed, during an invariant
        self.expired = ""  # pytest-timeout's words, once the whole session is over its limit

    def run(self) -> Results:
        paths = pytest_paths(self.config, self.selection, self.folder)
        if self.job.only is not None:
            files = {name.partition("::")[0] for name in self.job.only}
            paths = sorted(file for file in files if (self.folder / file).exists()) or paths
        self.job.wait()
        while True:
            done = len(self.results)
            output = self._run_pytest(paths)
            if UNLOADED in self.results:
                return (self.results[UNLOADED],)
            if self.broken or not (self.planned or self.exit_code in CLEAN_EXITS):
                raise self._uncollectable(output)
            left = [result for name, result in self.planned.items() if name not in self.results]
            if self.expired:
                for result in left:
                    self._finish(replace(result, verdict="timeout", message=f"Not run ({self.expired})."))
            elif left and len(self.results) == done:
                raise SuiteBroken(f"pytest ended with {len(left)} invariants still to run.\n{output}", BY_HAND)
            self._require_explained_exit(output)
            if self.expired or not left or (self.job.until_failure and self._has_failed()):
                # What did not run stays as it was planned, which is skipped.
                return tuple(self.results.get(name, each) for name, each in self.planned.items()) or self._nothing(
                    paths
                )

    def _has_failed(self) -> bool:
        return any(result.verdict not in ("passed", "skipped") for result in self.results.values())

    def _require_explained_exit(self, output: str) -> None:
        if self.exit_code in CLEAN_EXITS:
            return
        if not self._has_failed():
            raise SuiteBroken(f"No invariant failed, but pytest did.\n{output}", BY_HAND)
        if self.exit_code != TESTS_FAILED and not (self.was_cut_short or self.expired):
            how = "did not end cleanly" if self.exit_code is None else f"exited with {self.exit_code}"
            raise SuiteBroken(f"pytest {how}, which its failed invariants do not explain.\n{output}", BY_HAND)

    def _uncollectable(self, output: str) -> SuiteBroken:
        errors = [
            f"{name}: a hidden file, so its error is not shown" if is_within(name, self.hidden) else f"{name}: {text}"
            for name, text in list(self.broken.items())[:3]
        ]
        said = "\n".join(errors) or output
        remedy = "Mend that, then run again."
        if "ModuleNotFoundError" in said:
            remedy = self._install_it
        return SuiteBroken(f"The invariants cannot be collected.\n{said}", remedy)

    @property
    def _install_it(self) -> str:
        return f"{NOT_INSTALLED} in {self.interpreter.python}, or set suite.python."

    def _nothing(self, paths: list[str]) -> Results:
        if self.matched and self.job.only is None:
            return nothing_selected(self.selection)
        if self.job.only is not None:
            raise SuiteBroken("None of the invariants that were to run exists any more.", "Run the whole suite.")
        if self.selection.keyword:
            raise NothingMatches(f"No invariant matches -k {self.selection.keyword!r}.", "Change or drop -k.")
        raise SuiteBroken(
            f"There are no invariants in {', '.join(paths)}.",
            "pytest looks for functions named test_* in files named test_*.py. `loopd init` writes a first one.",
        )

    def _describe(self, paths: list[str], scratch: Path) -> Message:
        inside, outside = split_python_path(self.job.env, (self.interpreter.root, self.job.root))
        sys_path = [str(self.folder), *(os.path.normpath(self.folder / entry) for entry in inside)]
        if "LOOPD_WORKTREE" in self.job.env:  # for xdist's workers, and any other Python that a test starts
            inside.insert(0, str(SERVICE_PROBES))
        outer = outermost(paths)
        places = [self.folder / path.partition("::")[0] for path in paths]
        return {
            "root": str(self.root),
            "folder": str(self.folder),
            "arguments": [
                *PLUGINS,
                *("--rootdir", ".", "--assert=rewrite", "-o", f"cache_dir={scratch}/cache"),
                *(f"./{path}" for path in outer),
            ],
            "paths": [f"./{path}" for path in outer],
            "keyword": self.selection.keyword or "",
            "env": {
                **suite_env(variables_within(self.job.limits, self.job.env), [*inside, *outside]),
                **({"LOOPD_CAPABILITIES": ",".join(self.config.capabilities)} if self.config.capabilities else {}),
                **({"TMPDIR": str(self.job.limits.writable[0])} if self.job.limits else {}),
            },
            "sys_path": sys_path,
            "suite_folders": sorted({str(place if place.is_dir() else place.parent) for place in places}),
            "named": [str(self.folder / path) for path in paths if path not in outer],
            "live": self.config.live,
            "left_out": [str(self.folder / path) for path in self.job.left_out],
            "timeout": self.config.timeout,
            "until_failure": self.job.until_failure,
            "switch": self.job.switch is not None,
            "serial": self.job.switch is not None or self._is_few(),
        }

    def _is_few(self) -> bool:
        return 0 < len(self.job.only or ()) <= (1 if self.config.live else FEW_INVARIANTS)

    def _run_pytest(self, paths: list[str]) -> str:
        with pytest_process(self.job.limits and self.job.limits.also_reading(self.root)) as pytest:
            pytest.describe(self._describe(paths, pytest.folder))
            self.interpreter.launch(pytest.folder, self.job.env, self.job.root, self.job.deadline)
            self.running.clear()
            self.exit_code, self.was_cut_short = None, False
            self._follow(pytest)
            if any(result.hidden for result in self.planned.values()):
                return "Its output is not shown, since some invariants are hidden."
            return pytest.output().replace(f"{self.root}/", "")

    def _follow(self, pytest: PytestProcess) -> None:
        idle_seconds = max(self.config.timeout, MIN_IDLE_SECONDS)
        while True:
            limit = min((each.deadline for each in self.running.values()), default=time.monotonic() + idle_seconds)
            received = pytest.receive(min(limit, self.job.deadline))
            for sender, message in received:
                if sender is pytest.leader and message["event"] in ("exit", "closed"):
                    self.exit_code = message.get("code")
                    if self.config.live:  # an application may set a library up before it imports the rest of it
                        self.interpreter.learn(message.get("libraries", ()))
                    for worker in list(self.running):
                        self._died(worker)
                    return
                self._handle(sender, message)
            now = time.monotonic()
            if now >= self.job.deadline:
                raise out_of_time()
            if now >= limit and not received:
                for sender, each in list(self.running.items()):
                    if now >= each.deadline:
                        self._cut_short(sender, "timeout", f"No verdict within {each.seconds:g} s.")
                if not self.planned:
                    self.broken["pytest"] = f"still collecting after {idle_seconds:g} s"
                return

    def _handle(self, sender: Channel, message: Message) -> None:
        match message.pop("event"):
            case "broken":
                self.broken[message["id"]] = message["text"]
            case "unloaded":
                name = message["id"]
                if name not in self.planned:
                    self._plan({"line": 1, "function": "", "blocking": True, **message})
                    self._finish(replace(self.planned[name], message=message["reason"]))
            case "unloadable":
                self._unloadable(message)
            case "collected":
                self.job.protect(message["judges"])
                self.matched = len(message["items"])
                for item in filter(self._is_wanted, message["items"]):
                    self._plan(item)
                    if item["deselected"]:
                        self._finish(replace(self.planned[item["id"]], message="pytest's own settings deselect it."))
                wanted = [] if self.broken else [name for name in self.planned if name not in self.results]
                # Last, so that nothing they leave in the service or its log shows in a visible failure.
                wanted.sort(key=lambda name: self.planned[name].hidden)
                sender.send({"wanted": wanted})
            case "start":
                self._switch(message["id"], sender)
                seconds = message["seconds"]
                deadline = time.monotonic() + seconds + GRACE_SECONDS
                self.running[sender] = RunningInvariant(message["id"], seconds, time.time(), deadline)
            case "extend" | "shorten" | "result" if sender not in self.running:
                raise SuiteBroken("pytest reported on an invariant that was not running.", BY_HAND)
            case "extend":
                self.running[sender].deadline = time.monotonic() + message["seconds"] + GRACE_SECONDS
            case "shorten":
                self.running[sender].seconds = message["seconds"]
                self.running[sender].deadline = time.monotonic() + message["seconds"] + GRACE_SECONDS
            case "expired":
                self.expired = message["reason"]
            case "result":
                message["frames"] = tuple(Frame(*frame) for frame in message.get("frames", ()))
                message["exchanges"] = tuple(Exchange(**exchange) for exchange in message["exchanges"])
                message["replaced"] = tuple(message["replaced"])
                message["pass_rate"] = message["pass_rate"] and tuple(message["pass_rate"])
                if (
                    failed := self.config.live and message["verdict"] == "failed"
                ):  # pytest waits, so the log so far is this one's
                    self.job.flush_log()
                    message["ended"] = time.time()
                self._finish(replace(self.planned[self.running.pop(sender).id], **message))
                self._switch(None, sender)
                if failed and not self.job.switch:
                    sender.send({})
            case "closed" if sender in self.running:
                self._died(sender)

    def _unloadable(self, message: Message) -> None:
        """Take a failed import as a failure of all the invariants that it kept from being collected."""
        name = UNLOADED if message["id"] == "." else message["id"]
        self._plan({"id": name, "file": message["file"], "line": 1, "function": "", "blocking": True})
        advice = f"\n{self._install_it}" if message["is_missing"] else ""
        frames = tuple(Frame(*frame) for frame in message["frames"])
        failed = replace(self.planned[name], verdict="failed", frames=frames, detail=message["detail"], unloaded=True)
        self._finish(replace(failed, message=f"It cannot be loaded: {message['message']}{advice}"))

    def _is_wanted(self, item: Message) -> bool:
        only, tier, changed = self.job.only, self.selection.tier, self.selection.changed
        return (
            (only is None or is_among(item["id"], only))
            and tier in (None, item["tier"])
            and (changed is None or is_affected(item["guards"], item["id"].partition("::")[0], changed))
        )

    def _plan(self, item: Message) -> None:
        location = Frame(item["file"], item["line"], item["function"]) if item["file"] else None
        hidden = is_within(item["id"], self.hidden)
        self.planned[item["id"]] = Result(
            item["id"], "skipped", location=location, blocking=item["blocking"], hidden=hidden
        )

    def _switch(self, name: str | None, sender: Channel) -> None:
        if self.job.switch:
            self.job.switch(name)
            sender.send({})

    def _died(self, sender: Channel) -> None:
        self._cut_short(sender, "failed", "pytest itself ended during this invariant.")

    def _cut_short(self, sender: Channel, verdict: Verdict, message: str) -> None:
        each, self.was_cut_short = self.running.pop(sender), True
        self._finish(
            replace(self.planned[each.id], verdict=verdict, message=message, started=each.started, ended=time.time())
        )
        if self.job.switch:
            self.job.switch(None)

    def _finish(self, result: Result) -> None:
        if result.id in self.results and self.results[result.id].verdict != "passed":
            return  # a test that runs twice must pass twice
        place = result.location
        drafted = bool(place and is_drafted(self.sources.text(place.file), place.line))
        result = self.results[result.id] = replace(result, source_hash=self.sources.hash_of(place), drafted=drafted)
        if self.job.report:
            self.job.report(result)
