"""A whole run obeys hooks and waits out a merge. test_publish.py proves the rules one by one."""

import json

import pytest

from tests.repo.landing import hook
from tests.support.patches import FIX, after
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, SHOP

pytestmark = pytest.mark.no_reruns


@pytest.fixture
def mendable(broken, provider):
    broken.use(provider(FIX))
    return broken


def reason_for_proposing(project, ran, head):
    assert (ran.code, ran.outcome, ran.statuses) == (1, "proposed", ["proposed"])
    assert BAD_TOTAL in project.read("shop.py")
    assert project.git("rev-parse", "HEAD") == head
    assert "## Proposed" in project.read("LOOP.md")
    return ran.json["patches"][0]["reason"]


def test_a_hook_that_guards_the_branch_is_obeyed_and_a_later_run_commits_the_entry(mendable):
    mendable.append(".gitignore", ".husky/\n")
    head = mendable.commit()
    mendable.git("config", "core.hooksPath", ".husky/_")
    hook(
        mendable,
        "pre-commit",
        'test "$(git branch --show-current)" != main || { echo not on main; exit 1; }',
        ".husky/_",
    )
    assert "not on main" in reason_for_proposing(mendable, mendable.loopd("run", "--json"), head)

    mendable.git("checkout", "-q", "-b", "topic")
    mendable.replace("shop.py", BAD_TOTAL, GOOD_TOTAL)
    assert mendable.loopd("run").code == 0
    assert "## Proposed" in mendable.git("show", "HEAD:LOOP.md")


def formatter(project, rewrite):
    script = f"sed '{rewrite}' shop.py > new; if cmp -s new shop.py; then rm new; else mv new shop.py; exit 1; fi"
    hook(project, "pre-commit", f"git diff --cached --name-only | grep -q shop.py || exit 0\n{script}")


def test_what_a_hook_reformats_is_what_gets_verified(mendable):
    formatter(mendable, "s/else 5/else 6/")
    ran = mendable.loopd("run", "--json")

    assert (ran.outcome, ran.json["verifications"][-1]["stage"]) == ("proposed", "landing")
    assert mendable.git("status", "--porcelain") == ""


def test_from_a_git_hook_in_a_linked_worktree_the_fix_lands_through_the_hooks(mendable):
    main = mendable.root
    mendable.git("worktree", "add", "-q", "-b", "topic", "../linked")
    formatter(mendable, "s/price \\* quantity/quantity * price/")
    hook(mendable, "commit-msg", 'echo "Reviewed-by: a hook" >> "$1"')
    run = 'test -n "$LOOPD_HOOK" || python -P -m loopd run --json > ../report.json'
    hook(mendable, "post-commit", f"git log -1 --format=%s >> ../announced\n{run}")
    mendable.root = mendable.home / "linked"
    mendable.commit()
    report = json.loads((mendable.home / "report.json").read_text())

    assert report["outcome"] == "fixed"
    assert "landing" in [each["stage"] for each in report["verifications"]]
    assert mendable.git("status", "--porcelain") == ""
    assert mendable.read("shop.py") == SHOP.replace("price * quantity", "quantity * price")
    assert "quantity * price + shipping_fee" in mendable.read("LOOP.md")
    assert "Reviewed-by: a hook" in mendable.git("log", "-1", report["patches"][0]["commit"])
    assert "Add shipping to the total" in (mendable.home / "announced").read_text()
    assert BAD_TOTAL in (main / "shop.py").read_text()


def test_during_a_merge_the_patch_is_proposed(mendable):
    mendable.git("checkout", "-q", "-b", "side")
    mendable.write("note.txt", "theirs\n")
    mendable.commit()
    mendable.git("checkout", "-q", "main")
    mendable.write("note.txt", "ours\n")
    mendable.commit()
    mendable.git("merge", "side", check=False)
    head, unmerged = mendable.git("rev-parse", "HEAD"), mendable.git("ls-files", "-u")

    assert reason_for_proposing(mendable, mendable.loopd("run", "--json"), head) == "a merge is under way"
    assert mendable.git("ls-files", "-u") == unmerged != ""


def test_after_a_switch_the_other_branch_gets_nothing_and_the_entry_waits_for_its_own(broken, provider):
    def switch():
        broken.git("switch", "-q", "-c", "other")
        broken.write("other.txt", "unrelated")
        broken.commit("Work elsewhere")

    broken.use(provider(after(switch)))
    head, ran = broken.git("rev-parse", "HEAD"), broken.loopd("run", "--json")
    branch, heading = ran.json["branch"], f"## Proposed: run {ran.json['run_id']}"

    assert (ran.code, ran.statuses) == (1, ["proposed"])
    assert "began on main, and other is checked out now" in ran.json["patches"][0]["reason"]
    assert broken.git("rev-parse", "main", "other^", f"{branch}~2").split() == [head] * 3
    assert broken.git("status", "--porcelain") == ""
    assert not (broken.root / "LOOP.md").exists()
    assert heading in broken.git("show", f"{branch}:LOOP.md")

    broken.git("switch", "-q", "main")
    assert broken.loopd("apply", ran.json["run_id"], "--json").outcome == "fixed"
    assert broken.git("show", "HEAD:LOOP.md").count(heading) == 1
