"""The chat example's invariants against a real model. It may fail them; each must get a true verdict."""

import json
import os

import pytest

from tests.support.examples import copy_example


@pytest.mark.skipif("LIVE_BASE_URL" not in os.environ, reason="No model: export LIVE_BASE_URL and LIVE_MODEL")
def test_every_invariant_is_judged_by_its_pass_rate(project):
    copy_example(project, "support-chat")
    project.replace("loopd.toml", "[suite]\n", "[suite]\nrerun = false\n")
    env = {"CHAT_BASE_URL": os.environ["LIVE_BASE_URL"], "CHAT_MODEL": os.environ.get("LIVE_MODEL", "")}
    stdout, stderr = project.spawn("check", "--json", env=env).communicate()
    invariants = json.loads(stdout)["invariants"]

    assert len(invariants) == 5, stderr
    for each in invariants:
        print(each["verdict"], each["pass_rate"], each["id"], each["message"][:300])
        assert each["verdict"] in ("passed", "failed")
    for each in invariants[:4]:
        passes, turns = each["pass_rate"]
        assert (turns, each["verdict"] == "passed") == (5, passes >= 4)
