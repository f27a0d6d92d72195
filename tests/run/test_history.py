"""log, show, pruning and reset."""

import pytest

from tests.support.patches import FIX, useless

pytestmark = pytest.mark.no_reruns


def test_the_trace_tells_why_and_old_runs_are_pruned_and_reset_spares_the_log(broken, provider):
    broken.configure(loop={"keep_runs": 1, "state_dir": "cache", "trace": False})
    broken.write("cache/mine.txt", "not loopd's")
    broken.commit()
    broken.use(provider({**FIX, "file": "invariants/client.py"}, useless(), FIX))
    first = broken.loopd("run", "--propose", "--json").json

    shown = broken.loopd("show").stdout
    for told in (
        "guard protected refused",
        "p1 (scripted) gave a patch",
        "Reverted: nothing new passes",
        "passed invariants",
    ):
        assert told in shown
    events = [event["event"] for event in broken.loopd("show", first["run_id"][-4:], "--json").json["events"]]
    assert (events[0], events[-1], events.count("PatchTried")) == ("RunStarted", "RunEnded", 2)
    totals = broken.loopd("log", "--json").json["totals"]
    assert [totals[key] for key in ("iterations", "passes", "real_failures", "infrastructure_failures", "patches")] == [
        2,
        1,
        1,
        0,
        2,
    ]

    second = broken.loopd("run", "--json").json
    assert (second["outcome"], second["provider_calls"]) == ("fixed", [])  # it lands the patch that waited
    assert broken.git("for-each-ref", "--format=%(refname)").split() == [
        "refs/heads/main",
        f"refs/loopd/{second['run_id']}",
    ]
    assert "There is no run" in broken.loopd("show", first["run_id"]).stderr

    log = broken.read("LOOP.md")
    assert broken.loopd("reset").code == 0
    assert broken.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert broken.loopd("log").stdout == "No runs yet.\n"
    assert (broken.read("LOOP.md"), broken.git("status", "--porcelain", "--ignored")) == (log, "")
    assert not list((broken.home / "tmp").glob("loopd-*/*/shop"))
