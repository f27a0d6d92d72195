"""A change reaches the user's branch, index and files, and their own work stays theirs."""

import threading

import pytest

from loopd.repo import publish, snapshot
from loopd.repo.committer import Committer, NotCommitted
from loopd.repo.edits import Moved
from loopd.repo.plan import Plan
from loopd.state.notes import open_ledger
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, SHOP

BROKEN = SHOP.replace(GOOD_TOTAL, BAD_TOTAL)


def land(repo, before=BROKEN, after=SHOP, seconds=60):
    committer = Committer(repo, lambda: pytest.fail("Only hooks need the worktree."), repo.env, seconds)
    plan = Plan(repo, committer, repo.branch(), repo.head(), repo.head())
    commit = plan.add({"shop.py": (before.encode(), after.encode())}, "Mend the total")
    publish.publish(repo, plan.branch, plan.head, plan.tip, plan.working, open_ledger(repo.home))
    return commit


def assert_refused(project, repo, reason, **options):
    before = project.git("rev-parse", "HEAD"), project.read("shop.py")
    with pytest.raises(NotCommitted, match=reason):
        land(repo, **options)
    assert (project.git("rev-parse", "HEAD"), project.read("shop.py")) == before


def signer(project, script):
    program = project.write("../signer", f"#!/bin/sh\n{script}\n", executable=True)
    project.git("config", "gpg.program", str(program))
    project.git("config", "commit.gpgSign", "true")


def test_the_fix_alone_is_committed(broken, open_repo):
    broken.write("stashed.txt", "for later")
    broken.git("stash", "-u", "-q")
    broken.write("staged.txt", "staged")
    broken.replace("shop.py", "Welcome to", "Welcome back to")
    broken.git("add", "staged.txt", "shop.py")
    broken.write("intended.txt", "soon")
    broken.git("add", "-N", "intended.txt")
    broken.write("untracked.txt", "untracked")
    broken.write("deploy.pem", "an untracked secret")
    broken.replace("shop.py", BAD_TOTAL, f"    price = +price  # right beside the fault\n{BAD_TOTAL}")

    def users_work():
        diffs = broken.git("diff", "-U0") + broken.git("diff", "-U0", "--cached")
        changed = [line for line in diffs.splitlines() if line[0] in "+-"]
        return broken.git("status", "--porcelain"), changed, broken.git("stash", "list")

    before, working, repo = users_work(), broken.read("shop.py"), open_repo()
    recorded = broken.git("ls-tree", "-r", "--name-only", snapshot.take(repo).commit).splitlines()

    assert land(repo, working, working.replace(BAD_TOTAL, GOOD_TOTAL)) == broken.git("rev-parse", "HEAD")
    assert users_work() == before
    assert broken.git("show", "HEAD:shop.py") == SHOP.rstrip("\n")
    assert broken.read("shop.py") == working.replace(BAD_TOTAL, GOOD_TOTAL)
    assert "untracked.txt" in recorded
    assert "deploy.pem" not in recorded


def test_a_change_that_no_longer_applies_is_refused(broken, open_repo):
    broken.replace("shop.py", BAD_TOTAL, "    return 0")
    assert_refused(broken, open_repo(), "no longer applies")


def test_a_fault_in_uncommitted_lines_is_fixed_in_the_working_file_only(shop, open_repo):
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL + "  # draft")
    fixed = SHOP.replace(GOOD_TOTAL, GOOD_TOTAL + "  # draft")

    assert land(open_repo(), shop.read("shop.py"), fixed) is None
    assert shop.read("shop.py") == fixed
    assert shop.git("show", "HEAD:shop.py") == SHOP.rstrip("\n")


def test_a_signer_that_waits_times_out_and_nothing_unsigned_lands(broken, open_repo):
    signer(broken, "sleep 600")
    repo = open_repo()
    assert_refused(broken, repo, "signing the commit timed out", seconds=0.5)
    repo.close()
    assert not broken.processes()


def test_a_held_index_lock_is_waited_for_and_never_deleted(broken, open_repo, monkeypatch):
    monkeypatch.setattr(publish, "LOCK_WAIT_SECONDS", 0.2)
    lock = broken.write(".git/index.lock", "someone's")
    assert_refused(broken, open_repo(), r"index\.lock")
    assert lock.read_text() == "someone's"


def test_detached_shallow_nameless_signed_and_briefly_locked(broken, open_repo):
    broken.git("clone", "-q", "--depth", "1", f"file://{broken.root}", "../clone")
    broken.root = broken.home / "clone"
    broken.git("checkout", "-q", "--detach")
    broken.git("config", "user.useConfigOnly", "true")
    signature = "-----BEGIN PGP SIGNATURE-----\\n\\nstand-in\\n-----END PGP SIGNATURE-----\\n"
    signer(broken, f"cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; printf -- '{signature}'")
    threading.Timer(1, broken.write(".git/index.lock", "").unlink).start()
    land(open_repo())

    assert (broken.read("shop.py"), broken.git("status", "--porcelain")) == (SHOP, "")
    assert "gpgsig" in broken.git("cat-file", "commit", "HEAD")
    assert BAD_TOTAL in broken.git("show", "main:shop.py")


@pytest.mark.parametrize("operation", ["merge", "rebase"])
def test_nothing_is_published_during_a_merge_or_rebase(broken, open_repo, operation):
    broken.git("checkout", "-q", "-b", "side")
    broken.write("note.txt", "theirs\n")
    broken.commit()
    broken.git("checkout", "-q", "main")
    broken.write("note.txt", "ours\n")
    broken.commit()
    broken.git(operation, "side", check=False)
    head, unmerged, repo = broken.git("rev-parse", "HEAD"), broken.git("ls-files", "-u"), open_repo()

    assert repo.operation_under_way() == operation
    with pytest.raises(Moved):
        land(repo)
    assert (broken.git("rev-parse", "HEAD"), broken.read("shop.py")) == (head, BROKEN)
    assert broken.git("ls-files", "-u") == unmerged != ""
