"""Decide whether an invariant that a model wrote is worth keeping: it must pass now, and fail under a fault."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Literal

from pydantic import BaseModel, Field

from loopd.drafts.caller import parsed_json
from loopd.drafts.planting import Fault, Planter
from loopd.drafts.source import HELPERS_FILE
from loopd.drafts.suite_files import drafts_suite
from loopd.drafts.trial import UNSPOILED, Notes, TestName, failed_an_assertion, suite_runner, test_of, trial_runner
from loopd.errors import SuiteBroken, WillNotStart
from loopd.patch.change import read_change
from loopd.patch.protected import Protection
from loopd.patch.rules import broken_rules
from loopd.patch.values import Refused
from loopd.reports.quoting import clip
from loopd.results import Result
from loopd.run.context import Context
from loopd.state.events import Progress
from loopd.steps.observations import FAILURES
from loopd.steps.runner import Runner
from loopd.steps.verdicts import Verdicts
from loopd.targets.target import Code
from loopd.text import count
from loopd.traffic.calls import Call, header
from loopd.traffic.slots import Routes

MAX_SOURCE_CHARS = 20_000
MOST_FAULTS = 60
MESSAGE_CHARS = 4000
FILE = "test_draft.py"
_BARRED = ("process", "eval", "new-host")  # once kept, it runs outside the sandbox like any invariant


class InvariantProof(BaseModel):
    verdict: Literal["proved", "fails-now", "cannot-fail", "unusable"] = Field(
        description="proved: it passes now, and fails under `fault`. fails-now: it may have found a bug"
    )
    message: str
    fault: str = ""


def prove(context: Context, source: str, about: str = "") -> InvariantProof:
    """Try a pytest file. `about` says what it is for, which steers the faults."""
    clean = context.journal.redactor.text
    if problem := problem_with(source, context.settings.config.gate.allow):
        return InvariantProof(verdict="unusable", message=clean(problem))
    admit_unreviewed_code(context)
    with trial_runner(context, {FILE: source}) as runner:
        try:
            proof = _prove(context, runner, f"{about} {source}")
        except SuiteBroken as error:
            proof = InvariantProof(verdict="unusable", message=error.problem)
    return InvariantProof(
        verdict=proof.verdict, message=clip(clean(proof.message), MESSAGE_CHARS), fault=clean(proof.fault)
    )


def prove_each(
    context: Context, files: Mapping[str, str], planter: Planter, faults: Sequence[Fault]
) -> tuple[dict[TestName, str], dict[Fault, set[TestName]]]:
    """Try many tests on one start, and on one more for each fault. A spoiled reply will do in place of a fault.

    Give why each test that is not proved failed, or its file under an empty name, and the tests that catch each fault.
    """
    files, failures, results = dict(files), {}, Verdicts(())
    notes: Notes = {}
    while tests := [name for name in files if name != HELPERS_FILE]:
        context.journal.emit(Progress(text="Trying the provider's tests"))
        try:
            with trial_runner(context, files, ("forward", "backward", "replies"), notes=notes) as runner:
                results = runner.run(planter.clean)
            break
        except SuiteBroken as error:
            for name in [each for each in tests if each in error.problem] or tests:
                failures[TestName(name, "")] = error.problem
                del files[name]
    calls, caught = results.calls(), {fault: set[TestName]() for fault in faults}
    sound = frozenset(each.id for each in results.results if each.verdict == "passed" or each.message == UNSPOILED)
    noticed: set[str] = set()
    with trial_runner(context, files) as runner:
        for number, fault in enumerate(faults if sound else (), 1):
            text = f"Trying them on planted fault {number} of {len(faults)}"
            context.journal.emit(Progress(text=text, done=number - 1, total=len(faults)))
            found = list(_noticing(planter.run_with(fault, sound, runner), calls))
            caught[fault].update(map(test_of, found))
            noticed.update(each.id for each in found)
    for result in results.results:
        if result.verdict != "passed" and result.id not in noticed:
            last = "".join(f"\n{e.method} {e.url} -> {e.status} {e.response_body}" for e in result.exchanges[-1:])
            why = f"{result.verdict}: {result.message}{last}"
            failures[test_of(result)] = UNSPOILED if result.id in sound else why
        elif max(notes.get(result.id, {}).get("statuses") or [0]) >= 500:
            failures[test_of(result)] = "It passes on a 5xx, which is never meant."
    return failures, caught


def problem_with(source: str, allowed: tuple[str, ...]) -> str:
    if len(source) > MAX_SOURCE_CHARS:
        return f"It has {len(source):,} characters, and the limit is {MAX_SOURCE_CHARS:,}."
    try:
        change = read_change(FILE, b"", source.encode(errors="replace"))
    except Refused as refusal:
        return refusal.reason.replace("would no longer", "does not").replace(FILE, "It", 1)
    broken = broken_rules(change, "", Protection(set(), ()), is_critical=False)
    return next((why.replace(FILE, "It", 1) for rule, why in broken if rule in _BARRED and rule not in allowed), "")


def admit_unreviewed_code(context: Context) -> None:
    """Treat the draft as a patch: it runs in the sandbox or not at all. Learn first whether the service works there."""
    sandbox, own = context.shell.sandbox, Code(context.workspace.look().commit)
    with suite_runner(context) as runner:
        passing_outside = cache(lambda: runner.run(Code()).passing)

        def works() -> bool:
            """A service may start without a secret that the sandbox withholds, and then fail at its login."""
            if not drafts_suite(context.settings.config):
                return _starts(context, own)
            try:
                failing = runner.run(own).having(*FAILURES, "infra")
                return not (failing and failing & passing_outside())
            except WillNotStart:
                return False
            except SuiteBroken:  # it may have no invariant yet
                return _starts(context, own)

        if sandbox.is_on:
            context.journal.emit(Progress(text="Trying the service in the sandbox"))
            sandbox.works(works)
        sandbox.admit_patch()


def _starts(context: Context, code: Code) -> bool:
    try:
        with context.target.serve(code) as live:
            live.wait(context.budget.deadline)
    except WillNotStart:
        return False
    return True


def _prove(context: Context, runner: Runner, about: str) -> InvariantProof:
    planter, emit = Planter(context, runner), context.journal.emit
    emit(Progress(text="Running the draft"))
    first = planter.run_clean()
    if refusal := _unless_it_passes(first) or _unless_it_passes(runner.run(planter.clean), is_rerun=True):
        return refusal
    if not any(result.exchange_count for result in first.results) and not first.calls():
        return InvariantProof(verdict="cannot-fail", message="It sends no request to the service.")
    deadline, tried = time.monotonic() + context.settings.config.fixer.builtin_seconds, 0
    for tried, fault in enumerate(planter.faults(first, about)[:MOST_FAULTS], 1):
        emit(Progress(text=f"Planting fault {tried}, in {fault.file}"))
        if failure := _catches(planter, fault, first.calls()) and _catches(planter, fault, first.calls()):
            # Were the failures down to the time or to data left behind, it would now fail without the fault too.
            told = f"It passes now, and fails under a planted fault.\n{failure.message}"
            proved = InvariantProof(verdict="proved", message=told, fault=f"{fault.file}:{fault.line}: {fault.action}")
            return _unless_it_passes(runner.run(planter.clean), is_rerun=True) or proved
        if time.monotonic() > deadline:
            break
    told = f"None of its assertions failed under {count(tried, 'fault')} planted in the lines that it runs."
    return InvariantProof(verdict="cannot-fail", message=told)


def _unless_it_passes(verdicts: Verdicts, is_rerun: bool = False) -> InvariantProof | None:
    if not (result := next((each for each in verdicts.results if each.verdict != "passed"), None)):
        return None
    if is_rerun:
        return InvariantProof(verdict="unusable", message=f"It passes only now and then.\n{result.message}")
    if result.verdict == "failed":
        told = "It fails on today's code. It may have found a bug, or it may be wrong itself."
        return InvariantProof(verdict="fails-now", message=f"{told}\n{result.message}")
    return InvariantProof(verdict="unusable", message=f"Its verdict is {result.verdict}.\n{result.message}")


def _catches(planter: Planter, fault: Fault, clean: Sequence[Call]) -> Result | None:
    return next(_noticing(planter.run_with(fault), clean), None)


def _noticing(verdicts: Verdicts | None, clean: Sequence[Call]) -> Iterator[Result]:
    """Give the tests whose assertions noticed a fault. A crash, a lost route or a broken reply fails any test."""
    for result in filter(failed_an_assertion, verdicts.results if verdicts else ()):
        assert verdicts
        statuses = [500 if each.error else each.status or 500 for each in result.exchanges] or [200]
        calls = [call for call in verdicts.calls() if call.invariant in ("", result.id)]
        if max(statuses) < 500 and statuses[-1] not in (404, 405) and all(is_well_formed(c, clean) for c in calls):
            yield result


def is_well_formed(call: Call, clean: Sequence[Call]) -> bool:
    """Tell whether a reply is whole, and is JSON if the clean code always answered that route in JSON."""
    if not (reply := call.reply) or reply.status >= 500:
        return False
    length = header(reply.headers, "content-length")
    is_plain = call.request.method != "HEAD" and not header(reply.headers, "content-encoding")
    if length and is_plain and length != str(len(reply.body)):
        return False
    routes = Routes([*clean, call])
    before = [each.reply for each in clean if each.reply and routes.of(each.request) == routes.of(call.request)]
    was_json = [parsed_json(each.body) is not None for each in before]
    return not (was_json and all(was_json)) or parsed_json(reply.body) is not None
