"""Hooks, signing, locks, and repos in odd states."""

import threading

import pytest

from tests.support.patches import FIX, after
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, SHOP


@pytest.fixture
def mendable(broken, provider):
    broken.use(provider(FIX))
    return broken


def hook(project, name, script, folder=".git/hooks"):
    project.write(f"{folder}/{name}", f"#!/bin/sh\n{script}\n", executable=True)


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


@pytest.mark.parametrize(
    ("rewrite", "outcome"), [("s/price \\* quantity/quantity * price/", "fixed"), ("s/else 5/else 6/", "proposed")]
)
def test_what_a_hook_reformats_is_what_gets_verified(mendable, rewrite, outcome):
    script = f"sed '{rewrite}' shop.py > new; if cmp -s new shop.py; then rm new; else mv new shop.py; exit 1; fi"
    hook(mendable, "pre-commit", f"git diff --cached --name-only | grep -q shop.py || exit 0\n{script}")
    hook(mendable, "commit-msg", 'echo "Reviewed-by: a hook" >> "$1"')
    hook(mendable, "post-commit", "git log -1 --format=%s >> ../announced")
    ran = mendable.loopd("run", "--json")

    assert (ran.outcome, ran.json["verifications"][-1]["stage"]) == (outcome, "landing")
    assert mendable.git("status", "--porcelain") == ""
    if outcome == "fixed":
        assert "quantity * price + shipping_fee" in mendable.read("shop.py")
        assert "quantity * price + shipping_fee" in mendable.read("LOOP.md")
        assert "Reviewed-by: a hook" in mendable.git("log", "-1", ran.json["patches"][0]["commit"])
        assert "Add shipping to the total" in (mendable.home / "announced").read_text()


def signer(project, script):
    program = project.write("../signer", f"#!/bin/sh\n{script}\n", executable=True)
    project.git("config", "gpg.program", str(program))
    project.git("config", "commit.gpgSign", "true")


def test_a_signer_that_waits_times_out_and_nothing_unsigned_lands(mendable):
    mendable.configure(loop={"git_timeout": 1})
    head = mendable.commit()
    signer(mendable, "sleep 600")
    assert "signing the commit timed out" in reason_for_proposing(mendable, mendable.loopd("run", "--json"), head)
    assert not mendable.processes()


def test_a_held_index_lock_is_waited_for_and_never_deleted(mendable):
    head, lock = mendable.git("rev-parse", "HEAD"), mendable.write(".git/index.lock", "someone's")
    mendable.configure(loop={"commit_log": False})
    assert "index.lock" in reason_for_proposing(mendable, mendable.loopd("run", "--json"), head)
    assert lock.read_text() == "someone's"


def test_detached_shallow_nameless_signed_and_briefly_locked(broken, provider):
    def lock_for_a_while():
        threading.Timer(2, broken.write(".git/index.lock", "").unlink).start()

    broken.use(provider(after(lock_for_a_while)))
    broken.git("clone", "-q", "--depth", "1", f"file://{broken.root}", "../clone")
    broken.root = broken.home / "clone"
    broken.git("checkout", "-q", "--detach")
    broken.git("config", "user.useConfigOnly", "true")
    signature = "-----BEGIN PGP SIGNATURE-----\\n\\nstand-in\\n-----END PGP SIGNATURE-----\\n"
    signer(broken, f"cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; printf -- '{signature}'")
    ran = broken.loopd("run", "--json")

    assert (ran.outcome, broken.read("shop.py"), broken.git("status", "--porcelain")) == ("fixed", SHOP, "")
    assert all("gpgsig" in broken.git("cat-file", "commit", commit) for commit in ("HEAD", "HEAD^"))
    assert BAD_TOTAL in broken.git("show", "main:shop.py")


def test_from_a_git_hook_in_a_linked_worktree(mendable):
    main = mendable.root
    mendable.git("worktree", "add", "-q", "-b", "topic", "../linked")
    hook(mendable, "post-commit", 'test -n "$LOOPD_HOOK" || python -P -m loopd run --json > ../report.json')
    mendable.root = mendable.home / "linked"
    mendable.commit()

    assert '"outcome": "fixed"' in (mendable.home / "report.json").read_text()
    assert (mendable.read("shop.py"), mendable.git("status", "--porcelain")) == (SHOP, "")
    assert BAD_TOTAL in (main / "shop.py").read_text()


@pytest.mark.parametrize("operation", ["merge", "rebase"])
def test_during_a_merge_or_rebase_the_patch_is_proposed(mendable, operation):
    mendable.git("checkout", "-q", "-b", "side")
    mendable.write("note.txt", "theirs\n")
    mendable.commit()
    mendable.git("checkout", "-q", "main")
    mendable.write("note.txt", "ours\n")
    mendable.commit()
    mendable.git(operation, "side", check=False)
    head, unmerged = mendable.git("rev-parse", "HEAD"), mendable.git("ls-files", "-u")

    assert reason_for_proposing(mendable, mendable.loopd("run", "--json"), head) == f"a {operation} is under way"
    assert mendable.git("ls-files", "-u") == unmerged != ""
