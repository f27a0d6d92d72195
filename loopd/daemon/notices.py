"""Decide which changes of state are worth a notice, and word it. All foreign text comes from the redacted record."""

from collections.abc import Collection
from typing import Any, Literal

from loopd import hidden
from loopd.daemon.attempts import patched_files
from loopd.daemon.triggers import WHOLE_SUITE
from loopd.reports import words
from loopd.reports.next_steps import Steps
from loopd.results import START
from loopd.state.record import Record, timestamp
from loopd.text import one_line

Kind = Literal["broke", "fixed", "proposed", "gave_up", "recovered"]

ANY_TIER = "*"  # stands for every tier when nothing could run at all
MOST_LISTED = 20
MOST_LINES_IN_SLACK = 8
HEADLINES = {
    "broke": "broke",
    "fixed": "was fixed",
    "proposed": "broke, and a proposal waits",
    "gave_up": "is still broken; loopd gave up",
    "recovered": "recovered",
}


def advance(
    state: dict[str, Any], record: Record, tier: str, given_up: Collection[str]
) -> tuple[Kind | None, dict[str, Any]]:
    """Give the notice that this run calls for, and the state after it.

    `failing` holds what was last told of each invariant, and the tier that found it. `troubled` holds the tiers that
    are not green though no invariant failed, as in an outage.
    """
    before: dict[str, dict[str, str]] = state.get("failing", {})
    was_unjudged = set(state.get("troubled", ()))
    verdicts = {finding.id: finding.verdict for finding in record.end.findings}
    failed = {each.id for each in record.end.findings if each.blocking and each.verdict == "failed"}.union(given_up)
    good = record.end.outcome in ("green", "fixed")

    def still_fails(invariant: str) -> bool:
        """A run says nothing of an invariant that it left out or could not judge."""
        if invariant in verdicts:
            return not good and verdicts[invariant] not in ("passed", "flaky")
        if not verdicts or START in verdicts:
            return True
        return invariant != START and tier not in (WHOLE_SUITE, before[invariant]["tier"])

    failing = {each: before[each] for each in filter(still_fails, before)}
    proposed = record.awaiting_review
    for each in failed | proposed:
        told = before.get(each, {}).get("told", "broke")
        if each in proposed and (record.waiting or told != "gave_up"):
            told = "proposed"
        elif each in given_up:
            told = "gave_up"
        failing[each] = {"told": told, "tier": tier}

    if good or failed or proposed:
        unjudged = set() if tier == WHOLE_SUITE else was_unjudged - {tier, ANY_TIER}
    elif tier != WHOLE_SUITE and set(verdicts.values()) == {"skipped"}:
        unjudged = was_unjudged  # an empty tier
    else:
        unjudged = was_unjudged | {tier if verdicts else ANY_TIER}

    newly_told = {now["told"] for each, now in failing.items() if before.get(each, {}).get("told") != now["told"]}
    kind: Kind | None = None
    if record.waiting or "proposed" in newly_told:
        kind = "proposed"
    elif "gave_up" in newly_told:
        kind = "gave_up"
    elif newly_told or (unjudged and not was_unjudged):
        kind = "broke"
    elif patched_files(record):
        kind = "fixed"
    elif (before or was_unjudged) and not failing and not unjudged:
        kind = "recovered"
    return kind, {"failing": failing, "troubled": sorted(unjudged)}


def as_json(kind: Kind, record: Record, project: str, tier: str, steps: Steps) -> dict[str, Any]:
    start, end = record.start, record.end
    bad = [finding for finding in end.findings if finding.verdict not in ("passed", "skipped")]
    kept = [patch for patch in record.patches if patch.settled.status != "reverted"]
    return {
        "schema": 1,
        "event": kind,
        "project": project,
        "tier": tier,
        "run_id": start.run_id,
        "at": timestamp(end.at),
        "trigger": start.trigger,
        "outcome": end.outcome,
        "branch": start.branch,
        "commit": start.head,
        "summary": one_line(end.message) or words.totals(record),
        "proposal": end.branch
        or next((each.branch for each in record.earlier_proposals if each.state == "waiting"), None),
        "next": [step._asdict() for step in steps],
        "invariants": [
            {"id": each.id, "verdict": each.verdict, "message": one_line(hidden.for_loop_md(each).message)}
            for each in bad[:MOST_LISTED]
        ],
        "patches": [
            {
                "status": patch.settled.status,
                "commit": patch.settled.commit,
                "provider": patch.tried.provider,
                "message": one_line(patch.tried.message),
                "invariants": list(patch.tried.invariants[:MOST_LISTED]),
            }
            for patch in kept[:MOST_LISTED]
        ],
    }


def as_slack(notice: dict[str, Any]) -> dict[str, Any]:
    details = [f"{each['verdict']} {each['id']}: {each['message']}" for each in notice["invariants"]]
    details += [f"{each['status']} {(each['commit'] or '')[:12]}: {each['message']}" for each in notice["patches"]]
    steps = [f"{step['command']}  # {step['why']}" for step in notice["next"]]
    lines = [
        f"{notice['project']} {HEADLINES[notice['event']]} ({notice['outcome']}: {notice['summary']})",
        *details[:MOST_LINES_IN_SLACK],
        f"loopd show {notice['run_id']}",
        *steps[:MOST_LINES_IN_SLACK],
    ]
    text = "\n".join(one_line(line, 500) for line in lines)
    # Mentions and labelled links need angle brackets. The flags turn off the rest of Slack's markup.
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return {"text": escaped, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
