"""Finding the change that broke an invariant, and undoing it with no model."""

import re

from tests.support.patches import FIX
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, TOTAL


def test_bisect_skips_what_does_not_start_looks_inside_merges_and_undo_goes_first(shop, provider):
    invariants = shop.read("invariants/test_shop.py")
    shop.git("rm", "-q", "invariants/test_shop.py")
    good = shop.commit("Before today's invariants")
    shop.write("note.txt", "one")
    shop.commit()
    shop.append("app.py", ")\n")
    shop.commit("Break the build")
    shop.replace("app.py", "serve_forever()\n)\n", "serve_forever()\n")
    shop.commit("Mend the build")
    shop.git("checkout", "-q", "-b", "side")
    shop.append("shop.py", "\n\nKEPT = True\n")
    culprit = shop.break_total()
    shop.write("side.txt", "later")
    shop.commit()
    shop.git("checkout", "-q", "main")
    shop.git("merge", "-q", "--no-ff", "side", "-m", "Merge side")
    shop.write("invariants/test_shop.py", invariants)
    model = provider(FIX)
    shop.configure(
        target={"disposable": True}, providers={"p": model.table()}, fixer={"order": ["p", "builtin"], "undo": "land"}
    )
    shop.commit()
    ran = shop.loopd("run", "--json", "--since", good)

    assert (ran.outcome, ran.json["culprit"], ran.json["patches"][0]["provider"]) == ("fixed", culprit, "builtin")
    assert GOOD_TOTAL in shop.read("shop.py")
    assert "KEPT = True" in shop.read("shop.py")
    assert not model.requests
    assert f"Culprit: `{culprit[:12]}` Rework the total" in shop.read("LOOP.md")


def test_undoing_uncommitted_work_is_only_proposed_and_apply_takes_it(shop):
    shop.configure(target={"disposable": True}, fixer={"order": ["builtin"], "undo": "land"})
    shop.commit()
    assert shop.loopd("check").code == 0  # remembers the green commit
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
    shop.write("plans.py", "UNFINISHED = 'a private plan'\n")
    ran = shop.loopd("run", "--json")

    assert (ran.outcome, ran.json["culprit"], ran.json["culprits"][0]["invariants"]) == ("proposed", None, [TOTAL])
    assert BAD_TOTAL in shop.read("shop.py")
    assert "a private plan" not in shop.git("log", "-p", "--branches")

    applied = shop.loopd("apply", ran.json["run_id"], "--json")
    assert (applied.outcome, applied.statuses) == ("fixed", ["applied"])
    assert shop.git("status", "--porcelain") == "?? plans.py"


def test_without_disposable_no_old_version_runs_and_the_report_says_so(shop):
    good = shop.git("rev-parse", "HEAD")
    shop.break_total()
    broke_it = shop.git("log", "-1", "--format=%s")
    shop.append("invariants/client.py", "# a note\n")
    shop.commit("Touch only the suite")
    ran = shop.loopd("check", "--explain", "--since", good, "--json")
    assert ran.json["culprit"] is None
    assert [note["topic"] for note in ran.json["notes"]] == ["disposable"]
    bundle = shop.read(ran.json["bundles"][0]["path"])
    assert f"The change since it last held, at commit {good[:12]}" in bundle
    assert f"newest first:\n```\n{broke_it}\n```" in bundle
    assert f"\n-{GOOD_TOTAL}\n+{BAD_TOTAL}\n" in bundle
    assert re.search(r"shop.py:\d+ \w+\(price=.*\) -> ", bundle)
