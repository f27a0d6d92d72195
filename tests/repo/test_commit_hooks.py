"""Hooks that stage more than the patch, and hooks that lint the message."""

import pytest

from loopd.repo.committer import NotCommitted
from loopd.repo.conventional import conventional
from loopd.state.events import PatchTried
from loopd.steps.messages import commit_message
from tests.repo.landing import hook, land, workspace_of
from tests.support.patches import FIX
from tests.support.project import SHOP

pytestmark = pytest.mark.no_reruns

# The rules of @commitlint/config-conventional that are errors. JavaScript counts UTF-16 units.
LINT = r"""exec python -ISc '
import re, sys
lines = open(sys.argv[1], encoding="utf-8").read().splitlines()
header = re.fullmatch(r"(build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test)(\(.*\))?!?: (\S.*)", lines[0])
assert header, "type-enum"
assert not header[3][0].isupper(), "subject-case"
assert header[3][-1] not in ". ", "subject-full-stop"
assert all(len(line.encode("utf-16-le")) <= 200 for line in lines), "max-line-length"
' "$1"
"""
LONG_ID = "invariants/test_shop.py::test_" + "the_total_includes_shipping_" * 6


def message_for(subject, reasoning="The fee was subtracted.", invariant=LONG_ID):
    patch = PatchTried(
        number=1, iteration=1, provider="p1", invariants=(invariant,), files=(),
        message=subject, reasoning=reasoning, diff="", commit="",
    )  # fmt: skip
    return commit_message(patch, "20260101-000000-abcd")


@pytest.mark.parametrize("name", ["pre-commit", "commit-msg"])
def test_what_a_hook_stages_beside_the_patch_is_left_out(broken, open_repo, name):
    broken.write(".env.local", "TOKEN=mine\n")
    broken.write("node_modules/left-pad/index.js", "")
    broken.write("staged.txt", "staged")
    broken.git("add", "staged.txt")
    hook(broken, name, "echo '# stamped' >> app.py; echo 1 > generated.txt; git rm -q .gitignore; git add -A")
    repo, status = open_repo(), broken.git("status", "--porcelain")
    workspace = workspace_of(repo)
    commit = land(repo, workspace=workspace)

    assert broken.git("show", "--format=", "--name-only", commit) == "shop.py"
    assert (broken.read("shop.py"), broken.git("status", "--porcelain")) == (SHOP, status)
    assert ".env.local" not in workspace.scratch().git.line("ls-files")


@pytest.mark.parametrize(
    ("subject", "wanted"),
    [
        ("Add shipping to the total.", "fix: add shipping to the total"),
        ("API totals include VAT", "fix: api totals include VAT"),
        ("Feat(cart)!: Add shipping", "feat(cart): add shipping"),
        ("shop: add shipping", "fix: shop: add shipping"),
        ("acme/shop#12 again", "fix: see acme/shop#12 again"),
        ('Revert "Add shipping"', "revert: add shipping"),
        ("docs: record loopd run 1 (green)", "docs: record loopd run 1 (green)"),
        ("fix: ...", "fix: patch"),
        ("A" + " word" * 40, "fix: a" + " word" * 18 + " wor"),
    ],
)
def test_a_subject_is_made_conventional(subject, wanted):
    assert conventional(f"{subject}\n") == f"{wanted}\n"


def test_a_linted_message_keeps_its_reason_and_whole_trailers(broken, open_repo):
    hook(broken, "commit-msg", LINT)
    land(open_repo(), message=message_for("Ship " + "📦" * 90, "📦" * 200))

    assert broken.git("log", "-1", "--format=%b").count("📦") == 200
    folded = broken.git("log", "-1", "--format=%(trailers:key=Loopd-Invariant,valueonly)")
    assert folded.replace("\n ", "") == LONG_ID


def test_a_message_that_the_hooks_accept_is_not_changed(broken, open_repo):
    hook(broken, "commit-msg", "true")
    message = message_for("Add shipping to the total.")
    land(open_repo(), message=message)
    assert broken.git("log", "-1", "--format=%B") == message.rstrip("\n")


def test_a_hook_that_takes_neither_form_is_obeyed(broken, open_repo):
    hook(broken, "commit-msg", "echo name a ticket; exit 1")
    with pytest.raises(NotCommitted, match="name a ticket"):
        land(open_repo())


def test_the_fix_the_log_and_a_revert_pass_a_lint_and_a_hook_that_adds_everything(broken, provider):
    broken.replace("invariants/test_shop.py", "test_total_includes_shipping", LONG_ID.partition("::")[2])
    broken.commit()
    broken.use(provider({**FIX, "reasoning": "The fee was subtracted. " * 40}))
    broken.write(".env.local", "TOKEN=mine\n")
    hook(broken, "pre-commit", "git add -A")
    hook(broken, "commit-msg", LINT)
    head, ran = broken.git("rev-parse", "HEAD"), broken.loopd("run", "--json")
    reverted = broken.loopd("revert", ran.json["run_id"], "--json")

    assert broken.git("log", "--reverse", "--format=%s", f"{head}..").splitlines() == [
        "fix: add shipping to the total",
        f"docs: record loopd run {ran.json['run_id']} (fixed)",
        "revert: add shipping to the total",
        f"docs: record loopd run {reverted.json['run_id']} (reverted)",
    ]
    assert broken.git("log", "--format=", "--name-only", f"{head}..").split() == ["LOOP.md", "shop.py"] * 2
    assert broken.git("status", "--porcelain") == "?? .env.local"
