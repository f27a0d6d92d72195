"""One version of the code as a fixer may see it: what can be patched, and where each failure points."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property

from loopd import hidden
from loopd.config.load import BASELINE_FILE, Settings
from loopd.languages import role_of
from loopd.locate import history
from loopd.locate.bundle import Excerpt, Suspect
from loopd.locate.rank import Ranker
from loopd.locate.sources import Sources
from loopd.patch.paths import Tree
from loopd.patch.protected import Protection, is_migration, matcher
from loopd.redaction import is_secret_file
from loopd.repo.git import LOG_FILE, REGULAR_MODES, Change, Repo
from loopd.repo.scratch import Scratch
from loopd.results import Results, Selection
from loopd.steps.new_files import NewFiles
from loopd.steps.verdicts import Verdicts
from loopd.suites.protected_files import protected_files
from loopd.suites.selecting import is_under
from loopd.suites.source import source_of
from loopd.trace.coverage import Coverage

_SCRIPT = re.compile(r"(?:^|[;&|])\s*(?:\w+=\S*\s+)*(?:\S*(?:python[\d.]*|sh|node)\s+)?([\w./-]+)")


class CodeView:
    """Reads the scratch worktree. Call `enter` again after another version has been checked out there."""

    def __init__(
        self,
        repo: Repo,
        scratch: Scratch,
        commit: str,
        settings: Settings,
        selection: Selection,
        verdicts: Verdicts,
        coverage: Coverage | None,
        greens: Sequence[str] = (),  # the last green commits of what fails
        judges: Collection[str] = (),  # files that a runner has named as its own
    ) -> None:
        self.repo = repo
        self.scratch = scratch
        self.settings = settings
        self.verdicts = verdicts
        self.coverage = coverage
        self.commit = commit
        self.greens = greens
        self.root = scratch.root
        self.enter()

        modes = repo.modes(self.commit)
        self.files = frozenset(file for file, mode in modes.items() if mode in REGULAR_MODES)
        self.submodules = frozenset(file for file, mode in modes.items() if mode == "160000")
        config = settings.config
        found = protected_files(config, selection, self.root, self.root / settings.from_root(), self.files)
        self.hidden_files = found.hidden_files
        # What the invariants reach only through other modules, and the service itself runs, is the service's.
        helpers = found.indirect - (coverage.loaded if coverage else frozenset())
        self.protection = Protection(
            {*found.own, *found.hidden_files, *helpers, *judges, *self._own_files()}, config.gate.protected
        )
        self.new_files = NewFiles(repo, settings, self.files, self.protection, self.at_last_green)
        self._suite_files = found.own | helpers
        self._recent: dict[tuple[str, str], dict[str, frozenset[int]]] = {}

    def enter(self) -> None:
        self.scratch.show(self.commit)

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.root, (file for file in self.files if not self.protection.why(file)))

    @cached_property
    def migrations(self) -> frozenset[str]:
        return frozenset(filter(is_migration, self.sources.files))

    @cached_property
    def new_migrations(self) -> frozenset[str]:
        """List those that no last green commit has. With no such commit, none is known to be new."""
        if not (self.migrations and self.greens):
            return frozenset()
        return self.migrations.difference(*(self.repo.modes(green) for green in self.greens))

    @cached_property
    def editable(self) -> Sources:
        """Leave out the older migrations, which can only be read."""
        return Sources(self.root, self.sources.files - (self.migrations - self.new_migrations))

    def at_last_green(self, file: str) -> bytes | None:
        return next((data for green in self.greens if (data := self.repo.file(green, file)) is not None), None)

    @cached_property
    def visible_tests(self) -> frozenset[str]:
        """List the tests, with their helpers and data, that a fixer may read: the suite's and the project's others."""
        is_listed = matcher(self.settings.config.gate.protected, "gate.protected")
        project = self.settings.from_root()
        return frozenset(
            file
            for file in self.files - self.sources.files - self.hidden_files - {*self._own_files()}
            if file in self._suite_files or (is_under(file, project) and self.protection.why(file) == "a test")
            if not is_listed(file) and not is_secret_file(file.lower())
            # A hidden invariant may load a snapshot or a data file without naming it.
            if not self.hidden_files or role_of(file) == "code"
        )

    @cached_property
    def judges(self) -> frozenset[str]:
        """List the files that neither a patch nor the patched code may change."""
        return frozenset(file for file in self.files - self.sources.files if file.rpartition("/")[2] != LOG_FILE)

    def change_to(self, contents: Mapping[str, bytes]) -> Change:
        return {
            file: ((self.root / file).read_bytes() if file in self.files else None, content)
            for file, content in contents.items()
        }

    @contextmanager
    def restoring(self, files: Collection[str]) -> Iterator[None]:
        """After a trial, put these files back as they were, which is quicker than `enter`."""
        originals = {file: (self.root / file).read_bytes() for file in self.files.intersection(files)}
        try:
            yield
        finally:
            if len(originals) < len(files):
                self.enter()  # to take out the new files and their folders
            for file, content in originals.items():
                (self.root / file).write_bytes(content)

    def tree(self, tests: tuple[Excerpt, ...]) -> Tree:
        return Tree(
            self.root, self.files, self.submodules, self.protection, "\n".join(each.text for each in tests),
            self.new_migrations, self.at_last_green, self.new_files.why_not,
        )  # fmt: skip

    def tests(self, failures: Results) -> tuple[Excerpt, ...]:
        """Give the invariants' own source, and then their helpers."""
        suite_of = self.settings.config.suite_of
        sources = [
            [Excerpt(*found) for found in source_of(self.root, each, self.files, suite_of(each.id).live)]
            for each in failures
        ]
        ordered = [
            *(each for found in sources for each in found[:1]),
            *(each for found in sources for each in found[1:]),
        ]
        secret = hidden.files_kept_from(failures[0], self.hidden_files)
        return tuple(dict.fromkeys(excerpt for excerpt in ordered if excerpt.file not in secret))

    def suspects(self, failures: Results, change: tuple[str, str] | None) -> tuple[Suspect, ...]:
        """Rank the code for these failures. `change` is the pair of commits between which they broke."""
        results = hidden.visible_to(failures[0], self.verdicts.results)
        tests = "\n".join(excerpt.text for excerpt in self.tests(failures))
        changed = self._changed(*change) if change else {}
        return self._ranker.suspects(failures, results, tests, changed, self.settings.config.fixer.hint or "")

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(self.editable, self.settings.from_root(), self.coverage)

    def _changed(self, old: str, new: str) -> dict[str, frozenset[int]]:
        """Find the lines of this version that the change wrote, or that are next to lines that it deleted."""
        if (old, new) not in self._recent:
            repo = self.repo
            files = self.sources.files.intersection(repo.changed_files(old, new))
            since_old, since_new = (history.changed_lines(repo, each, self.commit, files) for each in (old, new))
            self._recent[old, new] = {
                f: (lines - since_new.get(f, frozenset())) or lines for f, lines in since_old.items()
            }
        return self._recent[old, new]

    def _own_files(self) -> Iterator[str]:
        """List loopd's config, and the scripts that it runs to prepare and judge."""
        settings, target, commands = self.settings, self.settings.config.target, self.settings.config.commands
        yield settings.from_root(BASELINE_FILE)
        if settings.file:
            yield settings.from_root(str(settings.file.resolve()))
        scripts = (target.deploy, target.setup, target.prepare, settings.config.data.reset, target.stop, target.logs)
        for command in (*scripts, commands.before, commands.recover, commands.require, commands.after):
            named = (settings.from_root(word) for word in _SCRIPT.findall(command or ""))
            yield from (file for file in named if file in self.files)
