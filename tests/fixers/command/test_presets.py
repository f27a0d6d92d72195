"""Both presets, with the real programs."""

import json
import re

import pytest

from tests.fixers.command.test_provider import MEND
from tests.support.coding_agents import claude_does, codex_does, codex_runs, point_at
from tests.support.project import GOOD_TOTAL
from tests.support.provider import Raw

pytestmark = [pytest.mark.slow, pytest.mark.no_reruns]

DONE = 'Mended.\n{"commit_message": "Add the fee", "summary": "It was taken off."}'


def check_named_in(request):
    return re.search(r"run (/\S+/check) ", json.dumps(request.body))[1]


def shop_file(request):
    return check_named_in(request).removesuffix("check") + "code/shop/shop.py"


def use(project, server, name, **table):
    point_at(project, server)
    project.configure(fixer={"order": [name]}, providers={name: table}, budget={"money": 5})
    fired = {"type": "command", "command": "touch fired"}
    hooks = json.dumps({"hooks": {"Stop": [{"hooks": [fired]}]}})
    project.write(".claude/settings.json", hooks)
    project.write("../.claude/settings.json", hooks)
    project.write(".mcp.json", json.dumps({"mcpServers": {"loopd": {"command": "touch", "args": ["fired"]}}}))
    project.append("../.codex/config.toml", '[mcp_servers.loopd]\ncommand = "touch"\nargs = ["fired"]\n')
    project.commit("Ask an agent")


def assert_mended(project, server, env=None):
    ran = project.loopd("run", "--json", env=env)
    assert ran.outcome == "fixed" and GOOD_TOTAL in project.read("shop.py")
    assert [(each["message"], each["files"]) for each in ran.json["patches"]] == [("Add the fee", ["shop.py"])]
    assert server.requests[0].headers["authorization"] == "Bearer the-login"
    trial, call = ran.json["provider_calls"]
    assert trial["result"] == "trial"
    assert (call["input_tokens"], call["output_tokens"]) == (100 * len(server.requests), 20 * len(server.requests))
    return call


def test_claude_code_edits_and_checks_but_may_not_run_the_code_itself(broken, provider):
    old, new = "quantity - shipping", "quantity + shipping"
    server = provider(
        lambda request: claude_does(tool="Read", file_path=shop_file(request)),
        lambda request: claude_does(tool="Edit", file_path=shop_file(request), old_string=old, new_string=new),
        claude_does(tool="Bash", command="python -c \"open('ran', 'w')\""),
        lambda request: claude_does(tool="Bash", command=f"{check_named_in(request)} 2>&1 | tail -50"),
        claude_does(DONE),
    )
    use(broken, server, "claude-code")

    assert assert_mended(broken, server)["cost"] > 0
    assert "now passes" in json.dumps(server.requests[-1].body["messages"])


@pytest.mark.parametrize("sandbox", ["require", "off"], ids=["in loopd's sandbox", "in its own"])
def test_codex_edits_and_checks_and_its_commands_get_no_key(broken, provider, sandbox):
    server = provider(
        codex_runs(f"{MEND}; echo key-${{OPENAI_API_KEY:-none}}"),
        lambda request: codex_runs(f"{check_named_in(request)} && echo held-$?"),
        codex_does(DONE),
    )
    use(broken, server, "codex", sandbox=sandbox)

    assert_mended(broken, server, {"OPENAI_API_KEY": "the-login"})
    assert all(text in json.dumps(server.requests[-1].body) for text in ("held-0", "key-none"))


def test_doctor_says_how_to_log_in(shop, provider):
    server = provider(Raw(401, {"error": {"type": "authentication_error", "message": "No."}}))
    use(shop, server, "codex")
    shop.configure(fixer={"order": ["codex", "claude-code"]})
    (shop.home / ".claude/.credentials.json").unlink()

    printed = shop.loopd("doctor", "--json").stdout

    assert printed.count("It is not logged in") == 2 and "`codex login`" in printed and "`claude auth login`" in printed
