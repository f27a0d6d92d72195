"""The invariants that a provider writes for `draft --ask`: each batch is proved, and what held is written at once."""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from loopd import hidden
from loopd.drafts.model_files import ModelFile
from loopd.drafts.own_login import for_trial
from loopd.drafts.planting import Fault, Planter
from loopd.drafts.proving import problem_with, prove_each
from loopd.drafts.source import HELPERS_FILE
from loopd.drafts.strength import plant_by_line
from loopd.drafts.suite_files import file_name, suite_folder, write_new
from loopd.drafts.trial import TestName, test_of
from loopd.errors import SuiteBroken
from loopd.languages.python_module import Module
from loopd.redaction import MARK, Redactor
from loopd.results import Result
from loopd.run.context import Context
from loopd.state.events import Progress
from loopd.steps.runner import Runner
from loopd.steps.verdicts import Verdicts
from loopd.system.files import write_whole
from loopd.text import decode, with_lf

WHOLE_FILE = ""  # as a test's name


class ModelDrafts:
    def __init__(self, context: Context, runner: Runner, provided: Mapping[str, str], new: Collection[Path]) -> None:
        """`runner` runs the drafts' suite. `new` are the files of it that this command has written so far."""
        self._context, self._provided = context, provided
        self._folder, self._planter = suite_folder(context.settings), Planter(context, runner)
        helpers = self._folder / HELPERS_FILE
        self._helpers = with_lf(decode(helpers.read_bytes() or b"\n")[0]) if helpers.is_file() else ""
        self._new = {self._from_root(file.name): file.read_bytes() for file in new}
        self._names: dict[str, str] = {}  # of the files, by the provider's name for each
        self._files: dict[str, ModelFile] = {}  # each with only the tests that held
        self._sent: dict[str, ModelFile] = {}  # and with all that the provider has sent
        self._waiting: set[TestName] = set()  # dropped for what another test, or their file, did
        self._written: set[str] = set()
        self.dropped: dict[TestName, str] = {}  # and not mended since
        self.missed: list[Fault] = []  # planted faults that the suite does not catch
        self.verdicts = Verdicts(())  # of the suite as it stands, traced
        with suppress(SuiteBroken):  # it may have no invariant yet
            self.verdicts = self._run_suite({})

    @property
    def kept(self) -> dict[str, list[str]]:
        """Give the tests by file, from the project's folder."""
        folder = os.path.relpath(self._folder, self._context.settings.project)
        return {f"{folder}/{name}": list(file.tests) for name, file in self._files.items() if file.tests}

    def add(self, sources: Sequence[tuple[str, str]]) -> tuple[list[TestName], dict[TestName, str]]:
        """Take names and sources. Give the tests that are kept, and the others with the reason."""
        files, dropped, tests = dict(self._sent), {}, set(self._waiting)
        for name, source in sources:
            file = self._name_for(name)
            if problem := self._problem_with(source := with_lf(source)):
                dropped[TestName(file, WHOLE_FILE)] = f"{problem} None of this source is remembered, so send it whole."
            else:
                files[file] = files.get(file, ModelFile()).with_module(module := Module(source))
                tests.update(TestName(file, each) for each in module.tests)
        tests.update(self._changed(files))
        self._sent = files
        files = self._without(files, self.dropped.keys() - tests)
        failures, caught = prove_each(self._context, self._for_trial(files, tests), self._planter, self.missed)
        dropped |= {test: why for test in tests if (why := failures.get(test) or failures.get(_file_of(test)))}
        self._waiting = {test for test in tests if _file_of(test) in failures}
        dropped |= self._with_the_suite(self._without(files, dropped), tests - dropped.keys())
        self._write(self._without(files, dropped))
        kept = tests - dropped.keys()
        self.missed = [fault for fault in self.missed if kept.isdisjoint(caught.get(fault, ()))]
        mended = {*kept, *map(_file_of, kept)}
        self.dropped = {test: why for test, why in (self.dropped | dropped).items() if test not in mended}
        return sorted(kept), dropped

    def plant_faults(self) -> int:
        """Find the faults that the suite misses, and give how many were planted."""
        deadline = time.monotonic() + self._context.settings.config.fixer.builtin_seconds
        self._planter.clean = replace(self._planter.clean, overlay=self._overlay(self._files))
        planted = list(plant_by_line(self._context, self._planter, self.verdicts, deadline))
        self.missed = [fault for fault, is_caught in planted if not is_caught]
        return len(planted)

    def _problem_with(self, source: str) -> str:
        if MARK in source or self._context.journal.redactor.text(source) != Redactor().text(source):
            return "It holds a secret, or the mark that stands for one. Read it from a reply or the environment."
        if problem := problem_with(source, self._context.settings.config.gate.allow):
            return problem
        try:
            Module(source)
        except (SyntaxError, ValueError) as error:
            return f"It does not parse: {error}"
        return "It holds a class of tests. Write functions." if "\nclass Test" in f"\n{source}" else ""

    def _name_for(self, name: str) -> str:
        """Give the provider's file a name that nothing else has. It may call it by that name later."""
        if (wanted := file_name(name)) not in self._names and wanted not in self._names.values():
            taken = {*self._names.values(), *(file.name for file in self._folder.rglob("*.py"))}
            names = (wanted if number == 1 else f"{wanted[:-3]}_{number}.py" for number in count(1))
            self._names[wanted] = next(each for each in names if each not in taken)
        return self._names.get(wanted, wanted)

    def _changed(self, files: Mapping[str, ModelFile]) -> Iterator[TestName]:
        """Name the tests that are new, or that use a definition which has changed."""

        def code(file: ModelFile, test: str) -> dict[str, str]:
            return {name: each.text for name, each in file.used_by([test]).items()} if test in file.tests else {}

        for name, file in files.items():
            before = self._sent.get(name, ModelFile())
            yield from (TestName(name, test) for test in file.tests if code(file, test) != code(before, test))

    def _for_trial(self, files: Mapping[str, ModelFile], tests: Collection[TestName]) -> dict[str, str]:
        others = [TestName(name, test) for name, file in files.items() for test in file.tests]
        texts = self._texts(self._without(files, [test for test in others if test not in tests]))
        settings = self._context.settings  # the sandbox shows the login's command or fixture only in the worktree
        inside = replace(settings, project=self._context.workspace.scratch().root / settings.from_root())
        texts = {name: for_trial(text, inside) for name, text in texts.items()}
        return {HELPERS_FILE: self._helpers, **texts} if texts else {}

    def _with_the_suite(self, files: Mapping[str, ModelFile], tests: Collection[TestName]) -> dict[TestName, str]:
        """Run the new tests in their place, on another fresh start. They must pass, and break no other test."""
        if not tests:
            return {}
        try:
            after = self._run_suite(files)
            if self._lost(after):  # which may be chance
                after = self._run_suite(files)
        except SuiteBroken as error:
            return dict.fromkeys(tests, f"The suite cannot run with these files. {error.problem}")
        failed = {test_of(each): each for each in after.results if each.verdict != "passed"}
        if lost := [each for each in self._lost(after) if test_of(each) not in tests]:
            said = "".join(f"\n{each.message}" for each in hidden.visible(lost)[:1])
            told = f"One of these new tests changes data that others rely on. With them, {hidden.names(lost)} fails."
            self._waiting.update(tests)
            return dict.fromkeys(tests, f"{told} Mend the new test, and all are tried again.{said}")
        own = {
            test: f"It passes alone, but not in the suite.\n{failed[test].message}" for test in tests if test in failed
        }
        self.verdicts = replace(after, results=tuple(each for each in after.results if test_of(each) not in own))
        return own

    def _lost(self, after: Verdicts) -> list[Result]:
        return [each for each in after.results if each.id in self.verdicts.passing and each.verdict != "passed"]

    def _run_suite(self, files: Mapping[str, ModelFile]) -> Verdicts:
        self._context.journal.emit(Progress(text="Running the suite"))
        self._planter.clean = replace(self._planter.clean, overlay=self._overlay(files))
        return self._planter.run_clean()

    def _overlay(self, files: Mapping[str, ModelFile]) -> dict[str, bytes]:
        return self._new | {self._from_root(name): text.encode() for name, text in self._texts(files).items()}

    def _write(self, files: dict[str, ModelFile]) -> None:
        before, texts = self._texts(self._files), self._texts(files)
        for name in self._written - texts.keys():
            (self._folder / name).unlink(missing_ok=True)
        for name, text in texts.items():
            if name not in self._written:
                write_new(self._folder, name, text)
            elif text != before[name]:
                write_whole(self._folder / name, text.encode())
        self._files, self._written = files, set(texts)

    def _texts(self, files: Mapping[str, ModelFile]) -> dict[str, str]:
        return {name: file.text(self._provided, self._helpers) for name, file in files.items() if file.tests}

    def _without(self, files: Mapping[str, ModelFile], tests: Collection[TestName]) -> dict[str, ModelFile]:
        return {name: file.without({each.name for each in tests if each.file == name}) for name, file in files.items()}

    def _from_root(self, name: str) -> str:
        return os.path.relpath(self._folder / name, self._context.settings.root)


def _file_of(test: TestName) -> TestName:
    return TestName(test.file, WHOLE_FILE)
