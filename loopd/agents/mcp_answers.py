"""Build the answers of the MCP tools, cut to fit. Records must have passed `hidden.for_agents`."""

from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel, Field

from loopd.locate.bundle import Bundle
from loopd.redaction import Redactor
from loopd.reports import words
from loopd.reports.prompt import render
from loopd.reports.quoting import clip
from loopd.results import Verdict
from loopd.run.diff import DiffReport
from loopd.state import events as e
from loopd.state.record import Record

# Claude Code takes 25,000 tokens from a tool. A reply carries the report twice: as text, and structured.
MAX_BYTES = 30_000
MOST_BUNDLES = 3
FOLDER = "The project's folder, in the worktree that this is about"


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
    outcome: str = Field(description="changed or unchanged")
    ref: str
    requests: int
    changes: list[e.ChangedReply]
    unreached: list[e.Unreached] = Field(description="Changed lines that no request ran: nothing is known of them")
    untraced: list[str] = Field(description="Changed files of which that cannot be told")
    notes: list[str]
    left_out: int = Field(description="Items dropped to fit. `loopd diff --json` has them all")


def diff_answer(found: DiffReport) -> DiffAnswer:
    lists, most = (found.changes, found.unreached, found.untraced), 40
    while True:
        made = DiffAnswer(
            outcome=found.outcome,
            ref=found.ref,
            requests=found.requests,
            changes=[each.model_copy(update={"fields": each.fields[:most]}) for each in found.changes[:most]],
            unreached=[each.model_copy(update={"lines": each.lines[: most * 5]}) for each in found.unreached[:most]],
            untraced=list(found.untraced[:most]),
            notes=list(found.notes),
            left_out=sum(len(each[most:]) for each in lists),
        )
        if len(made.model_dump_json(indent=2).encode()) <= MAX_BYTES or most == 1:
            return made
        most = most * 3 // 4


def report(record: Record, bundles: Sequence[Bundle], redactor: Redactor) -> Report:
    room = MAX_BYTES
    while True:
        made = _report(record, bundles, redactor, room)
        if len(made.model_dump_json(indent=2).encode()) <= MAX_BYTES or room < 500:
            return made
        room = room * 3 // 4


def _report(record: Record, bundles: Sequence[Bundle], redactor: Redactor, room: int) -> Report:
    end, most, chars = record.end, max(1, room // 1000), room // 10
    not_passed = [found for found in end.findings if found.verdict != "passed" and not found.hidden]
    not_passed.sort(key=lambda found: found.verdict != "failed")
    shown = bundles[:MOST_BUNDLES]
    refusals = [
        f"{call.provider} {words.RESULTS[call.result]}: {call.reason}"
        for call in record.all(e.ProviderTried)
        if call.result in ("refused", "declined", "stale", "error", "nothing")
    ]
    notes = [f"Ratchet: {slip.id} {words.RATCHET[slip.change]}." for slip in record.all(e.Ratcheted)]
    notes += [note.text for note in record.all(e.Noted)]
    patches = record.patches
    return Report(
        run_id=record.start.run_id,
        outcome=end.outcome,
        message=clip(end.message, chars),
        verdicts=dict(Counter[str](found.verdict for found in end.findings)),
        invariants=[
            Invariant(
                id=clip(found.id, 500),
                verdict=found.verdict,
                message=clip(found.message, chars // 4 if shown else chars // 2),
                blocking=found.blocking,
                suspects=[clip(f"{words.place(each)}: {each.why}", 300) for each in found.suspects[:3]],
            )
            for found in not_passed[:most]
        ],
        hidden_failures=sum(found.hidden and found.verdict == "failed" for found in end.findings),
        bundles=[render(bundle, redactor, room * 4 // 5 // len(shown)) for bundle in shown],
        patches=[
            PatchResult(
                provider=patch.tried.provider,
                status=patch.settled.status,
                commit=patch.settled.commit,
                reason=clip(patch.settled.reason, chars),
                diff=clip(patch.settled.diff or patch.tried.diff, chars),
            )
            for patch in patches[-most:]
        ],
        refusals=[clip(text, chars) for text in refusals[-most:]],
        branch=end.branch,
        notes=[clip(text, chars // 2) for text in notes[:most]],
        left_out=len(bundles) - len(shown) + sum(len(each[most:]) for each in (not_passed, patches, refusals, notes)),
    )
