"""Run one MCP tool call in a child process. A run needs the main thread, so that a signal can stop it.

It sends any number of messages with `progress`, and then one with a `report` or an `error`.
"""

import os
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from loopd.agents.earlier_runs import broke_the_start
from loopd.agents.folders import open_at
from loopd.agents.mcp_answers import MAX_BYTES, diff_answer, report
from loopd.config.load import Settings
from loopd.drafts.planting import insist_on_planting
from loopd.drafts.proving import prove
from loopd.errors import OverBudget, UserError
from loopd.extra_requests import ExtraRequest
from loopd.hidden import for_agents, without_output
from loopd.locate.bundle import Bundle
from loopd.patch.values import Patch
from loopd.redaction import Redactor, secret_values
from loopd.repo.git import Repo
from loopd.reports.quoting import clip
from loopd.results import Selection
from loopd.run.context import open_context
from loopd.run.diff import DiffOptions, diff
from loopd.run.request import Request
from loopd.run.secrets import redactor_for
from loopd.run.session import execute
from loopd.state import events as e
from loopd.system.children import Message, Send, serve_parent
from loopd.text import one_line

TRIGGER = "mcp"
UNTRIED = "The patch was not tried: loopd takes one only for a visible, blocking failure that it can prove mended."


class ToolCall(BaseModel):
    command: Literal["check", "run", "diff", "try_invariant"]
    selection: Selection = Selection()
    explain: bool = False
    propose: bool = False
    patch: Patch | None = None
    ref: str | None = None
    requests: tuple[ExtraRequest, ...] = ()
    source: str = ""


def _answer(order: Message, send: Send) -> None:
    config = Path(order["config"]) if order["config"] else None
    try:
        os.chdir(order["folder"])
        send(_perform(ToolCall.model_validate(order["call"]), config, partial(_send_progress, send)))
    except (UserError, FileNotFoundError) as error:  # the worktree may be gone, or lack the project
        send({"error": Redactor(secret_values(os.environ, {})).text(str(error))})


def _perform(call: ToolCall, config: Path | None, view: e.Emit) -> Message:
    repo, settings = open_at(Path.cwd(), config)
    if call.command in ("check", "run"):
        return _run(call, repo, settings, view)
    try:
        if call.command == "diff":
            options = DiffOptions(call.ref, call.requests, for_an_agent=True)
            answer: BaseModel = diff_answer(diff(repo, settings, options, [view]))
        else:
            insist_on_planting(settings)
            with open_context(repo, settings, [view]) as context:
                answer = prove(context, call.source)
    except UserError as error:
        told = f"{without_output(error.problem, settings)}\n{error.remedy}"
        return {"error": clip(redactor_for(settings).text(told), MAX_BYTES // 4)}
    except OverBudget as spent:
        return {"error": f"Stopped early: {spent}."}
    return {"report": {**answer.model_dump(mode="json"), "folder": str(settings.project)}}


def _run(call: ToolCall, repo: Repo, settings: Settings, view: e.Emit) -> Message:
    bundles: list[Bundle] = []
    request = Request(
        "run" if call.command == "run" else "check",
        call.selection,
        TRIGGER,
        propose=call.propose,
        explain=call.explain,
        patch=call.patch,
        keep_bundle=bundles.append if call.explain else None,
    )
    record = for_agents(execute(request, repo, settings, [view]), settings)
    if record.end.outcome == "error" and not record.patches and not broke_the_start(record):
        return {"error": clip(record.end.message, MAX_BYTES // 4)}
    made = report(record, bundles, redactor_for(settings))
    made.folder = str(settings.project)
    if call.patch and not record.all(e.ProviderTried):
        made.message = f"{made.message}\n{UNTRIED}".strip()
    return {"report": made.model_dump(mode="json")}


def _send_progress(send: Send, event: e.Event) -> None:
    if isinstance(event, e.Progress):
        send({"progress": one_line(event.text)})


if __name__ == "__main__":
    serve_parent(_answer)
