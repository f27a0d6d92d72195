"""Entries that two branches add to LOOP.md merge and rebase with no set-up, each one whole."""

import copy
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from loopd.repo.log_merging import keep_whole
from loopd.reports.entry import entry
from loopd.state.events import Noted, PatchSettled, PatchTried, RunStarted
from loopd.state.record import Record
from loopd.state.store import Store
from tests.repo.test_log_entries import begin, finish

RELEASE = Path(__file__).parents[1] / "release/format1"
OLD_LOG = (RELEASE / "LOOP.md").read_text()
FIXED = Store(RELEASE / "git-dir/state").read("20261226-070400-b513")


def write_entry(repo, run_id):
    """Tell the same real run again under another id, so that the entries differ in nothing else."""
    log = begin(repo, run_id)
    events = [
        each.model_copy(update={"run_id": run_id}) if isinstance(each, RunStarted) else each for each in FIXED.events
    ]
    log.append(Record(events))
    log.commit(Record(events))


def entries(text):
    return re.findall(r"(?ms)^<!-- loopd .*?^<!-- /loopd .*?$", text)


@pytest.mark.parametrize("base", [None, OLD_LOG, OLD_LOG.replace("\n", "\r\n")], ids=["new", "release", "crlf"])
def test_near_identical_entries_stay_whole_in_a_clone_where_loopd_never_ran(shop, open_repo, base):
    if base:
        shop.write("LOOP.md", base.encode())
        shop.commit()
    shop.git("branch", "topic")
    written = set()
    for branch in ("topic", "main"):
        shop.git("switch", "-q", branch)
        for number in "12":
            write_entry(open_repo(), f"{branch}-{number}")
        written.update(entries(shop.read("LOOP.md")))
    assert shop.git("status", "--porcelain") == ""

    clone = copy.copy(shop)
    clone.root = shop.home / "clone"
    shop.git("clone", "-q", "-c", "user.name=D", "-c", "user.email=d@example.com", ".", str(clone.root))
    for command in ("merge", "rebase"):
        clone.git("reset", "-q", "--hard", "origin/main")
        clone.git(command, "origin/topic")
        merged = clone.read("LOOP.md")
        assert sorted(entries(merged)) == sorted(written) and merged.count("# LOOP.md") == 1


def test_an_entry_that_the_release_wrote_merges_with_a_new_one(shop, open_repo):
    shop.git("switch", "-q", "-c", "old")
    shop.write("LOOP.md", OLD_LOG.encode())
    shop.commit()
    shop.git("switch", "-q", "main")
    write_entry(open_repo(), "new")
    written = entries(OLD_LOG) + entries(shop.read("LOOP.md"))
    shop.git("switch", "-q", "old")
    shop.git("merge", "main")
    assert entries(shop.read("LOOP.md")) == written


def test_the_users_attributes_are_neither_committed_nor_lost(shop, open_repo):
    repo = open_repo()
    finish(begin(repo, "alone"))
    assert not (shop.root / ".gitattributes").exists()  # with one branch and no remote, nothing can be merged

    shop.git("branch", "topic")
    shop.write(".gitattributes", "*.png binary")
    for staged in (False, True):
        shop.git("add", ".gitattributes") if staged else None
        finish(begin(repo, f"staged-{staged}"))
        assert shop.git("show", "--name-only", "--format=") == "LOOP.md"
        assert shop.read(".gitattributes") == "*.png binary"

    before = shop.commit()
    finish(begin(repo, "clean"))
    assert shop.git("show", "HEAD:.gitattributes") == "LOOP.md merge=union -whitespace\n*.png binary"
    assert shop.git("status", "--porcelain") == "" and repo.same_code(before, repo.head())
    shop.git("diff", "--check", before)


LINES = st.lists(st.sampled_from(["+a", "-b", "+", " c", "+```", "+@@ x", "@@ -1 +1 @@", "+  ", "-\t"]), max_size=70)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(LINES, st.integers(0, 4))
def test_no_four_lines_in_a_row_lack_the_runs_id_and_none_ends_in_whitespace(diff, notes):
    change = {"diff": "\n".join(["--- a/x", "+++ b/x", "@@ -1 +1 @@", "+first", *diff]), "diff_on_head": None}
    events = [
        each.model_copy(update=change) if isinstance(each, PatchTried | PatchSettled) else each for each in FIXED.events
    ]
    plain = entry(Record([*events, *(Noted(topic="x", text=str(number)) for number in range(notes))]))
    marked = keep_whole(plain, FIXED.start.run_id)
    assert "0000" not in "".join(str(int("b513" in line)) for line in marked.splitlines())
    assert not re.search(r"(?m)[ \t]$", marked)
    assert [MarkdownIt().render(each).count("<pre>") for each in (plain, marked)] == [len(FIXED.patches)] * 2
