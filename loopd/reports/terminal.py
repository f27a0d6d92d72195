"""Render results, and the events of a live run, as lines for a terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, assert_never

from loopd.reports import values, view, words
from loopd.reports.event_view import (
    BundleView,
    EventView,
    InvariantView,
    JudgementView,
    PassView,
    ProviderCallView,
    SettlementView,
    of_event,
)
from loopd.reports.next_steps import Steps
from loopd.reports.run_list import RunList
from loopd.reports.status import Status
from loopd.state import events as e
from loopd.state.record import Record, timestamp
from loopd.text import count, one_line, printable

Line = tuple[str, str]  # text, and its style on a terminal

CHANGES_SHOWN = 3  # for each patch
SURVIVORS_SHOWN = 20
ROWS_SHOWN = 15
_COLOURS = {
    **dict.fromkeys(("passed", "green", "fixed", "landed", "applied", "patch"), "green"),
    **dict.fromkeys(("failed", "red", "error", "refused"), "red"),
}


def lines(result: values.CommandResult) -> Iterable[Line]:
    match result:
        case Record():
            return conclusion(result)
        case values.RunTrace():
            return trace(result.now)
        case RunList():
            return _run_list(result)
        case Status():
            return ((text, "") for text in _status(result))
        case values.BaselineReport():
            return [(f"Recorded {count(result.known, 'known failure')} in {result.file}. Commit it.", "bold")]
        case values.Dismissal():
            said = f"Dismissed the proposal of run {result.run_id}. Only `loopd apply` will land that patch now."
            return [(text, "") for text in (said, *_next(result.next))]
        case values.DiffReport():
            return _diff(result)
        case values.StrengthReport():
            return _strength(result)
        case values.DraftReport():
            return _drafts(result)
        case values.UpdateReport():
            return _update(result)
        case values.SentenceReport():
            return _sentence(result)
        case values.DoctorReport():  # its checks were shown as they were made
            counts = Counter(check.status for check in result.checks)
            text = f"{result.outcome}: {count(counts['problem'], 'problem')}, {count(counts['warning'], 'warning')}"
            return [(text, "bold red" if result.exit_code else "bold green")]
    assert_never(result)


def describe(event: e.Event) -> Iterator[Line]:
    """Describe one event of a live run."""
    return _event(of_event(event), whole=False)


def conclusion(record: Record) -> Iterator[Line]:
    return _conclusion(view.of_run(record))


def trace(run: view.RunView) -> Iterator[Line]:
    """Describe every step of a run beside its time, and then how the run ended."""
    for step in run.steps:
        for index, (text, style) in enumerate(_event(step.event, whole=True)):
            yield f"{step.elapsed:7.1f} s  {text}" if index == 0 else f"{'':11}{text}", style
    yield from _conclusion(run)


def doctor_check(check: values.Check) -> Iterator[Line]:
    first, _, rest = printable(check.message).strip().partition("\n")
    style = {"ok": "green", "warning": "yellow", "problem": "red", "skipped": "dim"}[check.status]
    yield f"{check.status:<8}{one_line(check.name)}: {one_line(first, 1000)}", style
    yield from ((f"    {text}", style) for text, style in _quoted(rest, 30))
    if check.remedy:
        yield f"        To mend: {one_line(check.remedy, 1000)}", "cyan"


def changed_replies(
    changes: Sequence[e.ChangedReply],
    unreached: Sequence[e.Unreached] = (),
    indent: str = "",
    most: int = words.MOST_CHANGES,
) -> Iterator[Line]:
    for number, (cause, own) in enumerate(words.by_cause(changes[:most])):
        if cause or number:
            yield f"{indent}{f'Through {words.places(cause, one_line)}' if cause else words.NO_CAUSE}:", "bold"
        for change in own:
            yield from _changed_reply(change, indent)
    if changes[most:]:
        yield f"{indent}And {count(len(changes) - most, 'more change')}, which --json lists.", "yellow"
    for each in unreached[: words.MOST_FILES]:
        yield f"{indent}Not reached: {one_line(each.file)}{words.line_ranges(each)}", "yellow"
    if unreached[words.MOST_FILES :]:
        yield f"{indent}Not reached: {count(len(unreached) - words.MOST_FILES, 'more file')}", "yellow"


def _changed_reply(change: e.ChangedReply, indent: str) -> Iterator[Line]:
    title = f"{words.CHANGE_KINDS[change.kind]}: {one_line(words.request(change))}{words.similar(change)}"
    yield indent + title, "bold yellow" if change.kind in ("status", "value") else "bold red"
    yield f"{indent}  from {one_line(change.source)}", "dim"
    for field in change.fields[: words.MOST_FIELDS]:
        yield f"{indent}  {one_line(field.at)}: {words.value(field, 'before')} -> {words.value(field, 'after')}", ""
    if rest := change.fields[words.MOST_FIELDS :]:
        yield f"{indent}  and {count(len(rest), 'more field')}", "dim"
    yield from ((f"{indent}  after {words.flat(each)}", "dim") for each in change.setup)
    if change.curl:
        yield f"{indent}  {words.flat(change.curl)}", "cyan"


def _event(event: EventView | None, whole: bool) -> Iterator[Line]:
    """`whole` adds the verdicts and guards that a live report leaves out."""
    match event:
        case e.RunStarted():
            yield one_line(f"loopd {event.command} {event.run_id}: {event.target}"), "bold"
        case e.Noted():
            yield from _message("Note: ", event.text, "yellow")
        case PassView():
            yield f"{event.title}: {event.tally} ({event.seconds:.1f} s)", ""
            yield from _invariants(event.invariants if whole else ())
        case e.CulpritFound():
            what = f"{event.commit[:12]} {one_line(event.subject)}" if event.commit else "uncommitted work"
            yield f"Culprit: {what} ({count(event.steps, 'step')}, {event.seconds:.1f} s)", "magenta"
        case BundleView():
            yield f"Iteration {event.iteration}" if event.iteration else "Failure", "bold"
            failures = event.failures if whole else event.failures[:5]
            yield from _invariants(failures, suspects=3 if whole or not event.iteration else 1)
            yield f"  bundle: {one_line(event.path, 1000)}", "dim"
        case ProviderCallView():
            who = one_line(event.provider + (f" ({event.model})" if event.model else ""))
            yield from _reason(f"  {who} {event.wording} ({event.spent})", event.reason, _colour(event.result))
        case e.GuardRan() if whole or event.action == "allowed":
            yield from _reason(f"  guard {event.guard} {event.action}", event.reason, "dim")
        case e.PatchTried():
            yield f"  Patch {event.number}: {one_line(event.message)}", "bold"
            if whole and event.reasoning:
                yield f"  reasoning: {one_line(event.reasoning, 1000)}", ""
            for text, _ in _quoted(event.diff, 200):
                yield text, {"+": "green", "-": "red"}.get(text.partition("| ")[2][:1], "dim")
        case JudgementView():
            if event.proof:
                yield f"  Evidence: {event.proof}", ""
            if event.changes is not None:
                yield f"  Replies: {words.change_tally(event.changes)}", ""
            yield from changed_replies(event.changes or (), event.unreached, indent="  ", most=CHANGES_SHOWN)
            opening, style = ("  Kept: ", "green") if event.kept else ("  Reverted: ", "red")
            yield from _message(opening, event.reason, style)
        case SettlementView() if whole or event.status != "reverted":
            commit = f" as {event.commit[:12]}" if event.commit else ""
            proof = f" ({event.proof})" if event.proof else ""
            opening = f"Patch {event.number} {event.status}{commit}{proof}"
            yield from _reason(opening, event.reason, _colour(event.status))
        case e.Ratcheted():
            yield f"Ratchet: {one_line(event.id)} {words.RATCHET[event.change]}", "yellow"
        case e.ProposalSeen():
            yield words.earlier_proposal(event), "yellow"


def _conclusion(run: view.RunView) -> Iterator[Line]:
    yield from _invariants(run.notable, suspects=1)
    if run.routes:
        yield f"Routes: {words.routes(run.routes)}.", "dim"
    for text in run.afterwards:
        yield text, "bold"
    steps = run.next
    if run.proposal_waits and steps:
        yield f"The proposal waits on {run.proposal_branch}. Land it with: {steps[0].command}", "yellow"
        yield from ((text, "yellow") for text in _next(steps[1:])[1:])
    else:
        yield from ((text, "yellow") for text in _next(steps))
    style = f"bold {_colour(run.outcome)}"
    if run.message:
        yield from _message(f"{run.outcome}: ", run.message, style)
    if run.invariants or run.patches or not run.message:
        yield f"{run.outcome}: {run.totals}", style


def _invariants(invariants: Iterable[InvariantView], suspects: int = 0) -> Iterator[Line]:
    for invariant in invariants:
        yield f"  {invariant.verdict} {one_line(invariant.id)}{invariant.qualifiers}", _colour(invariant.verdict)
        yield from _quoted(invariant.message, 8)
        for suspect in invariant.suspects[:suspects]:
            yield f"    suspect {one_line(f'{suspect.place}: {suspect.why}')}", "cyan"


def _run_list(runs: RunList) -> Iterator[Line]:
    for row in runs.newest:
        yield _run_row(row), _colour(row["outcome"])
    totals = ", ".join(f"{name.replace('_', ' ')}: {number:,}" for name, number in runs.totals.items())
    yield f"In all: {totals}" if runs.rows else "No runs yet.", "bold"


def _run_row(row: Mapping[str, Any]) -> str:
    verdicts = [f"{number} {verdict}" for verdict, number in row["verdicts"].items()]
    patches = [f"{number} {status}" for status, number in row["patches"].items()]
    patches += [row["closed"]] if row.get("closed") else []
    details = ", ".join(verdicts) + (f"; patches: {', '.join(patches)}" if patches else "")
    return f"{row['run_id']}  {row['command']:<6} {row['outcome']:<12} {row['seconds']:>7.1f} s  {details}".rstrip()


def _status(status: Status) -> Iterator[str]:
    told = [*status.details, *(f"{label}: {fact}" for label, fact in status.facts)]
    if check := status.check:
        told.append(f"Checked {timestamp(check.at)} by run {check.run_id}: {check.tally}.")
    yield f"{status.state}: {status.headline}"
    yield from (f"  {one_line(each, 1000)}" for each in told)
    yield from (text for text, _ in _quoted(status.log, 20))
    yield from _next(status.next)


def _next(steps: Steps) -> list[str]:
    return ["Next:", *(f"  {step.command}  # {step.why}" for step in steps)] if steps else []


def _diff(diff: values.DiffReport) -> Iterator[Line]:
    yield from changed_replies(diff.changes, diff.unreached)
    if diff.untraced:
        yield f"Changed, but cannot be traced: {one_line(', '.join(diff.untraced), 1000)}", "yellow"
    yield from ((f"Note: {one_line(note, 1000)}", "yellow") for note in diff.notes)
    yield from ((f"Kept: {one_line(file)}", "bold") for file in diff.kept)
    yield from ((one_line(doubt, 1000), "bold yellow") for doubt in diff.doubts)
    yield f"{diff.outcome}: {diff.totals}", "bold yellow" if diff.exit_code else "bold green"


def _strength(report: values.StrengthReport) -> Iterator[Line]:
    missing = [each for each in report.survivors if each.changes]
    for each in missing[:SURVIVORS_SHOWN]:
        yield f"Not caught: {one_line(each.file)}:{each.line}: {one_line(each.fault)}", "bold"
        yield from changed_replies(each.changes[:1], indent="  ")
    if missing[SURVIVORS_SHOWN:]:
        yield f"And {len(missing) - SURVIVORS_SHOWN} more, which --json lists.", ""
    if report.left_out:
        yield f"Left out {count(report.left_out, 'invariant')} that did not pass without any fault.", "yellow"
    if report.untried:
        yield f"There was no time for {count(report.untried, 'more fault')}. --seconds gives more.", "dim"
    yield f"Caught {report.caught} of {count(report.planted, 'planted fault')}.", "bold"
    if report.survivors:
        told = f"Of the {len(report.survivors)} left, {len(missing)} changed a reply"
        yield f"{told}: each of those is an invariant that is missing." if missing else f"{told}.", "bold"


def _drafts(report: values.DraftReport) -> Iterator[Line]:
    yield f"Read the OpenAPI document {report.document}." if report.document else "Found no OpenAPI document.", ""
    if report.framework:
        yield f"Read the routes from {report.framework}.", ""
    if report.login:
        yield f"Logged in by {report.login}.", ""
    if report.login_problem:
        yield f"{'' if report.login else 'Not logged in. '}{report.login_problem}", "yellow"
    for file, names in report.files.items():
        yield f"Wrote {file}: {count(len(names), 'invariant') if names else 'what they share'}", "green"
    yield from _section("The service already gets this wrong:", report.problems)
    yield from _section("Not covered:", [row for row in report.uncovered.items() if row[0] not in report.uncalled])
    yield from _section("Dropped:", list(report.dropped.items()))
    if not report.may_write:
        uncalled = [(route, "") for route in report.uncovered if route in report.uncalled]
        yield from _section("Not called, since the target is not disposable:", uncalled)
        text = 'Name each route that is safe to call, as in --route "GET /orders". If the service\'s data is'
        yield f"{text} throwaway, set disposable = true in loopd.toml instead: that gives far more.", "yellow"
    if report.asked:
        remarks = [(each, "") for each in report.asked.remarks]
        yield from _section("The provider's remarks, which loopd has not checked:", remarks)
        yield one_line(str(report.asked), 1000), "yellow" if report.asked.stopped else ""
    yield _drafts_conclusion(report), "bold"


def _drafts_conclusion(report: values.DraftReport) -> str:
    routes = f"{len(report.covered)} of {count(len({*report.covered, *report.uncovered}), 'route')}"
    if not report.framework:
        routes += " found. The total is unknown, since no framework gave its table of routes"
    if total := sum(map(len, report.files.values())):
        proof = "Each held in two passes, and failed on spoiled replies."
        then = "Read them, commit them, and run `loopd check`."
        return f"Drafted {count(total, 'invariant')} for {routes}. {proof} {then}"
    if report.already_there:
        return f"Nothing new: the suite has all {count(report.already_there, 'draft')} already."
    if report.uncovered:
        return "Nothing could be drafted."
    return "Found no routes, and the total is unknown. Give --route, or add an OpenAPI document or a live test."


def _update(report: values.UpdateReport) -> Iterator[Line]:
    for file, diff in report.diffs.items():
        yield one_line(file), "bold"
        for line in printable(diff).rstrip("\n").split("\n"):
            yield f"  | {line}", {"+": "green", "-": "red"}.get(line[:1], "")
    yield from _section("Still failing, and left alone:", list(report.left.items()))
    if report.updated:
        then = "If each change was meant, run `loopd check --accept`, and commit them."
        yield f"Updated {count(len(report.updated), 'draft')}. {then}", "bold"
    else:
        yield "No draft could be updated." if report.left else "No draft fails, so nothing was changed.", "bold"


def _sentence(report: values.SentenceReport) -> Iterator[Line]:
    yield from ((f"  | {line}", "") for line in printable(report.source).strip("\n").split("\n"))
    said, *quoted = printable(report.message).split("\n")
    yield said, "bold"
    if report.fault:
        yield f"  Fault: {one_line(report.fault)}", ""
    yield from ((f"  | {line}", "") for line in quoted)
    if report.file:
        yield f"Wrote {report.file}. A model wrote it, so read it before you commit it.", "bold green"
    else:
        yield "It was not kept, and nothing was written.", "bold yellow"


def _section(heading: str, rows: Sequence[tuple[str, str]]) -> Iterator[Line]:
    if rows:
        yield heading, "yellow"
    for name, text in rows[:ROWS_SHOWN]:
        yield f"  {name}: {text}" if text else f"  {name}", ""
    if len(rows) > ROWS_SHOWN:
        yield f"  ... and {len(rows) - ROWS_SHOWN} more, which --json lists.", ""


def _colour(state: str) -> str:
    return _COLOURS.get(state, "yellow")


def _reason(opening: str, reason: str, style: str) -> Iterator[Line]:
    return _message(f"{opening}: " if reason else opening, reason, style)


def _message(opening: str, text: str, style: str) -> Iterator[Line]:
    first, _, rest = text.strip().partition("\n")
    yield opening + one_line(first, 1000), style
    yield from _quoted(rest, 30)


def _quoted(text: str, most: int) -> Iterator[Line]:
    """Put text behind a bar, so that no line of it can pass for ours, or for a command to a CI runner."""
    lines = printable(text).strip("\n").split("\n") if text.strip() else []
    if len(lines) > most:  # a traceback has its cause at the end
        lines[most // 2 : -(most // 2)] = [f"... {count(len(lines) - most, 'more line')}"]
    return ((f"    | {line[:500]}", "") for line in lines)
