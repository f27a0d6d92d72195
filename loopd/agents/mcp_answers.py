"""Build the answers of the MCP tools, cut to fit. Records must have passed `hidden.for_agents`."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from pydantic import BaseModel, Field

from loopd import hidden
from loopd.locate.bundle import Bundle
from loopd.redaction import Redactor
from loopd.reports import view, words
from loopd.reports.event_view import ProviderCallView
from loopd.reports.prompt import render
from loopd.reports.quoting import clip
from loopd.reports.values import DiffReport
from loopd.results import Verdict
from loopd.state import events as e
from loopd.state.record import Record

# Claude Code takes 25,000 tokens from a tool. A reply carries the report twice: as text, and structured.
MAX_BYTES = 30_000
MOST_BUNDLES = 3
FOLDER = "The project's folder, in the worktree that this is about"

Answer = TypeVar("Answer", bound=BaseModel)


class Invariant(BaseModel):
    id: str
    verdict: Verdict
    message: str
    blocking: bool
    suspects: list[str] = Field(description="file:lines and why, likeliest first")


class PatchResult(BaseModel):
    provider: str
    status: e.PatchStatus = Field(
        description="landed: committed. applied: in the working file only. proposed: on `branch`. reverted: not kept"
    )
    commit: str | None
    reason: str
    diff: str


class Report(BaseModel):
    folder: str = Field(default="", description=FOLDER)
    run_id: str
    outcome: e.Outcome = Field(description="Only green and fixed mean that the invariants hold")
    message: str
    verdicts: dict[str, int]
    invariants: list[Invariant] = Field(description="Those that did not pass, except hidden ones")
    hidden_failures: int = Field(description="Nothing more is told of these. Mend the cause, not the visible cases")
    bundles: list[str] = Field(description="Markdown: the evidence for each group of failures with one likely cause")
    patches: list[PatchResult]
    refusals: list[str] = Field(description="Why the gate turned a patch down, or a provider gave none")
    branch: str | None
    notes: list[str]
    left_out: int = Field(description="Items dropped to fit. Select fewer invariants to see them")


class DiffAnswer(BaseModel):
    folder: str = Field(default="", description=FOLDER)
    outcome: str = Field(description="changed, unchanged, or inconclusive")
    message: str = Field(default="", description="Why a change may have been missed")
    ref: str
    requests: int
    changes: list[e.ChangedReply]
    unreached: list[e.Unreached] = Field(description="Changed lines that no request ran: nothing is known of them")
    untraced: list[str] = Field(description="Changed files of which that cannot be told")
    notes: list[str]
    left_out: int = Field(description="Items dropped to fit. `loopd diff --json` has them all")


def diff_answer(found: DiffReport) -> DiffAnswer:
    return _fitted(lambda room: _diff_answer(found, most=max(1, room // 750)))


def report(record: Record, bundles: Sequence[Bundle], redactor: Redactor) -> Report:
    run = view.of_run(record)
    return _fitted(lambda room: _report(run, bundles, redactor, room))


def _fitted(build: Callable[[int], Answer]) -> Answer:
    """Build the answer with less and less room, until it fits."""
    room = MAX_BYTES
    while len((answer := build(room)).model_dump_json(indent=2).encode()) > MAX_BYTES and room >= 500:
        room = room * 3 // 4
    return answer


def _diff_answer(found: DiffReport, most: int) -> DiffAnswer:
    return DiffAnswer(
        outcome=found.outcome,
        message=found.message,
        ref=found.ref,
        requests=found.requests,
        changes=[each.model_copy(update={"fields": each.fields[:most]}) for each in found.changes[:most]],
        unreached=[each.model_copy(update={"lines": each.lines[: most * 5]}) for each in found.unreached[:most]],
        untraced=list(found.untraced[:most]),
        notes=list(found.notes),
        left_out=sum(len(each[most:]) for each in (found.changes, found.unreached, found.untraced)),
    )


def _report(run: view.RunView, bundles: Sequence[Bundle], redactor: Redactor, room: int) -> Report:
    most, chars = max(1, room // 1000), room // 10
    not_passed = [found for found in hidden.visible(run.invariants) if found.verdict != "passed"]
    not_passed.sort(key=lambda found: found.verdict != "failed")
    shown = bundles[:MOST_BUNDLES]
    refusals = [
        f"{call.provider} {call.wording}: {call.reason}"
        for call in run.all(ProviderCallView)
        if call.result in ("refused", "declined", "stale", "error", "nothing")
    ]
    notes = [f"Ratchet: {slip.id} {words.RATCHET[slip.change]}." for slip in run.all(e.Ratcheted)]
    notes += [note.text for note in run.all(e.Noted)]
    notes += map(words.earlier_proposal, run.earlier_proposals)
    patches = run.patches
    return Report(
        run_id=run.start.run_id,
        outcome=run.outcome,
        message=clip(run.message, chars),
        verdicts=dict(Counter[str](found.verdict for found in run.invariants)),
        invariants=[
            Invariant(
                id=clip(found.id, 500),
                verdict=found.verdict,
                message=clip(found.message, chars // 4 if shown else chars // 2),
                blocking=found.blocking,
                suspects=[clip(f"{each.place}: {each.why}", 300) for each in found.suspects[:3]],
            )
            for found in not_passed[:most]
        ],
        hidden_failures=sum(found.verdict == "failed" for found in hidden.only(run.invariants)),
        bundles=[render(bundle, redactor, room * 4 // 5 // len(shown)) for bundle in shown],
        patches=[
            PatchResult(
                provider=patch.attempt.provider,
                status=patch.settlement.status,
                commit=patch.settlement.commit,
                reason=clip(patch.settlement.reason, chars),
                diff=clip(patch.diff, chars),
            )
            for patch in patches[-most:]
        ],
        refusals=[clip(text, chars) for text in refusals[-most:]],
        branch=run.proposal_branch,
        notes=[clip(text, chars // 2) for text in notes[:most]],
        left_out=len(bundles) - len(shown) + sum(len(each[most:]) for each in (not_passed, patches, refusals, notes)),
    )
