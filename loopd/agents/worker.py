"""One tool call, in a process of its own: a run needs the main thread, so that a signal can stop it cleanly.

It reads a Call from stdin, and writes Updates to stdout, one a line. When stdin closes it stops. So it ends with
its call, and with its server, however that dies.
"""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel

from loopd.agents.project import open_at
from loopd.agents.report import MAX_BYTES, Report, report
from loopd.errors import Interrupted, UserError
from loopd.hidden import for_agents
from loopd.locate.bundle import Bundle
from loopd.patch.values import Patch
from loopd.redaction import Redactor, secret_values
from loopd.reports.quoting import clip
from loopd.results import Selection, Verdict
from loopd.run.request import Request
from loopd.state import events as e
from loopd.system.process import stoppable
from loopd.text import count, one_line

TRIGGER = "mcp"
UNTRIED = "The patch was not tried: loopd takes one only for a visible, blocking failure that it can prove mended."


class Call(BaseModel):
    command: Literal["check", "run"]
    selection: Selection = Selection()
    explain: bool = False
    propose: bool = False
    patch: Patch | None = None


class Update(BaseModel):
    """Any number with progress, then one with a report or an error."""

    progress: str = ""
    report: Report | None = None
    error: str = ""


def main() -> None:
    with suppress(Interrupted), stoppable():
        call = Call.model_validate_json(sys.stdin.buffer.readline())
        threading.Thread(target=_stop_when_stdin_closes, daemon=True).start()
        try:
            _send(_perform(call, Path(sys.argv[1]) if sys.argv[1:] else None))
        except UserError as error:
            _send(Update(error=Redactor(secret_values(os.environ, {})).text(str(error))))


def _perform(call: Call, config: Path | None) -> Update:
    from loopd.run.session import execute
    from loopd.run.wiring import redactor_for

    repo, settings = open_at(Path.cwd(), config)
    bundles: list[Bundle] = []
    request = Request(
        call.command,
        call.selection,
        TRIGGER,
        propose=call.propose,
        explain=call.explain,
        patch=call.patch,
        keep_bundle=bundles.append if call.explain else None,
    )
    record = execute(request, repo, settings, [_Progress()])
    record = for_agents(record, settings)
    if record.end.outcome == "error" and not record.patches:
        return Update(error=clip(record.end.message, MAX_BYTES // 4))
    made = report(record, bundles, redactor_for(settings))
    if call.patch and not record.all(e.ProviderTried):
        made.message = f"{made.message}\n{UNTRIED}".strip()
    return Update(report=made)


class _Progress:
    judged = 0

    def __call__(self, event: e.Event) -> None:
        if not isinstance(event, e.Progress):
            return
        # A verdict comes with its invariant's id, and nothing says yet whether that one is hidden.
        is_verdict = event.text.partition(" ")[0] in get_args(Verdict)
        self.judged = self.judged + 1 if is_verdict else 0
        _send(Update(progress=f"Ran {count(self.judged, 'invariant')}" if is_verdict else one_line(event.text)))


def _send(update: Update) -> None:
    rest = update.model_dump_json().encode() + b"\n"
    with suppress(OSError):  # a server that has gone must not keep the run from cleaning up
        while rest:
            rest = rest[os.write(1, rest) :]


def _stop_when_stdin_closes() -> None:
    while os.read(0, 1024):
        pass
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


if __name__ == "__main__":
    main()
