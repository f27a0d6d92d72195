"""Run files that are not in the suite yet. They lie in a temporary folder, so the user's tree stays as it is."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any, Literal, NamedTuple

from loopd.config.schema import SuiteConfig
from loopd.drafts.suite_files import drafts_suite
from loopd.results import Job, Result, Results, Selection, Suite
from loopd.run.context import Context
from loopd.steps.runner import Runner
from loopd.suites.pytest_suite import PytestSuite
from loopd.suites.several import Suites
from loopd.system.orphans import RUN_TAG

# "spoiled" gives each test the fault that is named for it. "replies" needs none, and must come after "forward".
TrialRound = Literal["forward", "backward", "spoiled", "replies"]
# By a test's id: "statuses" of its replies and, if it failed, its "frames" and the two values that it "compared".
Notes = dict[str, dict[str, Any]]
MAX_SPOILED_REPLIES = 6  # of one test, in turn from its last
UNSPOILED = "It still passed when the replies were spoiled."
_NOT_AN_ASSERTION = ("In setup", "In teardown", "conftest.Crash", "pytest itself")


class TestName(NamedTuple):
    """A test function, with all its parameters. The file is named without its folder."""

    file: str
    name: str

    def __str__(self) -> str:
        return f"{self.file}::{self.name}".removesuffix("::")


@dataclass
class TrialSuite:
    """This suite runs its files once for each round, on one service, and gives each test's worst result."""

    pytest: Suite
    files: Mapping[str, str]
    rounds: Sequence[TrialRound] = ("forward",)
    faults: Mapping[str, str] = field(default_factory=dict)  # by a test's name: what it must notice when spoiled
    notes: Notes = field(default_factory=dict)  # filled by the round "forward"
    selection: Selection = field(default_factory=Selection)

    def run(self, job: Job) -> Results:
        worst: dict[str, Result] = {}
        with tempfile.TemporaryDirectory(prefix="loopd-drafts-") as name:
            folder = Path(name).resolve()
            conftest = package_files("loopd.probes.drafts").joinpath("trial.py").read_text("utf-8")
            beside = {"conftest.py": conftest, "pytest.ini": "[pytest]\n", "faults.json": json.dumps(self.faults)}
            for file, text in {**beside, **self.files}.items():
                (folder / file).write_text(text, "utf-8")
            (notes := folder / "notes").mkdir()
            job = replace(job, root=folder, folder=folder, limits=job.limits and job.limits.also_writing(notes))
            for each in self.rounds:
                results = self._spoil_replies(job, worst) if each == "replies" else self._round(job, each)
                if each == "forward":
                    self._read_notes(notes / each)
                for result in map(_reversed_verdict, results) if each == "spoiled" else results:
                    if worst.get(result.id, result) is result or worst[result.id].verdict == "passed":
                        worst[result.id] = result
                job = replace(job, wait=lambda: None)  # `commands.before` might reset the data between rounds
        return tuple(worst.values())

    def close(self) -> None:
        self.pytest.close()

    def _round(self, job: Job, name: str) -> Results:
        return self.pytest.run(replace(job, env={**job.env, "LOOPD_TRIAL": name}))

    def _read_notes(self, file: Path) -> None:
        self.notes.clear()
        with suppress(OSError, ValueError, TypeError):  # a test may have ended pytest
            self.notes.update(map(json.loads, file.read_text("utf-8").splitlines()))

    def _spoil_replies(self, job: Job, so_far: Mapping[str, Result]) -> Results:
        """Fail the passing tests in which no assertion notices a spoiled reply. Each is run until one does."""
        left = {name for name, result in so_far.items() if result.verdict == "passed"}
        for after in range(MAX_SPOILED_REPLIES):
            if only := frozenset(name for name in left if len(self.notes.get(name, {}).get("statuses", ())) > after):
                results = self._round(replace(job, only=only), f"reply-{after}")
                left -= {result.id for result in results if failed_an_assertion(result)}
        return tuple(replace(so_far[name], verdict="failed", message=UNSPOILED) for name in left)


@contextmanager
def trial_runner(
    context: Context,
    files: Mapping[str, str],
    rounds: Sequence[TrialRound] = ("forward",),
    faults: Mapping[str, str] | None = None,
    notes: Notes | None = None,
) -> Iterator[Runner]:
    """Give a runner whose suite is these files, by their plain names."""
    own = drafts_suite(context.settings.config) or context.settings.config.suite
    config = SuiteConfig(paths=(".",), python=own.python, timeout=own.timeout, capabilities=own.capabilities)
    trial = TrialSuite(_pytest(context, config), files, rounds, faults or {}, {} if notes is None else notes)
    with closing(trial):
        yield _runner(context, config, trial)


@contextmanager
def suite_runner(context: Context) -> Iterator[Runner]:
    """Give a runner for the drafts' own suite alone, whose folder may be newer than the settings."""
    config = drafts_suite(context.settings.config) or context.settings.config.suite
    with closing(_pytest(context, config)) as suite:
        yield _runner(context, config, suite)


def _pytest(context: Context, config: SuiteConfig) -> PytestSuite:
    env = {**context.shell.env, RUN_TAG: context.shell.run_id}
    return PytestSuite(config, Selection(), context.settings.project, context.settings.root, env)


def _runner(context: Context, config: SuiteConfig, suite: Suite) -> Runner:
    loop = context.config.loop.model_copy(update={"record": True})  # a proof rests on the replies
    alone = context.config.model_copy(update={"suite": config, "suites": {}, "loop": loop})
    settings, emit = replace(context.settings, config=alone), context.journal.emit
    return Runner(context.target, Suites({"": suite}), context.shell, settings, context.budget, emit, blames_code=True)


def failed_an_assertion(result: Result) -> bool:
    """Tell whether the test itself noticed something. Any test fails if its fixture does, or if it crashes."""
    return result.verdict == "failed" and not result.message.startswith(_NOT_AN_ASSERTION)


def test_of(result: Result) -> TestName:
    file, _, name = result.id.partition("::")
    return TestName(file.rpartition("/")[2], name.partition("[")[0])


def _reversed_verdict(result: Result) -> Result:
    if failed_an_assertion(result):
        return replace(result, verdict="passed", message="")
    if result.verdict == "passed":
        return replace(result, verdict="failed", message=UNSPOILED)
    return result
