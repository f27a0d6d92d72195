"""Render results as the object that --json prints. Keys may be added, never changed."""

from collections.abc import Iterable
from typing import Any, assert_never

from loopd.reports import values, view
from loopd.reports.event_view import BundleView, InvariantView, PassView, PatchView, ProviderCallView
from loopd.reports.run_list import RunList
from loopd.reports.status import Status
from loopd.state import events as e
from loopd.state.record import Record, timestamp

SCHEMA = 1


def report(result: values.CommandResult) -> dict[str, Any]:
    return {"schema": SCHEMA, **_body(result)}


def _body(result: values.CommandResult) -> dict[str, Any]:
    match result:
        case Record():
            return _run(view.of_run(result))
        case values.RunTrace(record, now):
            events = [{"event": type(event).__name__, **event.model_dump(mode="json")} for event in record.events]
            return {**_run(now), "events": events}
        case RunList():
            return {"runs": result.newest, "totals": result.totals}
        case Status():
            return _status(result)
        case values.BaselineReport():
            return {**_run(view.of_run(result.record)), "baseline": _fields(result, "file", "known")}
        case values.Dismissal():
            return {"run_id": result.run_id, "command": "dismiss", "outcome": "dismissed"}
        case values.DiffReport():
            fields = _fields(
                result, "outcome", "exit_code", "message", "partial", "ref", "untraced", "requests", "notes", "kept"
            )
            return {"command": "diff", **fields, **_replies(result.changes, result.unreached)}
        case values.StrengthReport():
            survivors = [{**each._asdict(), "changes": _changes(each.changes)} for each in result.survivors]
            return {"command": "strength", "planted": result.planted, **result._asdict(), "survivors": survivors}
        case values.DraftReport():
            return _drafts(result)
        case values.UpdateReport():
            left = [{"invariant": name, "reason": why} for name, why in result.left.items()]
            diffs = [{"file": file, "diff": diff} for file, diff in result.diffs.items()]
            return {"command": "draft", "updated": result.updated, "files": diffs, "left": left}
        case values.SentenceReport():
            return {"command": "draft", **result._asdict()}
        case values.DoctorReport():
            return {"command": "doctor", "outcome": result.outcome, "checks": [c._asdict() for c in result.checks]}
    assert_never(result)


def _run(run: view.RunView) -> dict[str, Any]:
    culprits = run.all(e.CulpritFound)
    return {
        "run_id": run.start.run_id,
        "command": run.start.command,
        "outcome": run.outcome,
        "message": run.message,
        "started": timestamp(run.start.at),
        "seconds": round(run.seconds, 3),
        "iterations": run.iteration_count,
        "culprit": next((culprit.commit for culprit in culprits if culprit.commit), None),
        "culprits": [_fields(culprit, "invariants", "commit", "subject", "diff") for culprit in culprits],
        "branch": run.proposal_branch,
        "closed": run.closed,
        "proposal_state": run.proposal_state,
        "earlier_proposals": [
            {"run_id": each.proposed_by, **_fields(each, "branch", "state")} for each in run.earlier_proposals
        ],
        "next": [step._asdict() for step in run.next],
        "routes": run.routes and run.routes.model_dump(),
        "selection": run.start.selection,
        "uncommitted": run.uncommitted,
        "usage": run.usage,
        "invariants": [_invariant(invariant) for invariant in run.invariants],
        "patches": [_patch(patch) for patch in run.patches],
        "bundles": [_bundle(bundle) for bundle in run.all(BundleView)],
        "verifications": [_fields(each, "stage", "commit", "seconds") for each in run.all(PassView)],
        "provider_calls": [_provider_call(call) for call in run.all(ProviderCallView)],
        "guards": [_fields(guard, "guard", "action", "reason") for guard in run.all(e.GuardRan)],
        "ratchet": [_fields(change, "id", "change") for change in run.all(e.Ratcheted)],
        "notes": [_fields(note, "topic", "text") for note in run.all(e.Noted)],
    }


def _invariant(invariant: InvariantView) -> dict[str, Any]:
    return {
        **_fields(invariant, "id", "verdict", "message", "seconds", "blocking", "hidden", "file", "line", "pass_rate"),
        "intermittent": invariant.intermittent and invariant.intermittent.model_dump(),
        "known": invariant.known,
        "suspects": [_fields(suspect, "file", "start_line", "end_line", "why") for suspect in invariant.suspects],
    }


def _patch(patch: PatchView) -> dict[str, Any]:
    judgement = patch.judgement
    evidence = judgement.evidence if judgement else None
    return {
        **_fields(patch.attempt, "iteration", "provider", "strategy", "invariants", "files", "message"),
        "diff": patch.diff,
        "evidence": evidence and evidence.model_dump(),
        "compared": bool(judgement and judgement.changes is not None),
        **(_replies(judgement.changes or (), judgement.unreached) if judgement else _replies((), ())),
        **_fields(patch.settlement, "status", "commit", "reason", "verified"),
    }


def _bundle(bundle: BundleView) -> dict[str, Any]:
    return {**_fields(bundle, "iteration", "path"), "invariants": [failure.id for failure in bundle.failures]}


def _provider_call(call: ProviderCallView) -> dict[str, Any]:
    return _fields(call, "provider", "model", "result", "reason", "seconds", "input_tokens", "output_tokens", "cost")


def _status(status: Status) -> dict[str, Any]:
    check = status.check
    routes = check and check.routes and check.routes.model_dump()
    return {
        **status._asdict(),
        "details": list(status.details),
        "check": check and {**check._asdict(), "at": timestamp(check.at), "routes": routes},
        **{name: [row._asdict() for row in getattr(status, name)] for name in ("next", "proposals", "loosened")},
        **{
            name: [row.model_dump() for row in getattr(status, name)]
            for name in ("failing", "flaky", "culprits", "tried")
        },
    }


def _drafts(drafts: values.DraftReport) -> dict[str, Any]:
    return {
        "command": "draft",
        "document": drafts.document or None,
        "framework": drafts.framework or None,
        "login": drafts.login or None,
        "login_problem": drafts.login_problem or None,
        "asked": drafts.asked and drafts.asked._asdict(),
        "writes": drafts.may_write,
        "files": [{"file": file, "invariants": names} for file, names in drafts.files.items()],
        "already_there": drafts.already_there,
        "dropped": [{"invariant": name, "reason": why} for name, why in drafts.dropped.items()],
        "problems": [{"route": route, "problem": text} for route, text in drafts.problems],
        "covered": drafts.covered,
        "uncovered": [{"route": route, "reason": why} for route, why in drafts.uncovered.items()],
    }


def _replies(changes: Iterable[e.ChangedReply], unreached: Iterable[e.Unreached]) -> dict[str, Any]:
    return {"changes": _changes(changes), "unreached": [each.model_dump(mode="json") for each in unreached]}


def _changes(changes: Iterable[e.ChangedReply]) -> list[dict[str, Any]]:
    """A field that a reply lacks is null here, and only then has the key `absent`."""
    listed = [change.model_dump(mode="json") for change in changes]
    for field in (field for change in listed for field in change["fields"] if not field["absent"]):
        del field["absent"]
    return listed


def _fields(source: object, *names: str) -> dict[str, Any]:
    return {name: _field(source, name) for name in names}


def _field(source: object, name: str) -> object:
    value = getattr(source, name)
    if name == "seconds":
        return float(value)  # an event's default is the integer 0
    return list(value) if isinstance(value, tuple) else value
