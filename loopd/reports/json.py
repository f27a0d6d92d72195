"""This is the object that --json prints. Keys may be added, never changed."""

from typing import Any

from loopd.reports import changes, view
from loopd.state.record import Record, timestamp

SCHEMA = 1


def report(record: Record) -> dict[str, Any]:
    run = view.of_run(record)
    culprits = run.all(view.CulpritView)
    return {
        "schema": SCHEMA,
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
        "selection": run.start.selection,
        "uncommitted": run.uncommitted,
        "usage": run.usage,
        "invariants": [_invariant(invariant) for invariant in run.invariants],
        "patches": [_patch(patch) for patch in run.patches],
        "bundles": [_bundle(bundle) for bundle in run.all(view.BundleView)],
        "verifications": [_fields(each, "stage", "commit", "seconds") for each in run.all(view.PassView)],
        "provider_calls": [_provider_call(call) for call in run.all(view.ProviderCallView)],
        "guards": [_fields(guard, "guard", "action", "reason") for guard in run.all(view.GuardView)],
        "ratchet": [_fields(change, "id", "change") for change in run.all(view.RatchetView)],
        "notes": [_fields(note, "topic", "text") for note in run.all(view.NoteView)],
    }


def trace(record: Record) -> dict[str, Any]:
    """Give the report, with every event as it is stored."""
    events = [{"event": type(event).__name__, **event.model_dump(mode="json")} for event in record.events]
    return {**report(record), "events": events}


def _invariant(invariant: view.InvariantView) -> dict[str, Any]:
    return {
        **_fields(invariant, "id", "verdict", "message", "seconds", "blocking", "hidden", "file", "line", "pass_rate"),
        "intermittent": invariant.intermittent and invariant.intermittent.model_dump(),
        "known": invariant.known,
        "suspects": [_fields(suspect, "file", "start_line", "end_line", "why") for suspect in invariant.suspects],
    }


def _patch(patch: view.PatchView) -> dict[str, Any]:
    judgement = patch.judgement
    evidence = judgement.evidence if judgement else None
    return {
        **_fields(patch.attempt, "iteration", "provider", "strategy", "invariants", "files", "message"),
        "diff": patch.diff,
        "evidence": evidence and evidence.model_dump(),
        "compared": bool(judgement and judgement.changes is not None),
        **(changes.as_json(judgement.changes or (), judgement.unreached) if judgement else changes.as_json(())),
        **_fields(patch.settlement, "status", "commit", "reason", "verified"),
    }


def _bundle(bundle: view.BundleView) -> dict[str, Any]:
    return {**_fields(bundle, "iteration", "path"), "invariants": [failure.id for failure in bundle.failures]}


def _provider_call(call: view.ProviderCallView) -> dict[str, Any]:
    return _fields(call, "provider", "model", "result", "reason", "seconds", "input_tokens", "output_tokens", "cost")


def _fields(source: object, *names: str) -> dict[str, Any]:
    return {name: _field(source, name) for name in names}


def _field(source: object, name: str) -> object:
    value = getattr(source, name)
    if name == "seconds":
        return float(value)  # an event's default is the integer 0
    return list(value) if isinstance(value, tuple) else value
