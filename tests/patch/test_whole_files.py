"""The gate, for a new file and for all of a short one."""

import pytest

from loopd.patch.editing import edits_for
from loopd.patch.transfer import Conflict, transfer_file
from loopd.patch.values import Edit, WholeFile

LONG = "def total(price, quantity):\n    return price * quantity\n"


@pytest.fixture
def bench(bench, tmp_path):
    bench.write("app/shop.py", LONG)
    bench.write("app/migrations/0001.py", LONG)
    (bench.root / "empty").mkdir()
    (bench.root / "mine.txt").write_text("not in git")
    (bench.root / "out").symlink_to(tmp_path)
    (bench.root / "dangling.py").symlink_to("nowhere.py")
    return bench


def test_new_files_pass_and_nothing_is_written(bench):
    contents = bench.check(("./app/tax/rates.py", "NAME = 'é'\n"), ("app/tax/__init__.py", ""))
    assert contents == {"app/tax/rates.py": "NAME = 'é'\n".encode(), "app/tax/__init__.py": b""}
    assert not (bench.root / "app/tax").exists()
    bench.gate.remember(bench.tree, {"a.txt": b""})
    assert bench.refusal(("a.txt", "")).guard == "repeat"
    assert bench.check(("b.txt", ""))


@pytest.mark.parametrize(
    ("file", "said"),
    [
        ("/srv/x.py", "not a plain path"),
        ("app/../../x.py", "not a plain path"),
        (".git/hooks/x", "git's own"),
        ("vendor/lib/x.py", "submodule"),
        ("out/x.py", "symbolic link"),
        ("dangling.py", "symbolic link"),
        ("app/conftest.py", "runner config"),
        ("sitecustomize.py", "runner config"),
        ("a.pth", "runner config"),
        ("app/test_new.py", "a test"),
        ("invariants/helper.py", "judges a patch"),
        (".husky/pre-commit", "hook"),
        (".github/workflows/a.yml", "CI config"),
        ("app/Shop.py", "from app/shop.py only in case"),
        ("App/new.py", "from app only in case"),
        ("app", "is a folder"),
        ("empty", "is a folder"),
        ("new/", "names a folder"),
        ("", "names a folder"),
        ("app/shop.py/x.py", "app/shop.py, which is a file"),
        ("mine.txt/x.py", "mine.txt, which is a file"),
        ("mine.txt", "exists already"),
        ("app/shop.py", "exists already"),
        ("a\0.py", "characters"),
        ("a\\b.py", "characters"),
        (".git./config", "characters"),
        ("x" * 300, "too long"),
    ],
)
def test_a_bad_path_is_refused(bench, file, said):
    assert said in bench.refusal((file, "X = 1\n")).reason


@pytest.mark.parametrize(
    ("edits", "guard"),
    [
        ([("a.py", "def (")], "syntax"),
        ([("a.json", "{")], "syntax"),
        ([("a.py", "import os\nos.system('x')\n")], "process"),
        ([("a.py", "X = 1\n" * 500)], "size"),
        ([("a.txt", "\0")], "text"),
        ([("a.txt", "\ud800")], "text"),
        ([("a.py", ""), ("a.py", "X = 1\n")], "edits"),
        ([("a.py", ""), ("A.py", "")], "path"),
        ([("a", ""), ("a/b.py", "")], "path"),
    ],
)
def test_the_content_of_a_new_file_meets_every_rule(bench, edits, guard):
    assert bench.refusal(*edits).guard == guard


def test_a_deleted_file_that_comes_back_is_measured_against_what_it_was(bench):
    was = "import os\nos.system('x')\n" + "X = 1\n" * 500
    bench.history = {"at_last_green": {"a.py": was.encode()}.get}
    assert bench.check(("a.py", was))


def test_a_short_file_keeps_its_encoding_and_line_endings(bench):
    bench.write("rate.py", b"\xef\xbb\xbfRATE = 0.25\r\n")
    assert bench.check(("rate.py", "RATE = 0.2\n")) == {"rate.py": b"\xef\xbb\xbfRATE = 0.2\r\n"}
    assert bench.refusal(("rate.py", "RATE = 0.25\n")).guard == "no-change"
    assert "give its new content" in bench.refusal(("rate.py", "RATE = 0.25", "RATE = 0.2")).reason


def test_only_a_migration_since_the_last_green_commit_can_be_edited(bench):
    edit = ("app/migrations/0001.py", LONG, LONG.replace("*", "+"))
    assert "Add a new migration" in bench.refusal(edit).reason
    assert bench.check(("app/migrations/0002.py", LONG))
    bench.write("drizzle/meta/_journal.json", "[]")
    bench.write("drizzle/0000_init.sql", "--")
    assert bench.check(("drizzle/meta/_journal.json", "[1]"))
    assert bench.refusal(("drizzle/0000_init.sql", "")).guard == "protected"
    bench.history = {"new_migrations": frozenset([edit[0]])}
    assert bench.check(edit)


def test_texts_become_whole_files_only_where_no_anchor_fits():
    before = {"short": "x" * 39, "long": "x" * 40, "same": "x"}
    edits = edits_for(before, {"short": "y", "long": "y", "same": "x", "new": ""})
    assert edits == (WholeFile("short", "y"), Edit("long", "x" * 40, "y"), WholeFile("new", ""))


def test_no_file_is_created_over_another_or_deleted_after_an_edit():
    assert transfer_file(None, b"a\n", None) == b"a\n"
    assert transfer_file(b"a\n", None, b"a\r\n") is None
    for sides in [(None, b"a\n", b""), (None, b"a\n", b"a\n"), (b"a\n", None, b"a\nb\n"), (b"a\n", b"b\n", None)]:
        with pytest.raises(Conflict):
            transfer_file(*sides)


def test_changes_far_apart_in_a_long_file_stay_small_edits():
    before = "".join(f"line_{number} = compute_something({number})\n" for number in range(3000))
    after = before.replace("something(5)", "other(5)").replace("something(2900)", "other(2900)")
    assert [edit.old_string.count("\n") for edit in edits_for({"f": before}, {"f": after})] == [3, 3]
