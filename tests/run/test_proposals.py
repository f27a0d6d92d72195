"""A proposal's life, and the step that each report advises next."""

import pytest

from loopd.config.load import load
from loopd.repo.git import Repo
from loopd.reports import next_steps, view
from loopd.reports.entry import entry, findings_key
from loopd.results import START
from loopd.run.context import Context
from loopd.state import events as e
from loopd.state.record import Record
from tests.reports.test_view import CHANGE, CULPRIT, bundle, finding, record, tried, verified
from tests.support.patches import FIX
from tests.support.project import BAD_TOTAL, GOOD_TOTAL
from tests.support.provider import patch

pytestmark = pytest.mark.no_reruns


def commands(ran):
    return [step["command"] for step in ran.json["next"]]


def test_one_proposal_waits_and_its_dismissal_sticks(broken, provider):
    model = provider(FIX)
    broken.configure(loop={"trace": False, "keep_runs": 1})
    broken.use(model)
    run_id = broken.loopd("run", "--propose", "--json").json["run_id"]

    # The patch that waits mends this new failure too.
    broken.append(
        "invariants/test_shop.py", '\n\ndef test_one():\n    assert call("total", price=1, quantity=1) == 6\n'
    )
    head = broken.commit()
    again = broken.loopd("run", "--propose", "--json", "--config", "../loopd.toml", cwd=broken.root / "invariants")
    assert (again.outcome, len(model.requests), broken.git("status", "--porcelain")) == ("red", 1, "")
    assert commands(again)[0].startswith(f"loopd apply {run_id} --config ")

    assert "loopd check --accept" in broken.loopd("dismiss", run_id).stdout
    assert broken.loopd("reset").code == 0
    model.replies[:] = [patch("shop.py", BAD_TOTAL, f"{GOOD_TOTAL}  # in other words")]
    refused = broken.loopd("run", "--json")
    assert (refused.outcome, refused.statuses, commands(refused)[0]) == ("red", [], "loopd check --accept")
    assert broken.git("diff", "--name-only", head) == "LOOP.md"

    model.replies[:] = [patch("shop.py", BAD_TOTAL, "    return shipping_fee(quantity) + price * quantity")]
    assert "a person dismissed another patch" in broken.loopd("run", "--json").json["patches"][0]["reason"]


def test_the_last_green_commit_after_apply_is_the_one_that_landed(broken, provider):
    broken.use(provider(FIX))
    run_id = broken.loopd("run", "--propose", "--json").json["run_id"]
    [landed] = broken.loopd("apply", run_id, "--json").json["patches"]
    context = Context(Repo.around(broken.root), load(broken.root, broken.root))
    assert context.memory.last_green(START) == landed["commit"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "state", "outcome"),
    [
        ("else 5", "else -5", "unneeded", "green"),
        ("else 5", "else 6", "inapplicable", "proposed"),
        ("price * quantity -", "quantity * price -", "inapplicable", "proposed"),
    ],
)
def test_apply_ends_a_proposal_that_the_code_has_left_behind(broken, provider, old, new, state, outcome):
    broken.use(provider(FIX))
    first = broken.loopd("run", "--propose", "--json").json
    broken.replace("shop.py", old, new)
    head = broken.commit()
    assert broken.loopd("apply", first["run_id"], "--json").outcome == outcome
    assert broken.git("diff", head, "--", "shop.py") == ""
    assert broken.git("branch", "--format=%(refname:short)").split() == [first["branch"], "main"]
    assert broken.loopd("show", first["run_id"], "--json").json["proposal_state"] == state
    assert broken.loopd("status", "--json").json["proposals"] == []


A = finding("a")


def ended(*events, findings=(A,), outcome="red"):
    return record(verified(*findings), *events, e.RunEnded(outcome=outcome, findings=findings))


@pytest.mark.parametrize(
    ("run", "first"),
    [
        (ended(), "loopd run"),
        (ended(e.Noted(topic="provider", text="Set a key.")), "loopd doctor"),
        (ended(e.Noted(topic="provider", text="Set a key."), e.Noted(topic="stale", text="")), "loopd check --accept"),
        (ended(findings=(finding("a", hidden=True),)), "loopd check --explain"),
        (ended(findings=(finding("a", intermittent=e.Counts(failed=2, passed=1)),)), "loopd check --explain"),
        (ended(findings=(finding("a", "infra"),), outcome="inconclusive"), "loopd check"),
    ],
)
def test_a_red_run_advises_what_can_help(run, first):
    assert next_steps.after_run(run)[0].command == first


def proposing(invariant, message="assert 9 == 19"):
    failure = finding(invariant, message=message)
    diff = "--- a/shop.py\n+++ b/shop.py\n@@ -5,3 +5,3 @@\n def total():\n-    return 9\n+    return 19\n \n"
    return ended(
        CULPRIT.model_copy(update={"invariants": (invariant,)}),
        bundle(1, failure),
        tried(1).model_copy(update={"invariants": (invariant,), "diff": diff}),
        e.PatchJudged(number=1, kept=True, reason="", changes=(CHANGE,) * 30),
        e.PatchSettled(number=1, status="proposed"),
        findings=(failure, *(finding(f"other {number}", message="a\nb\nc") for number in range(30))),
        outcome="proposed",
    )


def test_both_ways_are_offered_unless_the_start_broke():
    for invariant, is_offered in (("a", True), (START, False)):
        run = view.of_run(proposing(invariant))
        assert ("loopd check --accept" in dict(run.next)) == is_offered
        assert [(each.id, each.message) for each in run.mended_by(run.patch(1))] == [(invariant, "assert 9 == 19")]


def test_an_entry_stays_short_and_shows_the_end_of_a_log():
    log = "\n".join(f"frame {number}" for number in range(19))
    text = entry(proposing(START, f"It exited. It printed:\n{log}\nSyntaxError: oops\nTry it by hand."))
    assert len(text.splitlines()) <= 45
    assert "SyntaxError: oops" in text
    assert "  @@ shop.py:6 @@ def total():\n  -    return 9\n  +    return 19\n" in text


def test_findings_are_the_same_whatever_the_port_and_differ_by_their_values():
    def key(message):
        return findings_key(ended(findings=(finding("a", message=message),)))

    assert key("got 9 from localhost:40312") == key("got 9 from localhost:51210") != key("got 8 from localhost:40312")


def test_a_patch_of_an_earlier_run_has_no_time_before_this_one():
    start = e.RunStarted(run_id="r", command="apply", at=100)
    assert [step.elapsed for step in view.of_run(Record([start, tried(1).model_copy(update={"at": 5})])).steps] == [
        0,
        0,
    ]
