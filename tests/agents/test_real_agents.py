"""The real Claude Code and Codex call loopd headless, in a trusted folder, with what `init --agents` wrote."""

import json
import subprocess
import sys

import pytest

from tests.support.coding_agents import claude_does, codex_does, codex_runs, point_at
from tests.support.project import TOTAL

pytestmark = [pytest.mark.slow, pytest.mark.no_reruns]

LOOPD = f"{sys.executable} -m loopd"  # a login shell has another PATH


def work(project, server, *command):
    """Gives the tools' results, as the model got them."""
    point_at(project, server)
    assert project.loopd("init", "--agents").code == 0
    done = subprocess.run(
        command, cwd=project.root, env=project.env, input="Work.", capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stdout + done.stderr
    body = server.requests[-1].body
    parts = body.get("input") or [part for turn in body["messages"] for part in turn["content"]]
    kinds = ("tool_result", "function_call_output")
    return [json.dumps(part) for part in parts if isinstance(part, dict) and part.get("type") in kinds]


def test_claude_code_may_check_but_not_spend(broken, provider):
    server = provider(
        claude_does(tool="mcp__loopd__check"),
        claude_does(tool="Bash", command="loopd check"),
        claude_does(tool="mcp__loopd__run"),
        claude_does("Done."),
    )
    trusted = {"projects": {str(broken.root): {"hasTrustDialogAccepted": True}}}
    broken.write("../.claude.json", json.dumps(trusted))  # as its first start there records
    tool, shell, run = work(broken, server, "claude", "-p")
    assert TOTAL in tool and TOTAL in shell and "permission" in run


def test_codex_is_sent_from_its_sandbox_to_the_tool_which_works(broken, provider):
    server = provider(
        codex_runs(f"{LOOPD} check"),
        codex_does(tool="check", namespace="mcp__loopd"),
        codex_does(tool="run", namespace="mcp__loopd"),
        codex_does("Done."),
    )
    shell, tool, run = work(broken, server, "codex", "exec", "--trust", "--sandbox", "workspace-write")
    assert "use the MCP tool" in shell and TOTAL in tool and "approval" in run
