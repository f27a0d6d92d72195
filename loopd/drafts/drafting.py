"""`loopd draft` with no model: explore the service, try the drafts, and write those that held."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from loopd import hidden
from loopd.drafts.consent import DraftRequest
from loopd.drafts.discovery import explore
from loopd.drafts.explorer import NOT_DISPOSABLE
from loopd.drafts.findings import Findings
from loopd.drafts.own_login import for_trial
from loopd.drafts.source import HELPERS_FILE, STRING, Draft, render, render_files
from loopd.drafts.suite_files import suite_folder, suite_texts, write_new
from loopd.drafts.trial import TrialRound, suite_runner, test_of, trial_runner
from loopd.errors import CannotJudge, SuiteBroken
from loopd.languages.python_module import Module
from loopd.redaction import Redactor
from loopd.reports.values import DraftReport
from loopd.results import BEFORE
from loopd.run.context import Context
from loopd.state.events import Noted, Progress
from loopd.steps.observations import FAILURES
from loopd.system.files import write_whole
from loopd.targets.abilities import abilities
from loopd.targets.target import Code
from loopd.text import decode, one_line

EMPTY_LIST = "The list is empty and no row could be created, so only its status and outline are checked."
# Each pass has a fresh environment. Its second round meets what the first left behind.
PASSES: tuple[tuple[TrialRound, ...], ...] = (("forward", "backward"), ("backward", "spoiled"))


def draft(context: Context, given: Sequence[DraftRequest] = ()) -> DraftReport:
    suite_folder(context.settings)  # a suite with no place for drafts is told so before anything starts
    return draft_found(context, explore(context, given))


def draft_found(context: Context, findings: Findings) -> DraftReport:
    settings, redactor = context.settings, context.journal.redactor
    folder = suite_folder(settings)
    texts = [text for _, text in suite_texts(folder)]
    present = {name for text in texts for name in re.findall(r"(?m)^def (test_\w+)\(", text)}
    new = [each for each in findings.drafts if each.name not in present]
    dropped = {each.name: "It would hold a secret." for each in new if _holds_secret(each, findings, redactor)}
    for number, rounds in enumerate(PASSES, 1):
        text = f"Trying the drafts, pass {number} of {len(PASSES)}"
        context.journal.emit(Progress(text=text, done=number - 1, total=len(PASSES)))
        dropped |= failures_of(context, [each for each in new if each.name not in dropped], findings, rounds)

    def told(text: str) -> str:
        return one_line(redactor.body(text))

    written = write_drafts(folder, [each for each in new if each.name not in dropped], findings.definitions)
    if written and texts and abilities(settings.config.target).runs_many_versions and not settings.other_url:
        dropped |= (failures := _failures_in_the_suite(context, written))
        written = _without(written, failures)
    files = {os.path.relpath(file, settings.project): names for file, names in written.items()}
    checked = {route for each in findings.drafts if each.name not in dropped for route in each.routes}
    covered, uncovered = [], {}
    for route in map(str, findings.operations):
        if route not in checked:
            uncovered[told(route)] = told(findings.obstacles.get(route, "No draft for it held."))
        elif route in findings.empty_lists:
            uncovered[told(route)] = EMPTY_LIST
        else:
            covered.append(told(route))
    return DraftReport(
        document=told(findings.document),
        login=told(findings.login),
        may_write=settings.takes_writes,
        files=files,
        already_there=len(findings.drafts) - len(new),
        dropped={name: told(why) for name, why in dropped.items()},
        problems=[(told(route), told(text)) for route, text in findings.problems],
        covered=covered,
        uncovered=uncovered,
        uncalled={route for route, why in uncovered.items() if why == NOT_DISPOSABLE},
        framework=findings.framework,
        login_problem=one_line(redactor.text(findings.login_problem), 600),
    )


def write_drafts(folder: Path, drafts: Sequence[Draft], definitions: Mapping[str, str]) -> dict[Path, list[str]]:
    """Write the drafts, and what they share unless that file is there. Give each new file with its tests."""
    topics, helpers = _by_topic(drafts), folder / HELPERS_FILE
    existing = None
    if any(folder.rglob(HELPERS_FILE)):  # one in a subfolder has taken the name, and offers nothing
        existing = decode(helpers.read_bytes() or b"\n")[0] if helpers.is_file() else ""
    texts = render_files(topics, definitions, existing)
    tests = {f"test_{topic}.py": [each.name for each in own] for topic, own in topics.items()}
    return {write_new(folder, name, text): tests.get(name, []) for name, text in texts.items()}


def _failures_in_the_suite(context: Context, written: Mapping[Path, list[str]]) -> dict[str, str]:
    """Run the new drafts in their place, where they meet what the other tests leave behind, and those meet theirs."""
    context.journal.emit(Progress(text="Running the suite with the drafts"))
    names = {file.name for file in written}
    with suite_runner(context) as runner:
        try:
            results = runner.run(Code()).results
        except SuiteBroken:  # by one of its own files, since the drafts have just run
            return {}
        others = frozenset(each.id for each in results if test_of(each).file not in names)
        failed = [each for each in results if each.verdict in FAILURES]
        before = runner.run(Code(), others).passing if any(each.id in others for each in failed) else frozenset()
    if lost := [each for each in failed if each.id in before]:
        text = f"With the new drafts, {hidden.names(lost)} fails. It may rely on fresh data, which they change."
        context.journal.emit(Noted(topic="draft", text=text))
    why = "It passes among the new drafts, but not in the suite."
    return {test_of(each).name: f"{why} {each.message}" for each in failed if each.id not in others}


def _without(written: Mapping[Path, list[str]], tests: Collection[str]) -> dict[Path, list[str]]:
    """Take these tests out of the new files again."""
    kept = {file: [name for name in names if name not in tests] for file, names in written.items()}
    for file in (each for each in written if kept[each] != written[each]):
        if kept[file]:
            write_whole(file, Module(file.read_text("utf-8")).without(tests).text.encode())
        else:
            file.unlink()
            del kept[file]
    return kept


def _holds_secret(draft: Draft, findings: Findings, redactor: Redactor) -> bool:
    return any(redactor.text(text) != text for text in STRING.findall(render([draft], findings.definitions)))


def failures_of(
    context: Context, drafts: Sequence[Draft], findings: Findings, rounds: Sequence[TrialRound]
) -> dict[str, str]:
    """Make one pass of the drafts, and give why each that did not hold failed."""
    if not drafts:
        return {}
    files = render_files(_by_topic(drafts), findings.definitions)
    files |= {name: for_trial(text, context.settings) for name, text in files.items() if name != HELPERS_FILE}
    with trial_runner(context, files, rounds, {each.name: each.fault for each in drafts}) as runner:
        results = runner.run(Code(recorded=False)).results
    failures = {each.name: "It was not run." for each in drafts}
    for result in sorted(results, key=lambda each: each.verdict != "passed"):
        name = result.id.partition("::")[2].partition("[")[0]
        if result.id == BEFORE:
            raise CannotJudge(result.message, "Mend it, and draft again.")
        if result.verdict == "passed":
            failures.pop(name, None)
        else:
            failures[name] = result.message
    return failures


def _by_topic(drafts: Sequence[Draft]) -> dict[str, list[Draft]]:
    topics: dict[str, list[Draft]] = {}
    for each in drafts:
        topics.setdefault(each.topic, []).append(each)
    return topics
