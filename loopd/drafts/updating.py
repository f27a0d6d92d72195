"""`loopd draft --update`: rewrite the drafts that fail now, for a change that was meant.

A draft is replaced by the one that exploring now gives under its name. Where there is none, as for a model's, the
literals that its failed assertions expect are replaced by the values that came.
"""

import difflib
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from loopd import hidden
from loopd.drafts.consent import DraftRequest
from loopd.drafts.discovery import explore
from loopd.drafts.findings import Findings
from loopd.drafts.names import is_file_of
from loopd.drafts.own_login import for_trial
from loopd.drafts.rewriting import CRASHES, CannotRewrite, DraftFiles, Rewrite, redrafted, with_the_new_value
from loopd.drafts.suite_files import suite_folder
from loopd.drafts.trial import Notes, TestName, TrialRound, test_of, trial_runner
from loopd.errors import SuiteBroken, UserError
from loopd.languages.python_module import Module
from loopd.redaction import Redactor
from loopd.reports.values import UpdateReport
from loopd.results import Result, Selection, split_id
from loopd.run.context import Context
from loopd.state.events import Progress
from loopd.suites.layout import is_run_as_test
from loopd.system.files import write_whole
from loopd.targets.target import Code
from loopd.text import decode, one_line, with_lf

MAX_VALUES = 8  # of one draft; each takes a pass
NO_WAY = "Exploring gives no such draft now, and no value that it expects can be replaced. Edit or delete it."


def update_drafts(context: Context, given: Sequence[DraftRequest] = ()) -> UpdateReport:
    settings, clean = context.settings, context.journal.redactor.body
    suite_folder(settings)
    if settings.other_target:
        raise UserError("Drafts are updated only from the project's own target.", "Leave out --target-url.")
    failing, left = _failing_drafts(context)
    updated, diffs = [], {}
    findings = explore(context, given) if failing else Findings()
    for folder in sorted({path.parent for path, _ in failing}):
        tests = frozenset(TestName(path.name, name) for path, name in failing if path.parent == folder)
        texts = dict(_texts_in(folder))
        updater = _Updater(context, DraftFiles(dict(_parsed(texts)), tests), findings)
        mended = updater.update()
        for file, module in updater.files.rewritten(mended.values()).modules.items():
            if module.text != (old := updater.files.modules[file].text):
                _write(folder / file, texts[file], module.text)
                diffs[os.path.relpath(folder / file, settings.project)] = context.journal.redactor.text(
                    "".join([*difflib.unified_diff(old.splitlines(True), module.text.splitlines(True))][2:])
                )
        prefix = Path(os.path.relpath(folder, settings.project))
        updated += [str(prefix / str(test)) for test in sorted(mended)]
        left |= {str(prefix / str(test)): updater.reasons[test] for test in sorted(tests - mended.keys())}
    return UpdateReport(updated, diffs, {one_line(name): one_line(clean(why), 600) for name, why in left.items()})


def _failing_drafts(context: Context) -> tuple[set[tuple[Path, str]], dict[str, str]]:
    """Give the drafts that fail twice on replies that are no crash, and the other failing ones with a reason."""
    context.journal.emit(Progress(text="Running the invariants"))
    with context.runner(Selection()) as runner:
        first = runner.record(Code())
        failed = first.having("failed", "timeout", "infra")
        drafts = [each for each in hidden.visible(first.results) if each.drafted and each.id in failed]
        again = runner.record(Code(), frozenset(each.id for each in drafts)).passing if drafts else frozenset()
    crashed = {call.invariant for call in first.calls() if not call.reply or call.reply.status >= 500}
    failing, left = set(), {}
    for result in drafts:
        assert result.location
        name = split_id(result.id)[1].partition("[")[0]
        if (
            result.id in crashed
            or result.verdict == "timeout"
            or any((e.status or 500) >= 500 for e in result.exchanges)
        ):
            left[name] = f"{CRASHES} {result.message}"
        elif result.id in again:
            left[name] = "It fails only now and then, or only after other tests."
        else:
            failing.add((name, context.settings.root / result.location.file, test_of(result).name))
    return {(path, function) for name, path, function in failing if name not in left}, left


class _Updater:
    def __init__(self, context: Context, files: DraftFiles, findings: Findings) -> None:
        self._context, self.files, self._findings = context, files, findings
        self.reasons = dict.fromkeys(files.failing, NO_WAY)
        self._faults: dict[str, str] = {}  # that the fresh drafts must notice

    def update(self) -> dict[TestName, Rewrite]:
        modules = self.files.modules
        tests = [each for each in sorted(self.files.failing) if each.file in modules]
        tests = [each for each in tests if each.name in modules[each.file].tests]
        mended = self._redraft(tests)
        mended |= self._replace_values([each for each in tests if each not in mended], mended)
        # All must hold together, on a fresh start and again on what that left behind.
        while failures := self._failures(mended, mended, ("forward", "backward")):
            mended = {test: rewrite for test, rewrite in mended.items() if test not in failures}
        return mended

    def _redraft(self, tests: Sequence[TestName]) -> dict[TestName, Rewrite]:
        fresh = {
            test: draft
            for test in tests
            for draft in self._findings.drafts
            if draft.name == test.name and is_file_of(draft, test.file)
        }
        self._faults = {draft.name: draft.fault for draft in fresh.values()}
        mended: dict[TestName, Rewrite] = {}
        tried: dict[TestName, Rewrite] = {}
        for copies in (False, True):
            rewrites = {
                test: rewrite
                for test, draft in fresh.items()
                if test not in mended
                if (rewrite := redrafted(self.files, test, draft, self._findings.definitions, copies))
                != tried.get(test)
                if self._holds_no_secret(test, rewrite)
            }
            failures = self._failures(mended | rewrites, rewrites, ("forward", "spoiled"))
            mended |= {test: rewrite for test, rewrite in rewrites.items() if test not in failures}
            tried = rewrites
        return mended

    def _replace_values(self, tests: Sequence[TestName], mended: Mapping[TestName, Rewrite]) -> dict[TestName, Rewrite]:
        """Replace one value of each draft after each pass, since a test ends at its first failed assertion."""
        rewrites, pending = dict.fromkeys(tests, Rewrite()), set(tests)
        for _ in range(MAX_VALUES + 1):
            notes: Notes = {}
            failures = self._failures({**mended, **rewrites}, pending, ("forward",), notes)
            files = self.files.rewritten([*mended.values(), *rewrites.values()])
            pending = set(failures)
            for test, result in failures.items():
                try:
                    more = with_the_new_value(files, notes.get(result.id, {}), self._context.settings.takes_writes)
                except CannotRewrite as why:
                    cause = NO_WAY if result.verdict == "failed" else "It cannot be run apart from its suite."
                    self.reasons[test], more = str(why) or f"{cause} {result.message}", None
                if more and self._holds_no_secret(test, more):
                    rewrites[test] = Rewrite({**rewrites[test].definitions, **more.definitions})
                else:
                    pending.remove(test)
                    del rewrites[test]
        return {test: rewrite for test, rewrite in rewrites.items() if test not in pending}

    def _holds_no_secret(self, test: TestName, rewrite: Rewrite) -> bool:
        text = "\n".join(rewrite.definitions.values())
        if is_secret := self._context.journal.redactor.text(text) != Redactor().text(text):
            self.reasons[test] = "It would hold a secret."
        return not is_secret

    def _failures(
        self,
        rewrites: Mapping[TestName, Rewrite],
        tests: Collection[TestName],
        rounds: Sequence[TrialRound],
        notes: Notes | None = None,
    ) -> dict[TestName, Result]:
        """Run only these tests, with these edits, outside the user's tree."""
        if not tests:
            return {}
        self._context.journal.emit(Progress(text="Trying the rewritten drafts"))
        modules = self.files.rewritten(rewrites.values()).modules
        files = {
            name: each.text for name, each in modules.items() if not is_run_as_test(name) and name != "conftest.py"
        }
        for file in {test.file for test in tests}:
            text = _with_only(modules[file].text, {test.name for test in tests if test.file == file})
            files[file] = for_trial(text, self._context.settings)
        try:
            with trial_runner(self._context, files, rounds, self._faults, notes) as runner:
                results = runner.run(Code(recorded=False)).results
        except SuiteBroken as error:
            results = tuple(Result(str(test), "infra", error.problem) for test in tests)
        failures = {test: Result(str(test), "failed", "It was not run.") for test in tests}
        for result in sorted(results, key=lambda each: each.verdict != "passed"):
            if result.verdict == "passed":
                failures.pop(test_of(result), None)
            elif test_of(result) in tests:
                failures[test_of(result)] = result
        self.reasons |= {test: f"It does not hold once rewritten: {each.message}" for test, each in failures.items()}
        return failures


def _with_only(text: str, tests: Collection[str]) -> str:
    """Hide a file's other tests from pytest, and keep its lines where they are."""
    definition = re.compile(r"^(def |async def |class )([Tt]est\w*)", re.MULTILINE)
    return definition.sub(lambda found: found[0] if found[2] in tests else f"{found[1]}_{found[2]}", text)


def _texts_in(folder: Path) -> Iterator[tuple[str, bytes]]:
    for file in sorted(folder.glob("*.py")):
        with suppress(OSError):
            yield file.name, file.read_bytes()


def _parsed(texts: Mapping[str, bytes]) -> Iterator[tuple[str, Module]]:
    for name, data in texts.items():
        with suppress(SyntaxError, ValueError):
            yield name, Module(with_lf(decode(data or b"\n")[0]))


def _write(file: Path, original: bytes, text: str) -> None:
    """Write a file with the encoding, line endings and mode that it had."""
    old, encoding = decode(original)
    try:
        if file.read_bytes() != original:
            raise UserError(f"{file} was edited meanwhile, so it is left as it is.", "Run the update again.")
        target, mode = file.resolve(), file.stat().st_mode
        write_whole(target, text.replace("\n", "\r\n" if "\r\n" in old else "\n").encode(encoding))
        target.chmod(mode)
    except OSError as error:
        raise UserError(f"Cannot write {file}: {error.strerror}.", "Mend that, and update again.") from None
