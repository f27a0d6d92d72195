"""Run the invariants of an earlier commit, from a checkout of their own, against any version of the service."""

import os
import posixpath
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from loopd.agents.beginning import Beginning
from loopd.config.load import Settings
from loopd.errors import Busy, CannotJudge, OverBudget, UserError, WillNotStart
from loopd.languages import role_of
from loopd.patch.protected import Protection
from loopd.repo import snapshot
from loopd.repo.git import Repo
from loopd.results import START, Job, Results, Selection, Suite
from loopd.run.context import open_context
from loopd.state.events import Finding, RunEnded
from loopd.steps.exchanges import without_secrets
from loopd.steps.runner import failed_start
from loopd.steps.verdicts import finding
from loopd.suites.layout import is_run_as_test, is_test_folder
from loopd.suites.protected_files import protected_files
from loopd.suites.source import SuiteSources
from loopd.targets.target import Code

HOLDS = ("passed", "flaky")


@dataclass(frozen=True)
class SuitePass:
    findings: Mapping[str, Finding] = field(default_factory=dict)
    hashes: Mapping[str, str] = field(default_factory=dict)  # of each invariant's source
    problem: str = ""  # why there are no findings
    is_broken: bool = False  # the problem lies in the project's files
    ran_out_of_time: bool = False
    seconds: float = 0

    @property
    def passing(self) -> set[str]:
        held = {name for name, found in self.findings.items() if found.verdict in HOLDS}
        return held | {START} if self.findings and START not in self.findings else held


@dataclass
class _SuiteInCheckout:
    suite: Suite
    root: Path
    project: str
    selection: Selection = field(default_factory=Selection)

    def run(self, job: Job) -> Results:
        return self.suite.run(replace(job, root=self.root, folder=self.root / self.project))

    def close(self) -> None:
        self.suite.close()


def with_deadline(settings: Settings, deadline: float) -> Settings:
    budget = settings.config.budget
    budget = budget.model_copy(update={"seconds": min(budget.seconds, round(deadline - time.monotonic(), 1))})
    return replace(settings, config=settings.config.model_copy(update={"budget": budget}))


def run_suite(repo: Repo, settings: Settings, suite: Beginning, service: str | None, deadline: float) -> SuitePass:
    """Run the invariants in `suite` against the commit `service`, or else the working tree. Nothing is stored."""
    began, configs = time.monotonic(), settings.config.all_suites
    code = Code(service, tests_of=suite.commit)
    try:
        with (
            open_context(repo, with_deadline(settings, deadline)) as context,
            _checkout(repo, suite.commit, suite.at or 0) as root,
            context.runner(Selection()) as runner,
        ):
            members = {
                name: _SuiteInCheckout(each, root, settings.from_root()) if configs[name].live else each
                for name, each in runner.suites.members.items()
            }
            runner = replace(runner, suites=replace(runner.suites, members=members))
            redactor = context.journal.redactor
            try:
                verdicts = runner.run(code, todays_suite=True)
                if service is None and verdicts.having("failed") and settings.config.reruns:
                    with suppress(OverBudget):
                        held = runner.run(replace(code, recorded=False), todays_suite=True).passing & verdicts.having(
                            "failed"
                        )
                        flaky = (replace(r, verdict="flaky") if r.id in held else r for r in verdicts.results)
                        verdicts = replace(verdicts, results=tuple(flaky))
                results = without_secrets(verdicts.results, verdicts.calls(), set(), redactor)
            except WillNotStart as error:
                results = (failed_start(error),)
            cleaned = context.journal.clean(RunEnded(outcome="red", findings=tuple(map(finding, results))))
            hashes = {redactor.text(result.id): result.source_hash for result in results}
            return SuitePass({each.id: each for each in cleaned.findings}, hashes, seconds=time.monotonic() - began)
    except OverBudget as spent:
        return SuitePass(problem=f"Stopped early: {spent}.", ran_out_of_time=True, seconds=time.monotonic() - began)
    except UserError as error:
        return SuitePass(problem=str(error), is_broken=not isinstance(error, Busy | CannotJudge))


@contextmanager
def _checkout(repo: Repo, commit: str, began: float) -> Iterator[Path]:
    """Check a commit out, with links to what git does not hold: dependencies, data and submodules."""
    with tempfile.TemporaryDirectory(prefix="loopd-suite-") as scratch, closing(repo):
        root = Path(scratch).resolve() / repo.root.name
        root.mkdir()
        with snapshot.side_index(repo, commit) as env:
            repo.output("checkout-index", "--all", f"--prefix={root}/", env=env)
        submodules = [file for file, mode in repo.modes(commit).items() if mode == "160000"]
        for file in submodules:
            (root / file).rmdir()
        ignored = repo.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        for file in (*submodules, *(each.rstrip("/") for each in ignored), *snapshot.take(repo).left_out):
            link = root / file
            is_new_test = role_of(file) == "code" and _is_test(file) and (repo.root / file).lstat().st_ctime > began
            is_wanted = link.name != "__pycache__" and not is_new_test
            if is_wanted and not os.path.lexists(link) and link.parent.resolve() == link.parent:
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(repo.root / file)
        yield root


@dataclass(frozen=True)
class SuiteChange:
    may_differ: bool  # whether today's suite may ask something else than the earlier one
    imported: list[str]  # changed code outside the tests, if they import any of it


def suite_change(repo: Repo, settings: Settings, old: str, new: str) -> SuiteChange:
    """Tell how two commits differ for the suite. Only an edit to code that no test names leaves it the same."""
    own_config = settings.from_root("loopd.toml")  # the caller compares the settings
    if not (changed := [file for file in repo.changed_code(old, new) if file != own_config]):
        return SuiteChange(False, [])
    files, before = repo.modes(new), repo.modes(old)
    found = protected_files(settings.config, Selection(), repo.root, settings.project, files)
    used, sources = found.own | found.indirect | found.hidden_files, SuiteSources(repo.root, files)
    text = "\n".join(sources.text(file) for file in used if role_of(file) == "code")
    service = [file for file in changed if role_of(file) == "code" and not _is_test(file)]
    plain = {file for file in service if file in before and file in files and Path(file).stem not in text} - used
    if not settings.config.has_live_suite:  # such tests name the code that they judge
        plain = {file for file in service if not Protection(used, ()).why(file)}
    may_differ = any(file not in plain and (role_of(file) != "prose" or _is_test(file)) for file in changed)
    return SuiteChange(may_differ, service if used.intersection(service) else [])


def _is_test(file: str) -> bool:
    return is_run_as_test(file) or is_test_folder(posixpath.dirname(file))
