"""The view model derives each fact once, and the renderers agree with it."""

from loopd.reports import github, json, terminal, view
from loopd.reports.entry import entry
from loopd.state import events as e
from loopd.state.record import Record


def record(*events):
    """Make a run whose events come one second apart."""
    start = e.RunStarted(run_id="r", command="run")
    return Record([event.model_copy(update={"at": 100 + at}) for at, event in enumerate((start, *events))])


def finding(name, verdict="failed", **fields):
    return e.Finding(id=name, verdict=verdict, **fields)


def verified(*findings, stage="first"):
    return e.Verified(stage=stage, seconds=1, findings=findings)


def bundle(iteration, *failures):
    return e.BundleBuilt(iteration=iteration, failures=failures, path="bundle.md", seconds=0.5)


def tried(number):
    texts = dict.fromkeys(("provider", "message", "reasoning", "commit"), "x")
    return e.PatchTried(number=number, iteration=1, invariants=(), files=(), diff="+tried", **texts)


CULPRIT = e.CulpritFound(invariants=(), commit="abc", subject="Break it", diff="", steps=2, seconds=1)
CALL = e.ProviderTried(provider="p", result="patch", input_tokens=100, output_tokens=20)
FIXED = record(
    verified(finding("a"), finding("b", "passed")),
    CULPRIT,
    bundle(1, finding("a")),
    CALL,
    e.GuardRan(guard="gate", action="passed"),
    bundle(1, finding("a")),
    bundle(2, finding("a")),
    CALL,
    tried(1),
    e.PatchJudged(number=1, kept=True, reason="It holds."),
    verified(stage="landing"),
    e.PatchSettled(number=1, status="landed", commit="def", reason="It holds.", diff="+formatted"),
    e.RunEnded(outcome="fixed", findings=(finding("a", "passed"), finding("b", "passed"))),
)


def test_a_culprit_belongs_to_the_bundle_that_follows_it():
    run = view.of_run(FIXED)
    assert [each.title for each in run.sections] == [
        "Verdicts",
        "Iteration 1",
        "Iteration 1, group 2",
        "Iteration 2",
        "Landing",
    ]
    assert isinstance(run.sections[1].steps[0].event, e.CulpritFound)


def test_a_patch_is_shown_as_it_landed():
    run = view.of_run(FIXED)
    [patch] = run.patches
    assert (patch.diff, patch.settlement.new_diff, patch.settlement.new_reason) == ("+formatted", "+formatted", "")
    assert json.report(FIXED)["patches"][0]["diff"] == "+formatted"
    assert run.mended == {"a"}


CHANGE = e.ChangedReply(
    method="GET", path="/fee?n=10", source="a", fields=(e.ChangedField(at="/body/fee", before=0, after=5),)
)


def judged(**fields):
    evidence = e.PatchEvidence(failed_without=3, runs_without=3, passed_with=2, runs_with=2)
    return record(
        CULPRIT,
        bundle(1, finding("a")),
        tried(1).model_copy(update={"message": "Drop `a_b` from *x*"}),
        e.PatchJudged(number=1, kept=True, reason="It holds.", evidence=evidence, **fields),
        e.PatchSettled(number=1, status="landed", commit="def"),
        e.RunEnded(outcome="fixed"),
    )


def test_what_a_reviewer_decides_on_comes_first_in_every_report(tmp_path):
    run = judged(changes=(CHANGE,), unreached=(e.Unreached(file="fees.py", lines=(4, 5)),))
    github.append_summary(run, tmp_path / "summary")
    facts = ("Break it", "+tried", "failed 3 of 3 without", "/fee?n=10", "/body/fee", "fees.py")

    for text in ((tmp_path / "summary").read_text(), "".join(t for t, _ in terminal.trace(view.of_run(run)))):
        places = [text.index(fact) for fact in facts]
        assert places == sorted(places)
    assert all(fact in entry(run) for fact in (*facts, r"Drop `a_b` from \*x\*"))
    [patch] = json.report(run)["patches"]
    assert patch["changes"][0]["fields"] == [{"at": "/body/fee", "before": 0, "after": 5}]
    assert patch["unreached"] == [{"file": "fees.py", "lines": [4, 5]}]


def test_replies_that_were_not_compared_are_not_called_unchanged():
    for changes, compared in ((None, False), ((), True)):
        [patch] = json.report(judged(changes=changes))["patches"]
        assert (patch["changes"], patch["compared"]) == ([], compared)
        assert ("no reply changed" in entry(judged(changes=changes))) == compared


def test_a_killed_runs_patch_counts_as_reverted():
    run = view.of_run(record(verified(finding("a")), tried(1)))
    assert (run.outcome, run.has_ended, run.patch(1).settlement.status) == ("interrupted", False, "reverted")


def test_the_worst_come_first_and_a_plain_pass_is_only_counted():
    findings = (
        finding("advisory", blocking=False),
        finding("plain", "passed"),
        finding("retried", "passed", pass_rate=(2, 3)),
        finding("down", "infra"),
        finding("wrong"),
    )
    listed = view.of_run(record(e.RunEnded(outcome="red", findings=findings))).worst_first
    assert [(each.id, each.blocks, each.qualifiers) for each in listed] == [
        ("wrong", True, ""),
        ("down", True, ""),
        ("retried", False, " (passed 2 of 3)"),
        ("advisory", False, " (non-blocking)"),
    ]


def test_only_loop_md_withholds_a_hidden_invariants_inputs():
    hidden = finding("test_price[4242]", message="got 4242", hidden=True)
    red = record(verified(hidden), bundle(1, hidden), e.RunEnded(outcome="red", findings=(hidden,)))
    assert "`test_price` (hidden)" in entry(red)
    assert "4242" not in entry(red)
    assert "got 4242" in str(list(terminal.conclusion(red)))


def test_the_live_terminal_and_the_trace_use_the_same_words():
    trace = [text[11:] for text, _ in terminal.trace(view.of_run(FIXED))]
    live = [text for event in FIXED.events for text, _ in terminal.describe(event)]
    assert "Patch 1 landed as def: It holds." in live
    assert [text for text in live if text not in trace] == []
