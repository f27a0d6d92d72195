"""The real Claude Code and Codex from npm, each talking to a scripted server and to nothing else."""

import json
import os
import platform

from tests.support.node import node_modules
from tests.support.provider import Raw

ARCH = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), "")
PACKAGES = {f"@anthropic-ai/claude-code-linux-{ARCH}": "2.1.358", "@openai/codex": "0.177.3"}
CODEX_CONFIG = """\
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = {{ apps = false, plugins = false, remote_plugin = false }}

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
requires_openai_auth = true
request_max_retries = 0
stream_max_retries = 0
"""


def point_at(project, server):
    """Puts both programs on the project's PATH, each with a login in its HOME, and aims them at the server."""
    modules, programs = node_modules(PACKAGES), project.home / "bin"
    programs.mkdir()
    (programs / "claude").symlink_to(modules / f"@anthropic-ai/claude-code-linux-{ARCH}/claude")
    (programs / "codex").symlink_to(modules / "@openai/codex/bin/codex.js")
    project.write("../.codex/config.toml", CODEX_CONFIG.format(url=server.url))
    project.write("../.codex/auth.json", json.dumps({"OPENAI_API_KEY": "the-login"}))
    login = {"accessToken": "the-login", "expiresAt": 4_000_000_000_000, "scopes": ["user:inference"]}
    project.write("../.claude/.credentials.json", json.dumps({"claudeAiOauth": login}))
    project.env |= {
        "PATH": f"{programs}{os.pathsep}{project.env['PATH']}",
        "ANTHROPIC_BASE_URL": server.url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
        # Any other address that they try is refused by the same server.
        "HTTPS_PROXY": server.url,
        "NO_PROXY": "127.0.0.1",
    }


def claude_does(text="", tool="", **arguments):
    block = {"type": "tool_use", "id": f"toolu_{os.urandom(4).hex()}", "name": tool, "input": {}}
    delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    if not tool:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    message = {"id": os.urandom(4).hex(), "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    stop = {"stop_reason": "tool_use" if tool else "end_turn"}
    return _stream(
        {"type": "message_start", "message": {**message, "content": [], "usage": {"input_tokens": 100}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    )


def codex_does(text="", tool="", namespace=None, **arguments):
    item = {"type": "function_call", "call_id": os.urandom(4).hex(), "name": tool, "namespace": namespace}
    item["arguments"] = json.dumps(arguments)
    if not tool:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    return _stream(
        {"type": "response.created", "response": {"id": "scripted"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "scripted", "usage": usage}},
    )


def codex_runs(command):
    return codex_does(tool="exec_command", cmd=command, yield_time_ms=30_000)


def _stream(*events):
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Raw(200, body, {"Content-Type": "text/event-stream"})
