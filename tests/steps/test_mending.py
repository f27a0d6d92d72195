"""The loop from red to green, through the CLI."""

import json

import pytest

from tests.support.patches import FIX, useless
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, GREETING, SHOP, TOTAL
from tests.support.provider import patch

WELCOME = '    return "Welcome to the little shop, " + name + "!"'
FEE = "    return 0 if quantity >= 10 else 5  # large orders ship free"


def test_green_is_recorded_once_and_costs_no_worktree_or_sdk(shop, provider):
    model = provider(FIX)
    shop.use(model)
    first = shop.loopd("run", "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    head = shop.git("rev-parse", "HEAD")
    second = shop.loopd("run", "--json", "--log-format", "json")

    assert (first.code, first.outcome, first.verdicts) == (0, "green", {TOTAL: "passed", GREETING: "passed"})
    assert (first.json["schema"], first.json["iterations"], first.json["culprit"]) == (1, 0, None)
    imported = {line.rpartition("|")[2].strip() for line in first.stderr.splitlines()}
    assert "loopd.run.session" in imported
    assert not imported & {"openai", "anthropic", "rich.console", "httpx", "loopd.loop"}
    assert not list((shop.home / "tmp").glob("loopd-*/*/shop"))
    assert (second.code, shop.git("rev-parse", "HEAD")) == (0, head)
    assert shop.read("LOOP.md").count("## Green") == 1
    assert [json.loads(line)["event"] for line in second.stderr.splitlines()] == ["RunStarted", "Verified", "RunEnded"]
    assert not model.requests
    assert shop.git("status", "--porcelain", "--ignored") == ""


@pytest.mark.slow
def test_a_short_anchor_falls_through_to_the_second_sdk(broken, provider):
    short = provider(patch("shop.py", BAD_TOTAL[-39:], GOOD_TOTAL[-39:]))
    good = provider(FIX)
    broken.configure(
        providers={"first": short.table("openai"), "second": good.table("anthropic")},
        fixer={"order": ["first", "second"]},
    )
    broken.commit()
    ran = broken.loopd("run", "--json")

    assert (ran.code, ran.outcome, ran.json["iterations"]) == (0, "fixed", 1)
    assert [request.path for request in short.requests + good.requests] == ["/v1/chat/completions"] * 2 + [
        "/v1/messages"
    ]
    assert "39" in short.requests[1].prompt
    for evidence in ("assert 9 == 19", BAD_TOTAL, "def call(route", "/total?price=7&quantity=2", '"GET /total'):
        assert evidence in good.requests[0].prompt
    (landed,) = ran.json["patches"]
    assert (landed["provider"], landed["files"], landed["status"]) == ("second", ["shop.py"], "landed")
    assert ran.json["usage"]["input_tokens"] == 300
    assert broken.read("shop.py") == SHOP
    assert broken.git("show", "--name-only", "--format=%an %s", landed["commit"]).split("\n") == [
        "Developer Add shipping to the total",
        "",
        "shop.py",
    ]
    assert broken.git("log", "-1", "--format=%(trailers)", landed["commit"]).splitlines() == [
        f"Loopd-Run: {ran.json['run_id']}",
        "Loopd-Iteration: 1",
        "Loopd-Provider: second",
        f"Loopd-Invariant: {TOTAL}",
    ]
    assert broken.git("show", "--name-only", "--format=", "HEAD") == "LOOP.md"
    entry = broken.read("LOOP.md")
    for told in ("## Fixed", landed["commit"], "was refused", "39", "The fee was subtracted.", f"+{GOOD_TOTAL}"):
        assert told in entry
    assert broken.git("status", "--porcelain") == ""
    assert broken.git("branch", "--format=%(refname:short)") == "main"
    assert len(broken.git("worktree", "list").splitlines()) == 1
    assert not broken.processes()


def test_a_patch_that_breaks_another_invariant_is_reverted_and_shown_next_time(broken, provider):
    edits = [
        {"file": "shop.py", "old_string": BAD_TOTAL, "new_string": GOOD_TOTAL},
        {"file": "shop.py", "old_string": WELCOME, "new_string": '    return "Welcome!"'},
    ]
    model = provider({"edits": edits, "commit_message": "Tidy", "reasoning": "Both."}, FIX)
    broken.use(model)
    ran = broken.loopd("run", "--json")

    assert (ran.outcome, ran.json["iterations"], ran.statuses) == ("fixed", 2, ["reverted", "landed"])
    assert f"it broke {GREETING}" in model.requests[1].prompt
    assert '+    return "Welcome!"' in model.requests[1].prompt
    assert broken.read("shop.py") == SHOP
    attempts = broken.git("log", "-3", "--format=%s", f"refs/loopd/{ran.json['run_id']}").splitlines()
    assert attempts == ["Add shipping to the total", "Revert patch 1", "Tidy"]
    assert "Tidy" not in broken.git("log", "--format=%s")


def test_the_cap_is_four_and_the_exit_is_one(broken, provider):
    crash = patch("shop.py", "def shipping_fee(quantity):\n" + FEE, "raise SystemExit(7)")
    model = provider(useless(1), crash, useless(1), useless(2), useless(3), FIX)
    broken.use(model)
    before = broken.read("shop.py")
    ran = broken.loopd("run", "--json")

    assert (ran.code, ran.outcome, ran.json["iterations"], ran.statuses) == (1, "red", 4, ["reverted"] * 4)
    assert len(model.requests) == 5  # the repeat was refused, and replaced within its iteration
    assert "exited with status 7" in ran.json["patches"][1]["reason"]
    assert ran.json["invariants"][0]["suspects"][0]["file"] == "shop.py"
    assert broken.read("shop.py") == before
    assert broken.read("LOOP.md").count("- Iteration") == 4


def two_faults_in_one_invariant(project):
    project.replace("shop.py", "quantity >= 10", "quantity >= 99")
    project.replace(
        "invariants/test_shop.py", "== 19\n", '== 19\n    assert call("total", price=1, quantity=10) == 10\n'
    )


def test_a_failure_that_moves_on_takes_two_iterations_and_both_patches_land(broken, provider):
    two_faults_in_one_invariant(broken)
    broken.commit()
    broken.use(provider(FIX, patch("shop.py", FEE.replace("10", "99"), FEE)))
    ran = broken.loopd("run", "--json", "--max-iterations", "2")

    assert (ran.outcome, ran.json["iterations"], ran.statuses) == ("fixed", 2, ["landed", "landed"])
    assert broken.git("show", "HEAD:shop.py") == SHOP.rstrip("\n")


def test_an_unfinished_patch_is_dropped_and_the_rest_is_verified_again(broken, provider):
    two_faults_in_one_invariant(broken)
    broken.write("names.py", 'def polite(name):\n    return "Welcome to the little shop, " + name.upper() + "!"\n')
    broken.replace("shop.py", WELCOME, "    import names\n\n    return names.polite(name)")
    broken.append("invariants/test_shop.py", '\n\ndef test_fee():\n    assert call("shipping_fee", quantity=1) == 5\n')
    broken.commit()
    greeting = patch(
        "names.py", '"Welcome to the little shop, " + name.upper()', '"Welcome to the little shop, " + name'
    )
    broken.use(provider(FIX, greeting))
    ran = broken.loopd("run", "--json", "--max-iterations", "1")

    assert (ran.code, ran.outcome, ran.statuses) == (1, "red", ["reverted", "landed"])
    assert (ran.verdicts[TOTAL], ran.verdicts[GREETING]) == ("failed", "passed")
    assert ran.json["verifications"][-1]["stage"] == "landing"
    assert BAD_TOTAL in broken.read("shop.py")


def test_a_patch_that_makes_an_invariant_skip_is_reverted(broken, provider):
    skip = '    if call("total", price=0, quantity=1) is None:\n        __import__("pytest").skip("gone")\n'
    broken.replace("invariants/test_shop.py", '    assert call("total"', skip + '    assert call("total"')
    broken.commit()
    broken.use(provider(patch("shop.py", BAD_TOTAL, "    return None")))
    ran = broken.loopd("run", "--json", "--max-iterations", "1")

    assert (ran.outcome, ran.statuses, ran.verdicts[TOTAL]) == ("red", ["reverted"], "failed")
    assert "skipped" in ran.json["patches"][0]["reason"]


@pytest.mark.slow
def test_a_patch_that_newly_breaks_require_does_not_land(broken, provider):
    broken.write("lint.sh", "if grep -q sloppy shop.py; then echo no sloppy code; exit 1; fi  # the project's rule\n")
    broken.configure(commands={"require": "sh lint.sh", "after": "echo {outcome} {branch} $LOOPD_OUTCOME > ../after"})
    broken.commit()
    relax = patch("lint.sh", "if grep -q sloppy shop.py; then echo no sloppy code", "if false; then echo")
    model = provider(patch("shop.py", BAD_TOTAL, GOOD_TOTAL + "  # sloppy"), relax, FIX)
    broken.use(model)
    ran = broken.loopd("run", "--json")

    assert (ran.outcome, ran.statuses) == ("fixed", ["reverted", "landed"])
    assert "no sloppy code" in model.requests[1].prompt
    assert {"protected", "require"} <= {guard["guard"] for guard in ran.json["guards"] if guard["action"] == "refused"}
    assert (broken.home / "after").read_text() == "fixed main fixed\n"


def test_with_no_provider_it_says_how_to_get_one_and_where_the_bundle_is(broken):
    broken.configure(fixer={"order": None, "hint": "Look at the shipping fee."})
    ran = broken.loopd("run")

    assert ran.code == 1
    assert "ANTHROPIC_API_KEY" in ran.stderr
    assert "disposable = true" in ran.stderr
    (bundle,) = broken.root.glob(".git/loopd/state/runs/*/bundle-1.md")
    assert str(bundle) in ran.stderr
    assert BAD_TOTAL in bundle.read_text()
    assert "Look at the shipping fee." in bundle.read_text()


def test_check_asks_nobody_and_writes_nothing(broken, provider):
    model = provider(FIX)
    broken.use(model)
    head, report = broken.git("rev-parse", "HEAD"), broken.home / "report.xml"
    ran = broken.loopd("check", "--json", "--explain", "--junit", str(report))

    assert (ran.code, ran.outcome, ran.json["iterations"], len(ran.json["bundles"])) == (1, "red", 0, 1)
    top = ran.json["invariants"][0]["suspects"][0]
    assert top["file"] == "shop.py"
    assert top["start_line"] <= 6 <= top["end_line"]
    assert report.read_text().count("<failure") == 1
    assert not model.requests
    assert (broken.git("status", "--porcelain", "--ignored"), broken.git("rev-parse", "HEAD")) == ("", head)


@pytest.mark.slow
def test_each_budget_stops_the_run_and_is_named(broken, provider):
    model = provider(useless(1), useless(2), useless(3), useless(4), FIX)
    priced = {**model.table(), "input_price": 1000, "output_price": 1000}
    broken.configure(providers={"p": priced}, fixer={"order": ["p"]})
    for key, limit in {"tokens": 100, "money": 0.1, "suite_runs": 1}.items():
        broken.config["budget"] = {}
        broken.configure(budget={key: limit})
        ran = broken.loopd("run", "--json")
        assert (ran.code, ran.outcome) == (1, "red")
        assert f"budget.{key}" in json.dumps(ran.json["notes"])
    assert len(model.requests) == 2

    broken.append("invariants/test_shop.py", "\ndef test_stalls():\n    __import__('time').sleep(600)\n")
    broken.configure(budget={"seconds": 1})
    ran = broken.loopd("run", "--json")
    assert (ran.code, ran.outcome) == (3, "inconclusive")
    assert "budget.seconds" in ran.json["message"]
    assert not broken.processes()
