"""Decide whether Claude Code may stop. The hook blocks only for what the agent broke, and only so many times."""

import json
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from loopd.agents.beginning import Beginning, as_it_is, as_it_was, settings_at, turn_began
from loopd.agents.block_reason import block_reason
from loopd.agents.folders import config_in, open_at, repo_at, submodule_states, working_copy
from loopd.agents.regressions import RegressionCheck
from loopd.agents.sessions import AgentSession, CheckedCode, SessionNotes, digest
from loopd.config.load import Settings
from loopd.errors import Interrupted, UserError
from loopd.hidden import without_output
from loopd.redaction import Redactor, secret_values
from loopd.reports.status import Status, in_one_line
from loopd.results import START
from loopd.run.memory import Memory
from loopd.run.secrets import redactor_for
from loopd.run.status import status_of
from loopd.state.store import Store
from loopd.system.process import stoppable
from loopd.text import count, one_line

BUDGET_SECONDS = 220  # the runs wind down by themselves, and keep their verdicts, before the hook has to stop them
STOP_SECONDS = 270  # then a run is interrupted, with time to clean up before a hook's time-out of 300 s
USAGE = "Use it as `loopd hook [--config FILE]`, from the hooks that `loopd init --agents` adds."
BEGINNING_EVENTS = ("UserPromptSubmit", "SessionStart")
UNCHANGED = "Nothing has changed since the last block. If you mended this outside the tree, run `loopd check` first."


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
    deadline = time.monotonic() + BUDGET_SECONDS

    def hook_in(folder: Path) -> StopHook:
        return StopHook(folder, config, event["session_id"], event.get("transcript_path"), deadline)

    hook = hook_in(working_copy(project, cwd))
    if event.get("hook_event_name") in BEGINNING_EVENTS:
        hook.begin()
        return {}
    told = []
    for other in hook.notes.all():  # leaving a worktree does not clear a block in it
        if other.owed and not other.let_go and other.folder != str(hook.folder) and Path(other.folder).is_dir():
            if "decision" in (reply := hook_in(Path(other.folder)).reply()):
                return {**reply, "reason": f"In {other.folder}:\n{reply['reason']}"}
            told += [f"In {other.folder}: {text}" for text in reply.values()]
    reply = hook.reply()
    for other in hook.notes.all() if hook.session.let_go else ():  # the turn is over in the worktrees that it left
        if other.beginning and not (other.let_go or other.owed):
            other.let_go = other.beginning.model_copy(update={"at": time.time()})
            hook.notes.write(other)
    if told:
        reply["systemMessage"] = "\n".join(filter(None, [*told, reply.get("systemMessage")]))
    return reply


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
        left = f"It leaves {count(len(dict(session.owed)), 'invariant')} failing or loosened: see `loopd check`."
        return {"systemMessage": f"loopd lets the agent go after {count(session.blocks, 'block')}. {left}"}
    session.blocks += 1
    parts = [*[UNCHANGED] * unchanged, session.complaint, f"This is block {session.blocks} of at most {cap}."]
    return {"decision": "block", "reason": "\n\n".join(parts)}


class StopHook:
    """The hook for one session in one folder."""

    def __init__(self, folder: Path, config: Path | None, session_id: str, transcript: object, deadline: float) -> None:
        self.folder, self.transcript, self.deadline = folder, transcript, deadline
        self.config = config_in(folder, config)
        self.repo = repo_at(folder, self.config)
        self.notes = SessionNotes(self.repo, session_id, config)
        self.today: Settings | None = None
        self.config_error = ""
        try:
            self.today = open_at(folder, self.config)[1]
        except UserError as error:
            self.config_error = Redactor(secret_values(os.environ, {})).text(str(error))
        session = self.notes.read(folder)
        if session is None and self.today:
            session = self.notes.take_over(Store.of(self.repo.home, self.today), self.today.project)
        self.session = session or AgentSession()
        self.session.folder = str(folder)

    def begin(self) -> None:
        """Record the tree as a turn begins. A turn that was interrupted, and so never judged, keeps its beginning."""
        if self.session.let_go or not (self.session.beginning or self.session.owed):
            self._begin_at(as_it_is(self.repo, self.today))
            self.notes.write(self.session)

    def reply(self) -> dict[str, str]:
        session, now = self.session, as_it_is(self.repo, self.today)
        beginning = self._find_the_beginning(now)
        original = settings_at(self.repo, beginning.commit, self.folder, self.config) or self.today
        if original is None:
            raise UserError(self.config_error, "")
        cap = session.cap = session.cap or original.config.loop.max_iterations
        today = self.today or self.config_error
        check = RegressionCheck(self.repo, session, beginning, now, original, today, self.deadline)
        code = CheckedCode(commit=now.commit, settings=digest(self.today and (self.today.config, self.today.dotenv)))
        if states := submodule_states(self.repo):
            code.submodules = digest(states)

        unchanged = self._is_unchanged(code, check)
        told, is_judged = ([], True) if unchanged else self._judge(code, check)
        reply = decide(session, cap, unchanged)
        is_over = "decision" not in reply and (is_judged or bool(session.owed))
        session.let_go = now.model_copy(update={"at": time.time()}) if is_over else None
        self.notes.write(session)  # first, since a block that is not counted could go on for ever
        if "decision" in reply:
            return reply
        if (status := self._status()) and status.state != "holding":
            told.append(f"loopd status: {in_one_line(status)}")
        return {"systemMessage": "\n".join([*reply.values(), *told])} if reply or told else {}

    def _begin_at(self, beginning: Beginning) -> None:
        session = self.session
        if session.let_go and session.owed:  # the user was told what the last turn left
            session.owed, session.blocks, session.checked = set(), 0, None
        session.beginning, session.let_go = beginning, None
        if not session.checked or not self._is_same_code(session.checked.commit, beginning.commit):
            session.checked = None
        session.cap = self.today.config.loop.max_iterations if self.today else 0

    def _find_the_beginning(self, now: Beginning) -> Beginning:
        """Give the beginning that `begin` recorded. Without one, work it out from the transcript or the last stop."""
        session, last = self.session, self.session.let_go
        if last or not session.beginning:
            elsewhere = (each.beginning.at for each in self.notes.all() if each.beginning and not each.let_go)
            at = next(filter(None, elsewhere), None) or turn_began(self.transcript, last.at if last else None)
            if at:
                self._begin_at(as_it_was(self.repo, at, now, last))
                session.cap = 0  # the agent may have edited the config by now
            elif last and not session.owed:
                self._begin_at(last)
                session.cap = 0
            elif not last:
                commit = self._last_green() or now.head
                self._begin_at(Beginning(commit=commit or now.commit, head=commit, at=None))
        assert session.beginning
        if not self.repo.resolve(session.beginning.commit):  # git has collected the snapshot
            head = session.beginning.head
            session.beginning.commit = (head and self.repo.resolve(head)) or now.commit
        return session.beginning

    def _last_green(self) -> str | None:
        if not (settings := self.today):
            return None
        memory = Memory(self.repo, Store.of(self.repo.home, settings), settings.from_root(), redactor_for(settings))
        commit = memory.last_green(START)
        return commit if commit and self.repo.is_ancestor(commit, "HEAD") else None

    def _status(self) -> Status | None:
        return status_of(self.repo, self.today) if self.today else None

    def _is_unchanged(self, now: CheckedCode, check: RegressionCheck) -> bool:
        """Tell whether the answer is known without starting the service."""
        then, status = self.session.checked, self._status()
        if not self.session.owed and check.has_same_suite and status and status.state == "holding":
            return then is None or then.submodules == now.submodules
        if then is None or (then.settings, then.submodules) != (now.settings, now.submodules):
            return False
        if self.session.owed:
            if then.run_id and [row["run_id"] for row in check.store.rows()[-1:]] != [then.run_id]:
                return False  # that later run may have found it mended
            if self.repo.head() != then.head:
                return False  # a new commit may be marked as intended
        elif status and status.check is None:
            return False  # something has changed that git does not see
        return self._is_same_code(then.commit, now.commit)

    def _is_same_code(self, one: str, other: str) -> bool:
        with suppress(UserError):  # git has collected the snapshot
            return self.repo.same_code(one, other)
        return False

    def _judge(self, code: CheckedCode, check: RegressionCheck) -> tuple[list[str], bool]:
        """Bring the session up to date. Give what to tell the user, and whether the code could be judged."""
        session, settings = self.session, check.original
        session.checked = None
        try:
            found = check.find()
        except (Exception, Interrupted):
            if session.owed:  # only a verdict clears a block
                return [], False
            raise
        # An outage may be over by the next stop, but a suite that is too slow will be as slow again.
        if found.owed or not found.obstacle or (found.is_slow and not session.owed):
            session.checked = code.model_copy(update={"run_id": found.run_id, "head": self.repo.head()})
        redactor, told = redactor_for(settings), []
        if is_judged := bool(found.owed or found.intended or found.has_verdicts):
            session.owed, session.complaint = found.owed, block_reason(found, settings, redactor)
        if found.intended:
            told.append(f"{one_line(redactor.text(found.intended))}, so loopd does not block on what it broke.")
        if found.obstacle and not found.owed:
            obstacle = one_line(redactor.text(without_output(found.obstacle, settings)), 700)
            told.append(f"loopd could not judge the invariants. {obstacle}")
        return told, is_judged
