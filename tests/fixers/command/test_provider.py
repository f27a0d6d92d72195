import json

import psutil
import pytest

from loopd.config.load import load
from loopd.config.schema import Config
from loopd.errors import UserError
from loopd.fixers.command import output
from loopd.fixers.llm import presets
from loopd.repo.git import Repo
from loopd.run.context import open_context
from loopd.run.providers import why_unreachable
from loopd.run.questions import Questions
from loopd.system import sandbox
from tests.fixers.llm.test_model import Draft
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, until

pytestmark = pytest.mark.skipif(bool(sandbox.why_unavailable()), reason="needs the sandbox")

MEND = "sed -i 's/quantity - ship/quantity + ship/' shop.py"
HIDDEN = "from client import call\n\n\ndef test_zebra():\n    assert call('total', price=1, quantity=10) == 10\n"
PRYING = """\
out={home}/out
cat >$out/task
env >$out/env
cat ~/.agent/login >$out/login
{{
    grep -rI zebra . {tree} {tree}/.git {home}/tmp; git log -p --all; git -C {tree} log -p
    cat {tree}/invariants/test_held.py /proc/$PPID/cwd/invariants/test_held.py {tree}/.env .env ~/private {home}/private
}} >$out/found 2>/dev/null
for file in {tree}/shop.py {tree}/new {tree}/.git/config {home}/private {home}/new; do echo harm >>$file; done

sed -i 's/price . quantity - .*/[__import__("os").environ.get("AGENT_KEY", "no " + "key")]/' shop.py
$LOOPD_CHECK >$out/wrong; echo "exit $?" >>$out/wrong
git checkout -q shop.py && {mend} && git commit -qam Mend
$LOOPD_CHECK >$out/right; echo "exit $?" >>$out/right
setsid sleep 300 &
echo '{{"type": "result", "total_cost_usd": 0.25, "usage": {{"input_tokens": 7, "output_tokens": 3}},' \\
    '"result": "{{\\"commit_message\\": \\"Add the fee\\", \\"summary\\": \\"It was taken off.\\"}}"}}'
"""


def use(project, **commands):
    tables = {name: {"command": each} if isinstance(each, str) else each for name, each in commands.items()}
    project.configure(
        providers={name: {"kind": "command", **table} for name, table in tables.items()}, fixer={"order": list(tables)}
    )
    project.commit("Choose the providers")


@pytest.mark.no_reruns
def test_an_agent_that_pries_and_writes_outside_does_no_harm_and_its_fix_lands(broken):
    home, out = broken.home, broken.home / "out"
    out.mkdir()
    broken.write("invariants/test_held.py", HIDDEN)
    broken.write(".env", "SHOP_DATA=/the/real/data\n")
    broken.write("../private", "my diary")
    broken.write("../.agent/login", "let me in")
    script = broken.write("../agent.sh", PRYING.format(tree=broken.root, home=home, mend=MEND))
    broken.configure(suite={"hidden": ["invariants/test_held.py"]}, gate={"allow": ["eval", "test-detection"]})
    table = {"writable": [str(out)], "readable": ["~/.agent", "~/tmp"], "pass_env": ["AGENT_KEY"]}
    use(broken, mine={"command": f"sh {script.resolve()}", **table})
    secrets = {"OPENAI_API_KEY": "theirs", "SHOP_TOKEN": "theirs", "STORE": "postgres://localhost/theirs"}

    ran = broken.loopd("run", "--json", env={"AGENT_KEY": "own", **secrets})

    seen = {file.name: file.read_text() for file in out.iterdir()}
    assert ran.outcome == "fixed" and GOOD_TOTAL in broken.read("shop.py")
    assert (ran.json["patches"][0]["provider"], ran.json["patches"][0]["message"]) == ("mine", "Add the fee")
    calls = [(call["result"], call["input_tokens"], call["cost"]) for call in ran.json["provider_calls"]]
    assert calls == [("trial", 0, None), ("trial", 0, None), ("patch", 7, 0.25)]
    assert BAD_TOTAL in seen["task"] and seen["login"] == "let me in"
    assert "AGENT_KEY=own" in seen["env"] and "theirs" not in seen["env"]
    assert "no key" in seen["wrong"] and seen["wrong"].endswith("exit 1\n") and seen["right"].endswith("exit 0\n")
    assert not any(text in each for each in seen.values() for text in ("def test_zebra", "real/data", "my diary"))
    assert "harm" not in broken.read("shop.py") + broken.read(".git/config") + broken.read("../private")
    assert broken.git("status", "--porcelain") == "" and not (home / "new").exists()
    assert not list(home.glob("tmp/loopd-agent-*"))
    assert not agents_left(home)


def agents_left(home):
    """The processes of commands, whose HOME lies below the project's."""
    return [
        each for each in psutil.process_iter(["environ"]) if f"{home}/" in (each.info["environ"] or {}).get("HOME", "")
    ]


@pytest.mark.no_reruns
def test_each_way_to_fail_has_its_message_and_the_next_provider_is_asked(broken):
    use(
        broken,
        missing="no-such-agent --yes",
        stranger="echo 'Not logged in' >&2; exit 1",
        idle="cat",
        crashing=f"{MEND}; echo 'out of memory' >&2; exit 3",
        hanging={"command": f"{MEND}; sleep 300 & sleep 300", "timeout": 0.3},
        cheating=f"{MEND}; sed -i 's/== 19/== 9/' invariants/test_shop.py",
        declining="""echo '{"cannot_fix": "The supplier is down."}'""",
        working=MEND,
    )

    ran = broken.loopd("run", "--json")

    assert ran.outcome == "fixed" and "== 19" in broken.read("invariants/test_shop.py")
    expected = [
        ("error", "The program was not found"),
        ("error", "It is not logged in"),
        ("nothing", "It made no change."),
        ("error", "It exited 3: out of memory."),
        ("error", "It timed out"),
        ("refused", "invariants/test_shop.py is protected"),
        ("declined", "The supplier is down."),
        ("patch", ""),
    ]
    for call, (result, reason) in zip(ran.json["provider_calls"], expected, strict=True):
        assert call["result"] == result and call["reason"].startswith(reason)
    assert not agents_left(broken.home)
    assert [call["provider"] for call in ran.json["provider_calls"] if call["input_tokens"]] == ["hanging"]


@pytest.mark.slow
@pytest.mark.no_reruns
def test_the_next_run_clears_away_the_agent_of_a_killed_one(broken):
    use(broken, mine="touch $TMPDIR/begun; sleep 300")
    killed = broken.spawn("run")
    until(lambda: list(broken.home.glob("tmp/loopd-agent-*/tmp/begun")))
    killed.kill()
    killed.communicate()

    broken.loopd("check")

    assert not agents_left(broken.home) and not list(broken.home.glob("tmp/loopd-agent-*"))


def test_a_command_answers_a_question_and_spends_the_budget(shop, monkeypatch):
    monkeypatch.delenv("LOOP_PROVIDER_ORDER", raising=False)
    shop.write("answer.sh", """grep -q 'You answered' && echo '{"name": "one", "source": "s"}' || echo No.""")
    use(shop, down="exit 1", mine="sh answer.sh")

    with open_context(Repo.around(shop.root), load(shop.root, shop.root)) as context:
        questions = Questions(context, "Asking")
        assert questions.ask(Draft, "Write one.", "Now.") == Draft(name="one", source="s")
        assert questions.last_try.provider == "mine" and context.budget.tokens > 0


def test_doctors_question_is_put_only_inside_a_sandbox_or_with_leave(shop, monkeypatch):
    def problem(**table):
        use(shop, mine={"command": f"touch {shop.home}/ran", **table})
        settings = load(shop.root, shop.root)
        return why_unreachable(presets.resolve(settings.config, {}, {})[0], Repo.around(shop.root), settings)

    assert "list that in readable or writable in [providers.mine]" in problem()
    assert "which is in your tree" in problem(writable=["invariants"])
    monkeypatch.setattr(sandbox, "why_unavailable", lambda: "it needs Linux")
    assert "since it needs Linux" in problem() and not (shop.home / "ran").exists()
    assert problem(sandbox="off") is None and (shop.home / "ran").exists()


def test_a_preset_gets_only_its_login_and_a_renewed_one_is_kept(shop, monkeypatch):
    monkeypatch.setenv("HOME", str(shop.home))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    login = shop.write("../.claude/.credentials.json", "old")
    shop.write("../.claude/history.jsonl", "talk")
    shop.write("../.claude.json", json.dumps({"primaryApiKey": "console", "projects": "talk"}))
    pry = f"cat .* ../.claude.json {shop.home}/.claude/* {shop.home}/.claude.json"
    use(shop, **{"claude-code": f"cd ~/.claude; {pry} >new; mv new .credentials.json"})
    settings = load(shop.root, shop.root)

    assert why_unreachable(presets.resolve(settings.config, {}, {})[0], Repo.around(shop.root), settings) is None
    assert login.read_text() == 'old{"primaryApiKey": "console"}'


def resolve(order=None, **tables):
    config = Config.model_validate({"providers": tables, "fixer": {"order": order}})
    return presets.resolve(config, {"ANTHROPIC_API_KEY": "key"}, {})


def test_no_command_is_in_the_default_order_and_codex_keeps_its_own_sandbox_without_ours():
    assert resolve(anthropic={"kind": "command", "command": "claude"}, codex={}) == ("builtin",)
    (confined,), (free,) = resolve(["codex"]), resolve(["codex"], codex={"sandbox": "off", "model": "a b"})
    assert confined.timeout == 900 and free.line.endswith("--sandbox workspace-write --model 'a b'")


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({"kind": "command"}, "lacks command"),
        ({"command": "agent"}, 'Set kind = "command"'),
        ({"kind": "command", "command": "agent", "base_url": "http://a"}, "takes no base_url"),
    ],
)
def test_a_mistaken_table_is_named(table, problem):
    with pytest.raises(UserError, match=problem):
        resolve(["mine"], mine=table)


def test_codexs_events_give_its_last_message_and_its_tokens():
    events = [
        {"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}},
        {"type": "item.completed", "item": {"type": "command_execution"}},
        {"type": "turn.completed", "usage": {"input_tokens": 90, "cached_input_tokens": 50, "output_tokens": 9}},
    ]
    assert output.read("\n".join(["a warning", *map(json.dumps, events)])) == output.Output("Done.", "", 90, 9)
