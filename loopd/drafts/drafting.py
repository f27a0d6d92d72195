"""`loopd draft` with no model: explore the service, try the drafts, and write those that held."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from loopd.drafts.consent import DraftRequest
from loopd.drafts.discovery import explore
from loopd.drafts.explorer import NOT_DISPOSABLE
from loopd.drafts.findings import Findings
from loopd.drafts.source import STRING, Draft, render
from loopd.drafts.suite_files import suite_folder, suite_texts, write_new
from loopd.drafts.trial import TrialRound, trial_runner
from loopd.errors import CannotJudge
from loopd.redaction import Redactor
from loopd.reports.json import SCHEMA
from loopd.reports.terminal import Line
from loopd.results import BEFORE
from loopd.run.parts import Parts
from loopd.targets.target import Code
from loopd.text import count, one_line

SHOWN_ROWS = 15
# Each pass has a fresh environment. Its second round meets what the first left behind.
PASSES: tuple[tuple[TrialRound, ...], ...] = (("forward", "backward"), ("backward", "spoiled"))


@dataclass
class DraftReport:
    document: str
    login: str
    may_write: bool
    files: dict[str, list[str]] = field(default_factory=dict)  # each new file, with its tests
    already_there: int = 0
    dropped: dict[str, str] = field(default_factory=dict)  # each test, with the reason
    problems: list[tuple[str, str]] = field(default_factory=list)
    covered: list[str] = field(default_factory=list)
    uncovered: dict[str, str] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "command": "draft",
            "document": self.document or None,
            "login": self.login or None,
            "writes": self.may_write,
            "files": [{"file": file, "invariants": names} for file, names in self.files.items()],
            "already_there": self.already_there,
            "dropped": [{"invariant": name, "reason": why} for name, why in self.dropped.items()],
            "problems": [{"route": route, "problem": text} for route, text in self.problems],
            "covered": self.covered,
            "uncovered": [{"route": route, "reason": why} for route, why in self.uncovered.items()],
        }

    def lines(self) -> Iterator[Line]:
        yield f"Read the OpenAPI document {self.document}." if self.document else "Found no OpenAPI document.", ""
        if self.login:
            yield f"Logged in by {self.login}.", ""
        for file, names in self.files.items():
            yield f"Wrote {file}: {count(len(names), 'invariant')}", "green"
        uncovered = [(route, why) for route, why in self.uncovered.items() if why != NOT_DISPOSABLE]
        yield from _section("The service already gets this wrong:", self.problems)
        yield from _section("Not covered:", uncovered)
        yield from _section("Dropped:", list(self.dropped.items()))
        if not self.may_write:
            uncalled = [(route, "") for route, why in self.uncovered.items() if why == NOT_DISPOSABLE]
            yield from _section("Not called, since the target is not disposable:", uncalled)
            text = 'Name each route that is safe to call, as in --route "GET /orders". If the service\'s data is'
            yield f"{text} throwaway, set disposable = true in loopd.toml instead: that gives far more.", "yellow"
        yield self._conclusion(), "bold"

    def _conclusion(self) -> str:
        routes = f"{len(self.covered)} of {count(len({*self.covered, *self.uncovered}), 'route')}"
        if total := sum(map(len, self.files.values())):
            proof = "Each held in two passes, and failed on spoiled replies."
            then = "Read them, commit them, and run `loopd check`."
            return f"Drafted {count(total, 'invariant')} for {routes}. {proof} {then}"
        if self.already_there:
            return f"Nothing new: the suite has all {count(self.already_there, 'draft')} already."
        if self.uncovered:
            return "Nothing could be drafted."
        return "Found no routes. Give --route, or add an OpenAPI document or a test that calls the service."


def draft(parts: Parts, given: Sequence[DraftRequest] = ()) -> DraftReport:
    settings, redactor = parts.settings, parts.journal.redactor
    folder = suite_folder(settings)
    texts = [text for _, text in suite_texts(folder)]
    findings = explore(parts, given)
    present = {name for text in texts for name in re.findall(r"(?m)^def (test_\w+)\(", text)}
    new = [each for each in findings.drafts if each.name not in present]
    dropped = {each.name: "It would hold a secret." for each in new if _holds_secret(each, findings, redactor)}
    for rounds in PASSES:
        dropped |= failures_of(parts, [each for each in new if each.name not in dropped], findings, rounds)

    def told(text: str) -> str:
        return one_line(redactor.body(text))

    report = DraftReport(told(findings.document), told(findings.login), settings.takes_writes)
    for topic, drafts in _by_topic([each for each in new if each.name not in dropped]).items():
        file = write_new(folder, f"test_{topic}.py", render(drafts, findings.definitions))
        report.files[os.path.relpath(file, settings.project)] = [each.name for each in drafts]
    report.already_there = len(findings.drafts) - len(new)
    report.dropped = {name: told(why) for name, why in dropped.items()}
    report.problems = [(told(route), told(text)) for route, text in findings.problems]
    checked = {route for each in findings.drafts if each.name not in dropped for route in each.routes}
    for route in map(str, findings.operations):
        if route not in checked:
            report.uncovered[told(route)] = told(findings.obstacles.get(route, "No draft for it held."))
        elif route in findings.empty_lists:
            report.uncovered[told(route)] = (
                "The list is empty and no row could be created, so only its status and outline are checked."
            )
        else:
            report.covered.append(told(route))
    return report


def _holds_secret(draft: Draft, findings: Findings, redactor: Redactor) -> bool:
    return any(redactor.text(text) != text for text in STRING.findall(render([draft], findings.definitions)))


def failures_of(
    parts: Parts, drafts: Sequence[Draft], findings: Findings, rounds: Sequence[TrialRound]
) -> dict[str, str]:
    """Make one pass of the drafts, and give why each that did not hold failed."""
    if not drafts:
        return {}
    files = {f"test_{topic}.py": render(each, findings.definitions) for topic, each in _by_topic(drafts).items()}
    with trial_runner(parts, files, rounds, {each.name: each.fault for each in drafts}) as runner:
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
    return {topic: [each for each in drafts if each.topic == topic] for topic in dict.fromkeys(d.topic for d in drafts)}


def _section(heading: str, rows: Sequence[tuple[str, str]]) -> Iterator[Line]:
    if rows:
        yield heading, "yellow"
    for name, text in rows[:SHOWN_ROWS]:
        yield f"  {name}: {text}" if text else f"  {name}", ""
    if len(rows) > SHOWN_ROWS:
        yield f"  ... and {len(rows) - SHOWN_ROWS} more, which --json lists.", ""
