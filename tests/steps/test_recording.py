"""Passes through the recording proxy."""

import os
from pathlib import Path
from unittest import mock

import pytest

from loopd.config.load import load
from loopd.repo.git import Repo
from loopd.results import Selection
from loopd.run.context import open_context
from loopd.targets.target import Code
from tests.support.project import GREETING, TOTAL, free_port


def one_pass(project, selection=None):
    with mock.patch.dict(os.environ, project.env, clear=True):
        settings = load(project.root, project.root)
        with (
            open_context(Repo.around(project.root), settings) as context,
            context.runner(selection or Selection()) as runner,
        ):
            return runner.run(Code())


def test_a_pass_gives_its_calls_with_their_invariants_and_none_of_commands_before(broken):
    broken.configure(commands={"before": 'curl -s "$TARGET_URL/health"'})
    verdicts = one_pass(broken)
    assert [(call.invariant, call.request.path, call.reply.body, call.replayable) for call in verdicts.calls()] == [
        (TOTAL, "/total?price=7&quantity=2", b'{"value": 9}', True),
        (GREETING, "/greeting?name=%22Ada%22", b'{"value": "Welcome to the little shop, Ada!"}', True),
    ]
    assert len(verdicts.by_id[TOTAL].exchanges) == 1


def with_script(project, script):
    """Makes a shell script the whole suite, which costs less than pytest."""
    project.write("invariants/check.sh", script)
    project.configure(suite={"kind": "command", "command": "sh invariants/check.sh"})


def notes(ran):
    return [note["text"] for note in ran.json["notes"] if note["topic"] == "record"]


def test_a_failure_of_any_client_has_its_exchanges_and_takes_no_extra_pass(broken):
    with_script(broken, 'curl -s "$TARGET_URL/total?price=7&quantity=2" | grep -q 19')
    ran = broken.loopd("check", "--explain", "--json")
    bundle = Path(ran.json["bundles"][0]["path"]).read_text()
    assert "/total?price=7&quantity=2 -> 200" in bundle and '{"value": 9}' in bundle
    assert [each["stage"] for each in ran.json["verifications"]] == ["first", "traced"] and not notes(ran)


def test_a_service_that_names_its_own_port_is_judged_without_the_proxy(shop):
    """Through the proxy this crawler would find no link of its own site, and pass."""
    shop.append("shop.py", "\ndef link():\n    import os\n    return f\"http://127.0.0.1:{os.environ['PORT']}/gone\"\n")
    with_script(shop, 'for url in $(curl -s "$TARGET_URL/link" | grep -o "$TARGET_URL/[a-z]*"); do curl -f $url; done')
    verdicts = one_pass(shop)
    assert verdicts.having("failed") and [call.request.path for call in verdicts.calls()] == ["/link"]


def test_a_service_that_checks_the_origin_against_its_own_port_passes(shop):
    check = 'if self.headers["Origin"] and os.environ["PORT"] not in self.headers["Origin"]:\n            status = 403'
    shop.replace("app.py", "body = json", f"{check}\n        body = json")
    with_script(shop, 'curl -sf -H "Origin: $TARGET_URL" "$TARGET_URL/health"')
    assert one_pass(shop).passing


def test_a_failure_that_the_proxy_causes_with_no_sign_is_found_out(shop):
    shop.append("shop.py", "\ndef port():\n    import os\n    return int(os.environ['PORT'])\n")
    with_script(shop, 'curl -s "$TARGET_URL/port" | grep -q "${TARGET_URL##*:}"')
    shop.configure(loop={"trace": False})
    ran = shop.loopd("check", "--json")
    assert ran.outcome == "green" and "without the proxy" in notes(ran)[0]


def test_a_suite_that_passes_without_a_request_is_inconclusive(shop):
    with_script(shop, "true")
    shop.configure(commands={"before": 'curl -s "$TARGET_URL/health"'})
    ran = shop.loopd("check", "--json")
    assert ran.outcome == "inconclusive" and "loop.record = false" in ran.json["message"]
    assert not one_pass(shop, Selection(tier="commit")).untested
    shop.configure(loop={"record": False})
    assert not one_pass(shop).untested


@pytest.mark.parametrize("way", ["a file", "a variable", "a fixed URL"])
def test_a_suite_that_reaches_the_service_past_the_proxy_is_judged(shop, way):
    port = free_port()
    target, address = {
        "a file": ({"start": 'echo {port} > "$HOME/port"; python app.py'}, '$(cat "$HOME/port")'),
        "a variable": ({"env": {"SHOP_PORT": "{port}"}}, "$SHOP_PORT"),
        "a fixed URL": ({"url": f"http://127.0.0.1:{port}"}, port),
    }[way]
    shop.configure(target=target)
    with_script(shop, f"curl -sf http://127.0.0.1:{address}/health")
    verdicts = one_pass(shop)
    assert verdicts.passing and not verdicts.untested
