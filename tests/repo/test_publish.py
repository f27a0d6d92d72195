"""A change reaches the user's branch, index and files, and their own work stays theirs."""

import errno
import os
import resource
import threading
from contextlib import suppress

import pytest

from loopd.repo import edits, publish, snapshot
from loopd.repo.committer import NotCommitted
from loopd.repo.edits import Moved
from loopd.state.notes import open_ledger
from tests.repo.landing import BROKEN, land
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, SHOP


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
    change = {"shop.py": (working.encode(), working.replace(BAD_TOTAL, GOOD_TOTAL).encode())}
    recorded = broken.git("ls-tree", "-r", "--name-only", snapshot.take(repo).commit).splitlines()

    assert land(repo, change) == broken.git("rev-parse", "HEAD")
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

    assert land(open_repo(), {"shop.py": (shop.read("shop.py").encode(), fixed.encode())}) is None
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
    threading.Timer(0.3, broken.write(".git/index.lock", "").unlink).start()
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


def test_a_working_file_is_not_changed_once_another_branch_is_checked_out(broken, open_repo):
    repo, change = open_repo(), {"shop.py": (BROKEN.encode(), SHOP.encode())}
    broken.git("switch", "-q", "-c", "other")
    with pytest.raises(Moved):
        publish.publish(repo, "refs/heads/main", repo.head(), repo.head(), change, open_ledger(repo.home))
    assert broken.read("shop.py") == BROKEN


def no_room_for_a_link(*_paths):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("module", "name", "step"),
    [
        (os, "link", no_room_for_a_link),
        (os, "link", os.link),
        (edits, "write", edits.write),
        (edits, "keep", edits.keep),
    ],
    ids=["no link", "locked", "files written", "branch moved"],
)
def test_a_disk_that_fills_leaves_no_index_lock(broken, open_repo, monkeypatch, module, name, step):
    """A limit on file size, set just after the step, stands in for a full disk."""
    repo, limits = open_repo(), resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_after(*arguments):
        try:
            step(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))

    try:
        with monkeypatch.context() as patched, suppress(OSError, NotCommitted):
            patched.setattr(module, name, fill_after)
            land(repo)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not (broken.root / ".git/index.lock").exists()

    publish.settle(open_ledger(repo.home))
    assert broken.git("status", "--porcelain") == ""
    assert broken.read("shop.py") == (SHOP if name == "keep" else BROKEN)
