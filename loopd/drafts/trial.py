"""Run files that are not in the suite yet. They lie in a temporary folder, so the user's tree stays as it is."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from importlib.resources import files as package_files
from pathlib import Path
from typing import Literal

from loopd.config.schema import SuiteConfig
from loopd.drafts.suite_files import drafts_suite
from loopd.results import Job, Result, Results, Selection, Suite
from loopd.run.context import Context
from loopd.steps.runner import Runner
from loopd.suites.pytest_suite import PytestSuite
from loopd.suites.several import Suites
from loopd.system.orphans import RUN_TAG

TrialRound = Literal["forward", "backward", "spoiled"]
_NOT_AN_ASSERTION = ("In setup", "In teardown", "conftest.Crash", "pytest itself")


@dataclass
class TrialSuite:
    """This suite runs its files once for each round, on one service, and gives each test's worst result."""

    pytest: Suite
    files: Mapping[str, str]
    rounds: Sequence[TrialRound] = ("forward",)
    faults: Mapping[str, str] = field(default_factory=dict)  # by a test's name: what it must notice when spoiled
    selection: Selection = field(default_factory=Selection)

    def run(self, job: Job) -> Results:
        worst: dict[str, Result] = {}
        with tempfile.TemporaryDirectory(prefix="loopd-drafts-") as name:
            folder = Path(name).resolve()
            conftest = package_files("loopd.probes.drafts").joinpath("trial.py").read_text("utf-8")
            beside = {"conftest.py": conftest, "pytest.ini": "[pytest]\n", "faults.json": json.dumps(self.faults)}
            for file, text in {**beside, **self.files}.items():
                (folder / file).write_text(text, "utf-8")
            for each in self.rounds:
                results = self.pytest.run(
                    replace(job, root=folder, folder=folder, env={**job.env, "LOOPD_TRIAL": each})
                )
                for result in map(_reversed_verdict, results) if each == "spoiled" else results:
                    if worst.get(result.id, result) is result or worst[result.id].verdict == "passed":
                        worst[result.id] = result
                job = replace(job, wait=lambda: None)  # `commands.before` might reset the data between rounds
        return tuple(worst.values())

    def close(self) -> None:
        self.pytest.close()


@contextmanager
def trial_runner(
    context: Context,
    files: Mapping[str, str],
    rounds: Sequence[TrialRound] = ("forward",),
    faults: Mapping[str, str] | None = None,
) -> Iterator[Runner]:
    """Give a runner whose suite is these files, by their plain names."""
    config, own = context.settings.config, drafts_suite(context.settings.config) or context.settings.config.suite
    suite = SuiteConfig(paths=(".",), python=own.python, timeout=own.timeout, capabilities=own.capabilities)
    loop = config.loop.model_copy(update={"record": True})  # a proof rests on the replies
    settings = replace(context.settings, config=config.model_copy(update={"suite": suite, "suites": {}, "loop": loop}))
    env = {**context.shell.env, RUN_TAG: context.shell.run_id}
    pytest = PytestSuite(suite, Selection(), settings.project, settings.root, env)
    with closing(TrialSuite(pytest, files, rounds, faults or {})) as trial:
        yield Runner(
            context.target,
            Suites({"": trial}),
            context.shell,
            settings,
            context.budget,
            context.journal.emit,
            blames_code=True,
        )


def failed_an_assertion(result: Result) -> bool:
    """Tell whether the test itself noticed something. Any test fails if its fixture does, or if it crashes."""
    return result.verdict == "failed" and not result.message.startswith(_NOT_AN_ASSERTION)


def _reversed_verdict(result: Result) -> Result:
    if failed_an_assertion(result):
        return replace(result, verdict="passed", message="")
    if result.verdict == "passed":
        return replace(result, verdict="failed", message="It still passed when the replies were spoiled.")
    return result
