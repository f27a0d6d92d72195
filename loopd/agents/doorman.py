"""Whether an agent may stop, and what is remembered from one stop to the next."""

import hashlib
import time
from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel, Field, ValidationError

from loopd.agents import news
from loopd.config.load import Settings
from loopd.errors import UserError
from loopd.locate.bundle import Bundle
from loopd.repo import snapshot
from loopd.repo.git import Repo
from loopd.reports import words
from loopd.state.store import Store
from loopd.text import count, one_line

BUDGET_SECONDS = 220  # the run winds down by itself, and keeps its verdicts, well before the hook has to stop it
SESSIONS_KEPT = 50
UNCHANGED = "Nothing has changed since the last block. If you mended this outside the tree, run `loopd check` first."


class Checked(BaseModel):
    commit: str  # a snapshot, so uncommitted work is in it
    settings: str
    run_id: str = ""


class Session(BaseModel):
    first_stop: float = Field(default_factory=time.time)
    checked: Checked | None = None
    blocks: int = 0  # since it last had nothing to answer for
    owed: set[news.Trouble] = set()
    complaint: str = ""


class Notes(BaseModel):
    sessions: dict[str, Session] = {}  # the latest last


class Doorman:
    def __init__(self, repo: Repo, settings: Settings, session_id: str, transcript: object) -> None:
        self.repo = repo
        self.settings = settings
        self.transcript = transcript
        self.store = Store.of(repo.home, settings)
        self.shelved_as = f"hook-{_digest(settings.project)}"
        self.key = _digest(session_id)
        sessions = self._notes().sessions
        # A new session that has changed nothing needs no check of its own.
        inherited = next((each.checked for each in reversed(sessions.values()) if not each.owed), None)
        self.session = sessions.get(self.key) or Session(checked=inherited)

    def reply(self) -> dict[str, str]:
        session, cap = self.session, self.settings.config.loop.max_iterations
        now = Checked(
            commit=snapshot.take(self.repo).commit, settings=_digest((self.settings.config, self.settings.dotenv))
        )
        unchanged = self._is_unchanged(now)
        obstacle = "" if unchanged else self._check(now)
        reply = {}
        if obstacle:
            reply = {"systemMessage": f"loopd could not judge the invariants. {one_line(obstacle, 700)}"}
        elif not session.owed:
            session.blocks = 0
        elif session.blocks < cap:
            session.blocks += 1
            parts = [*[UNCHANGED] * unchanged, session.complaint, f"This is block {session.blocks} of at most {cap}."]
            reply = {"decision": "block", "reason": "\n\n".join(parts)}
        else:
            left = f"It leaves {count(len(session.owed), 'invariant')} failing or loosened: see `loopd check`."
            reply = {"systemMessage": f"loopd lets the agent go after {count(session.blocks, 'block')}. {left}"}
        self._save()  # first, since a block that is not counted could go on for ever
        return reply

    def _is_unchanged(self, now: Checked) -> bool:
        then = self.session.checked
        if then is None or then.settings != now.settings:
            return False
        if self.session.owed and [row["run_id"] for row in self.store.rows()[-1:]] != [then.run_id]:
            return False  # that later run may have found it mended, or accepted a slip
        with suppress(UserError):  # git has collected the snapshot
            return self.repo.same_code(then.commit, now.commit)
        return False

    def _check(self, now: Checked) -> str:
        """Brings the session up to date. Gives what stood in the way, if anything did."""
        from loopd.agents.complaint import complaint
        from loopd.hidden import for_agents
        from loopd.run.request import Request
        from loopd.run.session import execute
        from loopd.run.wiring import redactor_for

        session, config = self.session, self.settings.config
        budget = config.budget.model_copy(update={"seconds": min(config.budget.seconds, BUDGET_SECONDS)})
        settings = replace(self.settings, config=config.model_copy(update={"budget": budget}))
        bundles: list[Bundle] = []
        request = Request("check", trigger="hook", explain=True, keep_bundle=bundles.append)
        record = execute(request, self.repo, settings)
        end = record.end

        new = set()
        if end.outcome in ("green", "red", "inconclusive"):
            new = news.new_troubles(record, self.store, news.before_work(self.transcript, session.first_stop))
            # Making a failure non-blocking does not settle it.
            failed = {(found.id, "failed") for found in end.findings if found.verdict == "failed"}
            new |= session.owed & (news.troubles(record) | failed)
        checked = now.model_copy(update={"run_id": record.start.run_id})
        if new or end.outcome in ("green", "red"):
            session.checked, session.owed = checked, new
            session.complaint = complaint(new, record, bundles, settings, redactor_for(settings))
            return ""
        # An outage may be over by the next stop, but a suite that is too slow will be as slow again.
        session.checked = checked if record.seconds >= budget.seconds and not session.owed else None
        return f"{end.outcome}: {for_agents(record, settings).end.message or words.tally(end.findings)}"

    def _notes(self) -> Notes:
        try:
            return Notes.model_validate(self.store.notes.get(self.shelved_as) or {})
        except ValidationError:
            return Notes()

    def _save(self) -> None:
        # Read again, since another session may have stopped while this one's check ran.
        others = [(key, each) for key, each in self._notes().sessions.items() if key != self.key]
        notes = Notes(sessions=dict([*others, (self.key, self.session)][-SESSIONS_KEPT:]))
        self.store.notes.put(self.shelved_as, notes.model_dump(mode="json"))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
