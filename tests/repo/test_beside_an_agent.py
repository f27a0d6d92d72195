"""The user's work survives, and stays theirs to commit."""

import pytest

from tests.support.patches import FIX, after
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, SHOP
from tests.support.provider import patch

pytestmark = pytest.mark.no_reruns


def test_a_save_and_a_commit_while_the_provider_thinks_both_survive(broken, provider):
    def work():
        broken.append("shop.py", "# committed meanwhile\n")
        broken.commit("Work on")
        broken.append("shop.py", "# saved meanwhile\n")

    broken.use(provider(after(work)))
    ran = broken.loopd("run", "--json")

    assert (ran.outcome, ran.statuses) == ("fixed", ["landed"])
    assert "landing" in [each["stage"] for each in ran.json["verifications"]]
    assert broken.read("shop.py") == SHOP + "# committed meanwhile\n# saved meanwhile\n"
    assert broken.git("show", "HEAD:shop.py") == SHOP + "# committed meanwhile"


def test_a_patch_that_no_longer_holds_is_proposed(broken, provider):
    broken.use(provider(after(lambda: broken.replace("shop.py", "else 5", "else -5"))))
    ran = broken.loopd("run", "--json")

    (proposed,) = ran.json["patches"]
    assert (ran.outcome, proposed["verified"]) == ("proposed", False)
    assert "no longer holds" in proposed["reason"]
    assert BAD_TOTAL in broken.read("shop.py")
    assert GOOD_TOTAL in broken.git("show", f"{ran.json['branch']}:shop.py")


def test_a_fix_that_relies_on_uncommitted_work_is_not_committed_without_it(broken, provider):
    fixed = "    return price * quantity + SIGN * shipping_fee(quantity)"
    broken.append(
        "invariants/test_shop.py", "\ndef test_bulk():\n    assert call('total', price=1, quantity=10) == 10\n"
    )
    broken.commit()
    broken.use(provider(patch("shop.py", BAD_TOTAL, fixed)))
    broken.append("shop.py", "\n\nSIGN = 1\n")
    ran = broken.loopd("run", "--json")

    assert (ran.code, ran.outcome, ran.statuses, ran.json["patches"][0]["commit"]) == (0, "fixed", ["applied"], None)
    assert fixed in broken.read("shop.py")
    assert "not committed yet" in broken.read("LOOP.md")
    assert "SIGN" not in broken.git("show", "HEAD:shop.py")


def test_propose_then_apply_then_revert(broken, provider):
    broken.use(provider(FIX))
    broken.write("private.txt", "unfinished")
    head = broken.git("rev-parse", "HEAD")
    ran = broken.loopd("run", "--propose", "--json")
    run_id, branch = ran.json["run_id"], ran.json["branch"]

    assert (ran.code, ran.outcome, branch, ran.json["patches"][0]["verified"]) == (
        1,
        "proposed",
        f"loopd/{run_id}",
        True,
    )
    assert (broken.git("rev-parse", "HEAD"), broken.git("status", "--porcelain")) == (head, "?? private.txt")
    assert broken.git("log", "--format=", "--name-only", f"HEAD..{branch}").split() == ["LOOP.md", "shop.py"]
    assert ran.json["patches"][0]["commit"] in broken.git("show", f"{branch}:LOOP.md")

    broken.git("init", "-q", "--bare", "../remote")
    broken.git("push", "-q", "../remote", branch)
    assert "unfinished" not in broken.git("-C", "../remote", "log", "--all", "-p")
    assert broken.git("show", f"refs/loopd/{run_id}/attempts:private.txt") == "unfinished"

    (broken.root / "private.txt").unlink()
    applied = broken.loopd("apply", run_id, "--json")
    assert (applied.code, applied.outcome, broken.read("shop.py")) == (0, "fixed", SHOP)
    assert applied.json["patches"][0]["commit"] in broken.read("LOOP.md")
    assert "has no proposed patch" in broken.loopd("apply", run_id).stderr

    broken.append("shop.py", "# mine\n")
    reverted = broken.loopd("revert", run_id, "--json")
    assert (reverted.code, reverted.outcome) == (0, "reverted")
    assert broken.git("diff", head, "HEAD", "--", "shop.py") == ""
    assert broken.read("shop.py") == SHOP.replace(GOOD_TOTAL, BAD_TOTAL) + "# mine\n"
    assert broken.git("log", "-1", "--format=%s", "HEAD^") == 'Revert "Add shipping to the total"'
    assert broken.loopd("revert", run_id).code == 2


def test_the_users_own_edits_to_the_log_are_not_committed(shop):
    shop.write("LOOP.md", "# Our log\n")
    shop.commit()
    shop.append("LOOP.md", "A note of mine.\n")
    assert shop.loopd("run").code == 0
    assert shop.read("LOOP.md").startswith("# Our log\nA note of mine.\n\n<!-- loopd")
    assert shop.git("show", "HEAD:LOOP.md").startswith("# Our log\n\n<!-- loopd")
    assert shop.git("diff", "--numstat") == "1\t0\tLOOP.md"
