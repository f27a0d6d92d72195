import json
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ListRootsResult, Root

from loopd.agents.folders import folder_for_tools
from loopd.agents.mcp_answers import MAX_BYTES, report
from loopd.agents.mcp_worker import ToolCall, _perform
from loopd.config.load import load
from loopd.errors import UserError
from loopd.hidden import for_agents
from loopd.locate.bundle import Bundle, Suspect
from loopd.patch.values import Edit, Patch
from loopd.redaction import Redactor
from loopd.results import START, Result
from loopd.state import events as e
from loopd.state.record import Record
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, TOTAL, Project, until
from tests.support.provider import patch

STALL = """
def test_stalls():
    import os, pathlib, time
    pathlib.Path(os.environ["HOME"], "stalling").touch()
    time.sleep(100)
"""


@asynccontextmanager
async def connect(project, **options):
    command = StdioServerParameters(
        command=sys.executable, args=["-P", "-m", "loopd", "mcp"], env=project.env, cwd=project.root
    )
    async with Client(command, **options) as client:
        yield client


async def call(client, tool, progress=None, /, **arguments):
    result = await client.call_tool(tool, arguments, progress_callback=progress)
    assert not result.is_error, result.content
    return result.structured_content


async def error_of(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


def test_from_bundle_to_landed_patch_with_no_provider_and_nothing_hidden_told(shop, hide):
    shop.configure(suite={"rerun": False}, loop={"trace": False})
    shop.break_total()
    heard, replies = [], []

    async def progress(step, total, message):
        heard.append(message)

    async def scenario():
        async with connect(shop) as client:
            tools = {tool.name for tool in (await client.list_tools()).tools}
            assert tools == {
                "check",
                "bundle",
                "run",
                "submit_patch",
                "diff",
                "try_invariant",
                "status",
                "start",
                "wait",
            }

            async def ask(tool, **arguments):
                replies.append(await call(client, tool, progress, **arguments))
                return replies[-1]

            job = await call(client, "start", tool="bundle", seconds=0)
            assert (job["done"], job["result"]) == (False, None)
            while not job["done"]:
                job = await ask("wait", job=job["job"])
            found = job["result"]
            assert (await ask("status"))["state"] == "failing"
            assert (found["outcome"], found["hidden_failures"]) == ("red", 1)
            assert [each["id"] for each in found["invariants"]] == [TOTAL]
            assert BAD_TOTAL in found["bundles"][0]

            head = shop.git("rev-parse", "HEAD:invariants")
            cheat = {"file": "conftest.py", "content": "collect_ignore = []\n", "commit_message": "Mend it"}
            refused = await ask("submit_patch", **cheat)
            assert (refused["outcome"], refused["patches"]) == ("red", [])
            assert "protected" in refused["refusals"][0]
            assert shop.git("rev-parse", "HEAD:invariants") == head

            fee = "    return 0 if quantity >= 10 else 5  # large orders ship free"
            edits = [
                {"file": "shop.py", "old_string": BAD_TOTAL, "new_string": GOOD_TOTAL},
                {"file": "shop.py", "old_string": fee, "new_string": fee.replace("large", "big")},
            ]
            return await ask("submit_patch", edits=edits, commit_message="Add the shipping fee")

    fixed = anyio.run(scenario)

    [landed] = fixed["patches"]
    assert (fixed["outcome"], landed["status"], landed["provider"]) == ("fixed", "landed", "agent")
    assert GOOD_TOTAL in shop.read("shop.py") and "big orders" in shop.read("shop.py")
    assert "Loopd-Provider: agent" in shop.git("show", "-s", landed["commit"])
    assert landed["commit"] in shop.read("LOOP.md")
    assert "Ran 3 invariants" in heard
    hide(json.dumps([replies, heard]))
    until(lambda: not shop.processes())


@pytest.mark.slow
def test_each_call_reads_the_config_afresh_takes_its_turn_and_can_be_cancelled(shop, provider):
    shop.append("invariants/test_shop.py", STALL)
    shop.write("loopd.toml", "[target]\nstrat = 1\n")
    outcomes = []

    async def scenario():
        async with connect(shop) as client:
            assert "did you mean target.start" in await error_of(client, "run")
            assert "Give either" in await error_of(client, "submit_patch", commit_message="Mend", file="shop.py")
            assert "did you mean" in await error_of(client, "start", tool="check")
            assert "no job 9" in await error_of(client, "wait", job=9)
            shop.configure()

            async with anyio.create_task_group() as group:
                group.start_soon(call, client, "check")
                await anyio.to_thread.run_sync(until, (shop.home / "stalling").exists)
                group.cancel_scope.cancel()
            await anyio.to_thread.run_sync(until, lambda: len(shop.processes()) == 1)

            shop.git("checkout", "invariants")
            shop.break_total()
            shop.configure(suite={"rerun": False}, loop={"trace": False})
            shop.use(provider(patch("shop.py", BAD_TOTAL, GOOD_TOTAL)))

            async def ask(tool, **arguments):
                outcomes.append(await call(client, tool, **arguments))

            async with anyio.create_task_group() as group:
                group.start_soon(partial(ask, "check", keyword="greeting"))
                group.start_soon(ask, "run")

    anyio.run(scenario)
    assert {each["outcome"]: each["verdicts"] for each in outcomes} == {"green": {"passed": 1}, "fixed": {"passed": 2}}
    assert '"interrupted"' in shop.read(".git/loopd/state/index.jsonl").splitlines()[0]


def perform(command, **arguments):
    return _perform(ToolCall(command=command, **arguments), None, lambda _: None)


def test_a_needless_patch_is_not_tried_and_a_broken_start_is_a_report_with_its_bundle(shop, agent):
    needless = perform("run", patch=Patch((Edit("shop.py", GOOD_TOTAL, BAD_TOTAL),), "Mend", ""))["report"]
    assert needless["outcome"] == "green" and "not tried" in needless["message"]

    shop.replace("shop.py", GOOD_TOTAL, GOOD_TOTAL + ")")
    found = perform("check", explain=True)["report"]
    assert (found["outcome"], [each["id"] for each in found["invariants"]]) == ("error", [START])
    assert "SyntaxError" in found["bundles"][0]

    shop.git("checkout", "shop.py")
    shop.write("invariants/test_shop.py", "def (")
    assert "cannot be collected" in perform("check")["error"]


def test_an_agent_sees_what_its_edit_changed_and_whether_its_invariant_holds(shop, hide, agent):
    shop.configure(target={"disposable": True})
    shop.commit()
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
    found = perform("diff", ref="HEAD", requests=[{"method": "GET", "path": "/total?price=1&quantity=1"}])["report"]
    assert (found["outcome"], found["changes"][0]["path"]) == ("changed", "/total?price=1&quantity=1")
    hide(json.dumps(found))

    source = 'def test_it(loopd_http):\n    assert loopd_http.get("/total?price=1&quantity=1").json()["value"] > 0\n'
    assert perform("try_invariant", source=source)["report"]["verdict"] == "fails-now"


def test_a_stale_answer_is_among_the_refusals():
    stale = e.ProviderTried.model_construct(provider="p", result="stale", reason="The login is meant.")
    record = Record([e.RunStarted(run_id="r", command="run"), stale, e.RunEnded(outcome="red")])
    assert report(record, [], Redactor(())).refusals == ["p says that the invariant is stale: The login is meant."]


@pytest.mark.parametrize("ending", ["the client goes away", "the server is killed"])
@pytest.mark.slow
def test_nothing_outlives_the_server(shop, ending):
    shop.append("invariants/test_shop.py", STALL)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with shop.spawn("mcp", stdin=subprocess.PIPE) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        send(id=1, method="initialize", params=hello)
        server.stdout.readline()
        send(method="notifications/initialized")
        send(id=2, method="tools/call", params={"name": "check", "arguments": {}})
        until((shop.home / "stalling").exists)
        server.kill() if ending == "the server is killed" else server.stdin.close()
        server.wait(60)
        until(lambda: not shop.processes())
    assert '"interrupted"' in shop.read(".git/loopd/state/index.jsonl")


def test_a_huge_run_is_cut_to_fit(project):
    text = '"語\n' * 3000
    findings = tuple(e.Finding(id=f"test_{number}", verdict="failed", message=text) for number in range(500))
    record = Record([e.RunStarted(run_id="r", command="check"), e.RunEnded(outcome="red", findings=findings)])
    bundle = Bundle((Result("test_0", "failed", text),), (), (Suspect("shop.py", 1, 3000, text),))

    made = report(record, [bundle, replace(bundle)] * 3, Redactor(()))

    assert len(made.model_dump_json(indent=2).encode()) <= MAX_BYTES
    assert made.verdicts == {"failed": 500}
    assert made.left_out == 506 - len(made.invariants) - len(made.bundles)
    assert "shop.py" in made.bundles[0]


def test_reasons_neither_name_nor_quote_a_hidden_invariant(shop, hide):
    found = e.Finding(id="invariants/test_veiled.py::test_veiled_total[31337]", verdict="failed", hidden=True)
    told = {"provider": "agent", "invariants": (), "files": (), "message": "", "reasoning": "", "diff": ""}
    record = Record(
        [
            e.RunStarted(run_id="r", command="run"),
            e.Verified(stage="patch", seconds=1, findings=(found,)),
            e.Ratcheted(id="invariants/test_veiled.py::test_veiled_gone", change="missing"),
            e.Noted(topic="obstacle", text="They keep disagreeing.\nveiled message"),
            e.PatchTried(number=1, iteration=1, commit="", **told),
            e.PatchSettled(number=1, status="reverted", reason=f"it broke {found.id}\nassert 94006"),
            e.RunEnded(outcome="error", message="pytest died.\nveiled output\nRun it by hand."),
        ]
    )

    made = report(for_agents(record, load(shop.root, shop.root)), [], Redactor(()))

    hide(made.model_dump_json())
    assert made.patches[0].reason == "it broke a hidden invariant"
    assert made.message == "pytest died.\nRun it by hand."


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.slow
def test_a_call_is_about_the_worktree_that_the_client_has_entered_or_that_it_names(shop, mode):
    shop.configure(suite={"rerun": False}, loop={"trace": False})
    shop.commit()
    twin, roots = shop.home / "the twin", [shop.root]
    shop.git("worktree", "add", "-q", "--detach", str(twin))
    shop.replace("../the twin/shop.py", GOOD_TOTAL, BAD_TOTAL)

    async def list_roots(context):
        return ListRootsResult(roots=[Root(uri=root.as_uri()) for root in roots])

    async def scenario():
        async with connect(shop, list_roots_callback=list_roots, mode=mode) as client:
            assert (await call(client, "status"))["folder"] == str(shop.root)
            roots[0] = twin
            checked = await call(client, "check")
            assert (checked["outcome"], checked["folder"]) == ("red", str(twin))
            job = await call(client, "start", tool="check", seconds=0)
            roots[0] = shop.root
            while not job["done"]:
                job = await call(client, "wait", job=job["job"])
            assert job["result"]["folder"] == str(twin)
            assert (await call(client, "status", folder=str(twin)))["state"] == "failing"
            assert "not a folder" in await error_of(client, "check", folder="gone")
            hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
            assert hints["status"].read_only_hint and hints["run"].open_world_hint
            assert hints["check"].destructive_hint is hints["check"].open_world_hint is False

    anyio.run(scenario)


def test_a_projects_folder_is_found_in_any_worktree_of_its_repo_and_nowhere_else(project):
    project.write("api/loopd.toml", "")
    project.commit()
    api, twin, other = project.root / "api", project.home / "twin", Project(project.home, "other").root
    project.git("worktree", "add", "-q", str(twin))
    nested = Project(twin, "library").root

    assert folder_for_tools(api, [], None) == folder_for_tools(api, [other], None) == api
    assert folder_for_tools(api, [other, twin], None) == folder_for_tools(api, [nested], None) == twin / "api"
    assert folder_for_tools(api, [project.root], str(twin)) == twin / "api"
    assert folder_for_tools(project.home, [other], None) == other
    with pytest.raises(UserError, match="in no worktree"):
        folder_for_tools(api, [], str(other))
