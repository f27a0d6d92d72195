import json
import sys

from tests.ci.conftest import EXAMPLES, run


def offer(project, branch, *invariants):
    """Runs the script on a branch with a patch for each of these."""
    if invariants:
        project.git("switch", "-qc", branch)
        for each in invariants:
            project.commit(f"Mend {each}\n\nLoopd-Invariant: {each}")
        project.git("switch", "-q", "main")
    return run([sys.executable, EXAMPLES / "pull_request.py"], project.root, {**project.env, "LOOPD_BRANCH": branch})


def waiting(hub):
    return [pull["head"] for pull in hub.pulls if pull["state"] == "OPEN"]


def test_each_failure_has_one_pull_request(shop, hub):
    offer(shop, "loopd/1", "a")
    assert "Already waiting in #1" in offer(shop, "loopd/2", "a").stdout
    offer(shop, "loopd/3", "b")
    assert "Already waiting in #1, #2" in offer(shop, "loopd/4", "a", "b").stdout
    assert waiting(hub) == ["loopd/1", "loopd/3"]

    offer(shop, "loopd/5", "a", "c")
    assert waiting(hub) == ["loopd/3", "loopd/5"]
    assert hub.pulls[-1]["title"] == "Mend a (and 1 more)"


def test_a_pull_request_from_a_fork_does_not_count(shop, hub):
    offer(shop, "loopd/1", "a")
    hub.file.write_text(json.dumps([{**hub.pulls[0], "isCrossRepository": True}]))
    offer(shop, "loopd/2", "a")
    assert waiting(hub) == ["loopd/1", "loopd/2"]


def test_without_a_proposal_nothing_is_pushed(shop, hub):
    for branch in ("", "main"):  # commands.after names the user's own branch when nothing is proposed
        assert offer(shop, branch).stdout == "Nothing is proposed.\n"
    assert shop.git("ls-remote", "origin") == ""


def test_a_refused_push_says_what_to_check(shop, hub):
    shop.write("../remote.git/hooks/pre-receive", "#!/bin/sh\nexit 1\n", executable=True)
    done = offer(shop, "loopd/1", "a")
    assert (done.returncode, hub.pulls) == (1, [])
    assert "Check that the token" in done.stderr
