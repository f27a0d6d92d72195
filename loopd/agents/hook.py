"""A Stop hook for Claude Code. It blocks only for what the agent broke, and only so many times."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from loopd.errors import Interrupted, UserError
from loopd.system.process import stoppable
from loopd.text import one_line

STOP_SECONDS = 270  # then the run is interrupted, with time to clean up before a hook's time-out of 300 s
USAGE = "Use it as `loopd hook [--config FILE]`, from the Stop hook that `loopd init --agents` adds."


def answer(words: Sequence[str]) -> None:
    """Prints one JSON object or nothing, and never fails: an exit code of 2 would block the agent."""
    signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGTERM))
    reply: dict[str, str] = {}
    try:
        with stoppable():
            signal.alarm(STOP_SECONDS)
            reply = _reply(words)
    except (Exception, Interrupted) as error:
        from loopd.redaction import Redactor, secret_values

        why = str(error) if isinstance(error, UserError) else repr(error)
        why = one_line(Redactor(secret_values(os.environ, {})).text(why), 700)
        reply = {"systemMessage": f"loopd did not check the invariants. {why}"}
    finally:
        signal.alarm(0)
    if reply:
        print(json.dumps(reply))


def _reply(words: Sequence[str]) -> dict[str, str]:
    config, event = _config_named(words), _event()

    from loopd.agents.doorman import Doorman
    from loopd.agents.project import open_at

    repo, settings = open_at(_folder(event), config)
    return Doorman(repo, settings, event["session_id"], event.get("transcript_path")).reply()


def _config_named(words: Sequence[str]) -> Path | None:
    match words:
        case []:
            return None
        case ["--config", file]:
            return Path(file)
        case [word] if word.startswith("--config="):
            return Path(word.removeprefix("--config="))
    raise UserError(f"It does not take: {' '.join(words)}.", USAGE)


def _event() -> dict[str, Any]:
    try:
        event = None if sys.stdin.isatty() else json.loads(sys.stdin.buffer.read())
    except ValueError:
        event = None
    if not isinstance(event, dict) or not isinstance(event.get("session_id"), str):
        raise UserError("Its stdin is not a hook's event, which is a JSON object with a session_id.", USAGE)
    return event


def _folder(event: dict[str, Any]) -> Path:
    """The project, wherever the agent has wandered, or its twin if the agent works in a linked worktree."""
    from loopd.repo.git import Repo

    cwd = Path(event.get("cwd") or Path.cwd())
    project = Path(os.environ.get("CLAUDE_PROJECT_DIR") or cwd).resolve()
    try:
        ours, theirs = Repo.around(project), Repo.around(cwd)
    except UserError:
        return project
    return theirs.root / project.relative_to(ours.root) if theirs.home == ours.home else project
