"""The object that --json prints. Keys may be added, never changed."""

from typing import Any

from loopd.state import events as e
from loopd.state.record import Record, timestamp

SCHEMA = 1


def report(record: Record) -> dict[str, Any]:
    end = record.end
    return {
        "schema": SCHEMA,
        "run_id": record.start.run_id,
        "command": record.start.command,
        "outcome": end.outcome,
        "message": end.message,
        "started": timestamp(record.start.at),
        "seconds": round(record.seconds, 3),
        "iterations": record.iterations,
        "culprit": next((found.commit for found in record.all(e.CulpritFound) if found.commit), None),
        "culprits": [_fields(found, "commit", "subject", "invariants", "diff") for found in record.all(e.CulpritFound)],
        "branch": end.branch,
        "usage": record.usage,
        "invariants": [finding.model_dump(mode="json", exclude={"exchanges"}) for finding in end.findings],
        "patches": [
            {
                **_fields(patch.tried, "provider", "strategy", "iteration", "invariants", "files", "message", "diff"),
                **_fields(patch.settled, "status", "commit", "reason", "verified"),
                **({"diff": patch.settled.diff} if patch.settled.diff else {}),
            }
            for patch in record.patches
        ],
        "bundles": [
            {**_fields(bundle, "iteration", "path"), "invariants": [failure.id for failure in bundle.failures]}
            for bundle in record.all(e.BundleBuilt)
        ],
        "verifications": [_fields(each, "stage", "commit", "seconds") for each in record.all(e.Verified)],
        "provider_calls": [_fields(each) for each in record.all(e.ProviderTried)],
        "guards": [_fields(each) for each in record.all(e.GuardRan)],
        "ratchet": [_fields(each) for each in record.all(e.Ratcheted)],
        "notes": [_fields(each) for each in record.all(e.Noted)],
    }


def trace(record: Record) -> dict[str, Any]:
    """The report, with every event."""
    events = [{"event": type(event).__name__, **event.model_dump(mode="json")} for event in record.events]
    return {**report(record), "events": events}


def _fields(event: e.Event, *names: str) -> dict[str, Any]:
    return event.model_dump(mode="json", include=set(names) or None, exclude={"at"})
