"""Decide whether Claude Code may stop. The hook blocks only for what the agent broke, and only so many times."""

import hashlib
import json
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from loopd.agents.block_reason import block_reason
from loopd.agents.new_failures import Failure, before_work, broke_the_start, failures_in, first_timestamp, new_failures
from loopd.agents.old_baseline import OldBaseline, commit_before
from loopd.agents.project import open_at, submodule_states, working_copy
from loopd.config.load import Settings
from loopd.errors import Interrupted, UserError
from loopd.hidden import for_agents
from loopd.locate.bundle import Bundle
from loopd.redaction import Redactor, secret_values
from loopd.repo import snapshot
from loopd.repo.git import Repo
from loopd.reports import words
from loopd.reports.status import in_one_line
from loopd.run.request import Request
from loopd.run.session import execute
from loopd.run.status import status_of
from loopd.run.wiring import redactor_for
from loopd.state.record import Record
from loopd.state.store import Store
from loopd.system.process import stoppable
from loopd.text import count, one_line

BUDGET_SECONDS = 220  # the run winds down by itself, and keeps its verdicts, well before the hook has to stop it
STOP_SECONDS = 270  # then the run is interrupted, with time to clean up before a hook's time-out of 300 s
USAGE = "Use it as `loopd hook [--config FILE]`, from the Stop hook that `loopd init --agents` adds."
SESSIONS_KEPT = 50
UNCHANGED = "Nothing has changed since the last block. If you mended this outside the tree, run `loopd check` first."


class CheckedCode(BaseModel):
    commit: str  # a snapshot, so uncommitted work is in it
    settings: str
    run_id: str = ""
    submodules: str = ""  # a digest of their commits and edits, which a snapshot leaves out


class AgentSession(BaseModel):
    """This is what is stored of a session from one stop to the next, so its fields keep their names."""

    first_stop: float = Field(default_factory=time.time)
    first_commit: str | None = None  # the last one before the session, or "" if there was none
    checked: CheckedCode | None = None
    blocks: int = 0  # since it last had nothing to answer for
    owed: set[Failure] = set()
    complaint: str = ""  # the reason for the latest block


class HookNote(BaseModel):
    sessions: dict[str, AgentSession] = {}  # the latest last


def answer(arguments: Sequence[str]) -> None:
    """Print one JSON object or nothing, and never fail: an exit code of 2 would block the agent."""
    signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGTERM))
    reply: dict[str, str] = {}
    try:
        with stoppable():
            signal.alarm(STOP_SECONDS)
            reply = _reply(arguments)
    except (Exception, Interrupted) as error:
        why = str(error) if isinstance(error, UserError) else repr(error)
        why = one_line(Redactor(secret_values(os.environ, {})).text(why), 700)
        reply = {"systemMessage": f"loopd did not check the invariants. {why}"}
    finally:
        signal.alarm(0)
    if reply:
        print(json.dumps(reply))


def _reply(arguments: Sequence[str]) -> dict[str, str]:
    config, event = _config_named(arguments), _event()
    cwd = Path(event.get("cwd") or Path.cwd())
    project = Path(os.environ.get("CLAUDE_PROJECT_DIR") or cwd).resolve()
    repo, settings = open_at(working_copy(project, cwd), config)
    return StopHook(repo, settings, event["session_id"], event.get("transcript_path")).reply()


def _config_named(arguments: Sequence[str]) -> Path | None:
    match arguments:
        case []:
            return None
        case ["--config", file]:
            return Path(file)
        case [word] if word.startswith("--config="):
            return Path(word.removeprefix("--config="))
    raise UserError(f"It does not take: {' '.join(arguments)}.", USAGE)


def _event() -> dict[str, Any]:
    try:
        event = None if sys.stdin.isatty() else json.loads(sys.stdin.buffer.read())
    except ValueError:
        event = None
    if not isinstance(event, dict) or not isinstance(event.get("session_id"), str):
        raise UserError("Its stdin is not a hook's event, which is a JSON object with a session_id.", USAGE)
    return event


def decide(session: AgentSession, cap: int, unchanged: bool) -> dict[str, str]:
    """Decide whether the agent may stop, and count the block if it may not."""
    if not session.owed:
        session.blocks = 0
        return {}
    if session.blocks >= cap:
        left = f"It leaves {count(len(session.owed), 'invariant')} failing or loosened: see `loopd check`."
        return {"systemMessage": f"loopd lets the agent go after {count(session.blocks, 'block')}. {left}"}
    session.blocks += 1
    parts = [*[UNCHANGED] * unchanged, session.complaint, f"This is block {session.blocks} of at most {cap}."]
    return {"decision": "block", "reason": "\n\n".join(parts)}


class StopHook:
    def __init__(self, repo: Repo, settings: Settings, session_id: str, transcript: object) -> None:
        self.repo = repo
        self.settings = settings
        self.began = first_timestamp(transcript)
        self.store = Store.of(repo.home, settings)
        self.note_name = f"hook-{_digest(settings.project)}"
        self.key = _digest(session_id)
        sessions = self._note().sessions
        # A new session that has changed nothing needs no check of its own.
        inherited = next((each.checked for each in reversed(sessions.values()) if not each.owed), None)
        self.session = sessions.get(self.key) or AgentSession(checked=inherited)

    def reply(self) -> dict[str, str]:
        config = self.settings.config
        now = CheckedCode(commit=snapshot.take(self.repo).commit, settings=_digest((config, self.settings.dotenv)))
        if states := submodule_states(self.repo):
            now.submodules = _digest(states)
        if self.session.first_commit is None:
            self.session.first_commit = commit_before(self.repo, self.began or self.session.first_stop)
        unchanged = self._is_unchanged(now)
        if obstacle := "" if unchanged else self._check(now):
            reply = {"systemMessage": f"loopd could not judge the invariants. {one_line(obstacle, 700)}"}
        else:
            reply = decide(self.session, config.loop.max_iterations, unchanged)
        self._save()  # first, since a block that is not counted could go on for ever
        return reply if "decision" in reply else self._with_status(reply)

    def _with_status(self, reply: dict[str, str]) -> dict[str, str]:
        """Tell the person what is left for them to do, as the agent goes."""
        status = status_of(self.repo, self.settings)
        if status.state == "holding":
            return reply
        return {"systemMessage": "\n".join([*reply.values(), f"loopd status: {in_one_line(status)}"])}

    def _is_unchanged(self, now: CheckedCode) -> bool:
        then = self.session.checked
        if then is None or (then.settings, then.submodules) != (now.settings, now.submodules):
            return False
        if self.session.owed and [row["run_id"] for row in self.store.rows()[-1:]] != [then.run_id]:
            return False  # that later run may have found it mended, or accepted a slip
        with suppress(UserError):  # git has collected the snapshot
            return self.repo.same_code(then.commit, now.commit)
        return False

    def _check(self, now: CheckedCode) -> str:
        """Bring the session up to date, and say what stood in the way, if anything did."""
        session, config = self.session, self.settings.config
        budget = config.budget.model_copy(update={"seconds": min(config.budget.seconds, BUDGET_SECONDS)})
        settings = replace(self.settings, config=config.model_copy(update={"budget": budget}))
        bundles: list[Bundle] = []
        request = Request("check", trigger="hook", explain=True, keep_bundle=bundles.append)
        record = execute(request, self.repo, settings)
        end = record.end

        was_judged = end.outcome in ("green", "red") or broke_the_start(record)
        new = self._owed(record) if was_judged or end.outcome == "inconclusive" else set()
        checked = now.model_copy(update={"run_id": record.start.run_id})
        if new or was_judged:
            session.checked, session.owed = checked, new
            session.complaint = block_reason(new, record, bundles, settings, redactor_for(settings))
            return ""
        # An outage may be over by the next stop, but a suite that is too slow will be as slow again.
        session.checked = checked if record.seconds >= budget.seconds and not session.owed else None
        return f"{end.outcome}: {for_agents(record, settings).end.message or words.tally(end.findings)}"

    def _owed(self, record: Record) -> set[Failure]:
        """Find what the agent must answer for after this run."""
        session, findings = self.session, record.end.findings
        known = [found for found in findings if found.known]
        baseline = OldBaseline(self.repo, self.settings, session.first_commit or "")
        new = new_failures(record, self.store, before_work(self.began, session.first_stop), baseline.listed(known))
        if baseline.is_current():
            new -= {(found.id, "failed") for found in known}
        if broke_the_start(record):  # nothing else was judged, so nothing is settled
            return new | session.owed
        # Making a failure non-blocking or known does not settle it.
        failed = {(found.id, "failed") for found in findings if found.verdict == "failed"}
        return new | (session.owed & (failures_in(record) | failed))

    def _note(self) -> HookNote:
        try:
            return HookNote.model_validate(self.store.notes.get(self.note_name) or {})
        except ValidationError:
            return HookNote()

    def _save(self) -> None:
        # Read again, since another session may have stopped while this one's check ran.
        others = [(key, each) for key, each in self._note().sessions.items() if key != self.key]
        note = HookNote(sessions=dict([*others, (self.key, self.session)][-SESSIONS_KEPT:]))
        self.store.notes.put(self.note_name, note.model_dump(mode="json"))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
