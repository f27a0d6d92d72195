"""Store what the hook knows of each agent session. `loopd reset` leaves these notes, since an agent can run it."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from loopd.agents.beginning import Beginning
from loopd.agents.earlier_runs import Failure
from loopd.repo.git import Repo
from loopd.state.notes import NoteFolder
from loopd.state.store import Store
from loopd.state.worktrees import main_home

SESSIONS_KEPT = 200


class CheckedCode(BaseModel):
    commit: str  # a snapshot, so uncommitted work is in it
    settings: str
    run_id: str = ""
    head: str | None = None
    submodules: str = ""  # a digest of their commits and edits, which a snapshot leaves out


class AgentSession(BaseModel):
    """One session's work in one folder. It is stored from one event to the next, so its fields keep their names."""

    folder: str = ""
    first_stop: float = Field(default_factory=time.time)
    beginning: Beginning | None = None
    let_go: Beginning | None = None  # the tree when the agent's last turn ended. None during a turn
    cap: int = 0  # loop.max_iterations at the beginning
    checked: CheckedCode | None = None
    blocks: int = 0  # since it last had nothing to answer for
    owed: set[Failure] = set()
    complaint: str = ""  # the reason for the latest block


class SessionNotes:
    """The notes of one session, with one for each worktree that it has worked in."""

    def __init__(self, repo: Repo, session_id: str, config: Path | None) -> None:
        self._notes = NoteFolder(main_home(repo.home) / "agent-sessions")
        self._key = digest(session_id)
        self._prefix = f"{self._key}-{digest(str(config))}-"

    def read(self, folder: Path) -> AgentSession | None:
        return _parsed(self._notes.get(self._prefix + digest(str(folder))))

    def all(self) -> list[AgentSession]:
        names = (name for name in self._notes.names() if name.startswith(self._prefix))
        return [session for name in names if (session := _parsed(self._notes.get(name)))]

    def take_over(self, store: Store, project: Path) -> AgentSession | None:
        """Read the session from where earlier releases kept it, which was beside the runs."""
        sessions = (store.notes.get(f"hook-{digest(project)}") or {}).get("sessions")
        return _parsed(sessions.get(self._key)) if isinstance(sessions, dict) else None

    def write(self, session: AgentSession) -> None:
        self._notes.put(self._prefix + digest(session.folder), session.model_dump(mode="json"))
        with suppress(FileNotFoundError):  # another session is pruning too
            files = sorted(self._notes.folder.glob("*.json"), key=lambda file: file.stat().st_mtime)
            for file in files[:-SESSIONS_KEPT]:
                file.unlink()


def _parsed(note: object) -> AgentSession | None:
    with suppress(ValidationError):
        return AgentSession.model_validate(note)
    return None


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
