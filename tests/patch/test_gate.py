"""What the gate does with paths and bytes."""

import random
import subprocess
import sys

import pytest

from loopd.patch.editing import edited
from loopd.patch.gate import MAX_EDITS, MAX_FILE_BYTES
from loopd.patch.values import Edit, Refused
from loopd.redaction import MARK

OLD = "def total(price, quantity):\n    return price - quantity"
NEW = OLD.replace("-", "*")
OTHER = "def greeting(name):\n    return 'Welcome, ' + name"
SOURCE = f"import os\n\n{OLD}\n\n{OTHER}\n"
FIX = ("shop.py", OLD, NEW)


@pytest.fixture(autouse=True)
def source(bench):
    bench.write("shop.py", SOURCE)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(SOURCE.encode(), id="LF"),
        pytest.param(SOURCE.replace("\n", "\r\n").encode(), id="CRLF"),
        pytest.param(SOURCE.replace(":\n", ":\r\n").encode(), id="mixed endings"),
        pytest.param(b"\xef\xbb\xbf" + OLD.encode(), id="BOM"),
        pytest.param(b"# coding: latin-1\nname = 'caf\xe9'\n" + SOURCE.encode(), id="Latin-1"),
        pytest.param(b"# coding: cp1252\nname = '\x80 \x93'\n" + SOURCE.encode(), id="cp1252"),
        pytest.param(b"\xef\xbb\xbf# \xe9\n" + SOURCE.encode(), id="BOM before bytes that are not UTF-8"),
        pytest.param(b"if 1:\n\tx = 1\t\n" + SOURCE.encode(), id="tabs"),
        pytest.param(OLD.encode(), id="no final newline"),
        pytest.param("# é \u2028 \x85\n\x0c\n".encode() + SOURCE.encode(), id="other line breaks of Unicode"),
    ],
)
def test_only_the_edited_bytes_change(bench, content):
    bench.write("shop.py", content)
    assert bench.check(FIX) == {"shop.py": content.replace(b"price - ", b"price * ")}
    assert (bench.root / "shop.py").read_bytes() == content


@pytest.mark.parametrize(
    ("content", "new", "expected"),
    [
        ("{a}\r\n{b}\r\n", "{a}\nnew\n{b}", "{a}\r\nnew\r\n{b}\r\n"),
        ("{a}\r\n{b}", "{a}\n{b}\nnew", "{a}\r\n{b}\r\nnew"),
        ("{a}\n{b}\r\n", "{a}\n{b}\nnew", "{a}\n{b}\r\nnew\r\n"),
        ("{a}\r\n{b}\nend\r\n", "new\n{a}!\n{b}", "new\r\n{a}!\r\n{b}\nend\r\n"),
        ("{a}\r\n{b}\nend\r\n", "{b}", "{b}\nend\r\n"),
        ("{a}\n{b}\n", "{a}\r\nnew\r\n{b}", "{a}\nnew\n{b}\n"),
    ],
)
def test_new_lines_take_the_ending_of_their_neighbour(bench, content, new, expected):
    lines = {"a": "the first line of the notes", "b": "the second line of the notes"}
    bench.write("notes.txt", content.format(**lines))
    result = bench.check(("notes.txt", "{a}\n{b}".format(**lines), new.format(**lines)))
    assert result["notes.txt"].decode() == expected.format(**lines)


def test_an_anchor_may_quote_crlf(bench):
    bench.write("shop.py", SOURCE.replace("\n", "\r\n"))
    result = bench.check(("shop.py", OLD.replace("\n", "\r\n"), NEW.replace("\n", "\r\n")))
    assert result["shop.py"].decode() == SOURCE.replace("-", "*").replace("\n", "\r\n")


def test_an_anchor_needs_40_characters(bench):
    assert "39 characters" in bench.refusal(("shop.py", OLD[-39:], NEW[-39:])).reason
    assert bench.check(("shop.py", OLD[-40:], NEW[-40:])) == bench.check(FIX)


@pytest.mark.parametrize("content", ["ab" * 21, "ab" * 20 + "\n" + "ab" * 20], ids=["overlapping", "apart"])
def test_an_anchor_that_occurs_twice_is_refused(bench, content):
    bench.write("notes.txt", content)
    assert "more than once" in bench.refusal(("notes.txt", "ab" * 20, "c")).reason


def test_spaces_for_tabs_are_refused_with_the_real_lines(bench):
    filler = "".join(f"price_{number} = {number}\n" for number in range(200))
    bench.write("shop.py", filler + SOURCE.replace("    ", "\t") + filler)
    refusal = bench.refusal(FIX)
    assert refusal.guard == "anchor"
    assert OLD.replace("    ", "\t") in refusal.help_text
    assert len(refusal.help_text) < 300


def test_new_text_is_written_as_it_is(bench):
    new = OLD + r"  # $& \1 \g<0> {port} %s"
    assert new.encode() in bench.check(("shop.py", OLD, new))["shop.py"]


@pytest.mark.parametrize(
    ("start", "added", "guard"),
    [
        pytest.param(b"", "", "no-change", id="the same text"),
        pytest.param(b"", "  # \0", "text", id="NUL"),
        pytest.param(b"", "  # \ud800", "text", id="a lone surrogate"),
        pytest.param(b"# caf\xe9\n", "  # ü", "text", id="a new letter in a file that is not UTF-8"),
        pytest.param(b"", f"  # {MARK}", "redaction", id="the redaction mark"),
        pytest.param(b"\0", "  # x", "file", id="a binary file"),
        pytest.param(b"#" * MAX_FILE_BYTES + b"\n", "  # x", "file", id="a huge file"),
        pytest.param(b"#" * (MAX_FILE_BYTES - len(SOURCE) - 1) + b"\n", "  # x", "file", id="growing past the limit"),
        pytest.param(b"", "#" * MAX_FILE_BYTES, "edits", id="a huge edit"),
    ],
)
def test_text_that_cannot_be_written_is_refused(bench, start, added, guard):
    bench.write("shop.py", start + SOURCE.encode())
    refusal = bench.refusal(("shop.py", OLD, OLD + added))
    assert refusal.guard == guard
    assert refusal.reason.isprintable()


def test_an_edit_may_repeat_a_character_that_a_cp1252_file_holds(bench):
    bench.write("notes.txt", f"{OLD}  # €".encode("cp1252"))
    assert bench.check(("notes.txt", f"{OLD}  # €", f"{NEW}  # €€"))["notes.txt"] == f"{NEW}  # €€".encode("cp1252")


def test_a_file_whose_bytes_could_not_be_kept_is_refused(bench):
    bench.write("notes.txt", b"\xfe\xff" + ("字" * 40).encode("utf-16-be"))
    assert bench.refusal(("notes.txt", "字" * 40, "文" * 40)).guard == "file"


def test_an_anchor_over_a_redacted_secret_is_explained(bench):
    assert "hidden secret" in bench.refusal(("shop.py", OLD + MARK, NEW + MARK)).reason


def test_source_that_holds_the_mark_itself_can_be_patched(bench):
    bench.write("shop.py", f"{OLD}  # {MARK}\n")
    assert bench.check(("shop.py", f"{OLD}  # {MARK}", f"{NEW}  # {MARK}"))


@pytest.mark.parametrize(
    ("file", "guard"),
    [
        ("../shop-notes/x.py", "path"),
        ("../shop/shop.py", "path"),
        ("invariants/../shop.py", "path"),
        ("{root}/shop.py", "path"),
        ("link.py", "path"),
        ("linked/x.py", "path"),
        ("vendor/lib/x.py", "path"),
        ("ignored.py", "path"),
        ("missing.py", "path"),
        ("SHOP.PY", "path"),
        ("", "path"),
        (".", "path"),
        ("shop.py\0", "path"),
        ("shop\ud800\n\x1b[2J.py", "path"),
        pytest.param("a/" * 100_000, "path", id="very long"),
        ("deleted.py", "file"),
        (".git/config", "protected"),
        ("./invariants//client.py", "protected"),
        (".env", "protected"),
    ],
)
def test_a_file_out_of_bounds_is_refused(bench, file, guard):
    for each in ("../shop-notes/x.py", "vendor/lib/x.py", "ignored.py", ".git/config", "invariants/client.py", ".env"):
        bench.write(each, SOURCE)
    (bench.root / "link.py").symlink_to("../shop-notes/x.py")
    (bench.root / "linked").symlink_to("../shop-notes")
    bench.files = bench.files - {"ignored.py"} | {"link.py", "linked/x.py", "deleted.py"}
    refusal = bench.refusal((file.format(root=bench.root), OLD, NEW))
    assert (refusal.guard, refusal.help_text) == (guard, "")
    assert refusal.reason.isprintable() and len(refusal.reason) < 400


def test_a_path_from_a_subfolder_is_shown_the_whole_one(bench):
    bench.write("services/api/prices.py", SOURCE)
    bench.write("invariants/prices.py", SOURCE)
    assert bench.refusal(("prices.py", OLD, NEW)).help_text == "Files of that name: services/api/prices.py"


@pytest.mark.parametrize("file", ["[id].ts", "HEAD", "café.py", "a b/c.py", "-rf", "..x.py"])
def test_odd_names_work(bench, file):
    bench.write(file, SOURCE)
    assert list(bench.check((f"./{file}", OLD, NEW))) == [file]


def test_edits_in_one_file_apply_in_any_order_and_may_share_context(bench):
    second = ("./shop.py", f"quantity\n\n{OTHER}", f"quantity\n\n{OTHER.replace('Welcome', 'Hi')}")
    expected = {"shop.py": SOURCE.replace("-", "*").replace("Welcome", "Hi").encode()}
    assert bench.check(FIX, second) == bench.check(second, FIX) == expected


def test_edits_in_two_files_all_apply_or_none(bench):
    bench.write("copy.py", SOURCE)
    assert set(bench.check(FIX, ("copy.py", OLD, NEW))) == {"shop.py", "copy.py"}
    assert bench.refusal(FIX, ("copy.py", NEW, OLD)).guard == "anchor"


def test_edits_of_the_same_line_are_refused(bench):
    assert "same lines" in bench.refusal(FIX, ("shop.py", OLD, OLD.replace("-", "+"))).reason


def test_the_number_of_edits_is_bounded(bench):
    assert bench.refusal().guard == "no-change"
    assert bench.refusal(*[FIX] * (MAX_EDITS + 1)).guard == "edits"


def test_a_huge_rewrite_is_refused_without_comparing_every_line(bench):
    old = "".join(f"line {number}\nkept {number}\n" for number in range(20_000))
    bench.write("notes.txt", old)
    assert bench.refusal(("notes.txt", old, old.replace("line", "row"))).guard == "size"


def test_a_tried_change_is_refused_under_any_anchor(bench):
    bench.check(FIX)
    bench.gate.remember(bench.tree, bench.check(FIX))
    assert bench.refusal(FIX).guard == "repeat"
    assert bench.refusal(("shop.py", SOURCE, SOURCE.replace("-", "*"))).guard == "repeat"
    assert bench.check(("shop.py", OLD, OLD.replace("-", "+")))
    bench.write("shop.py", "import sys\n" + SOURCE.replace("Welcome", "Hi"))
    assert bench.refusal(FIX).guard == "repeat"


def test_the_same_change_in_another_place_is_new(bench):
    twin = OLD.replace("total", "gross")
    bench.write("shop.py", f"{OLD}\n{twin}\n")
    bench.gate.remember(bench.tree, bench.check(FIX))
    assert bench.check(("shop.py", twin, twin.replace("-", "*")))


def test_each_decision_is_recorded_unless_it_is_a_screening(bench):
    evaluates = ("shop.py", OLD, OLD + " + eval('1')")
    bench.check(FIX, record=False)
    bench.refusal(evaluates, record=False)
    assert bench.events == []
    refusal = bench.refusal(evaluates)
    bench.configure(allow=("eval",))
    bench.check(evaluates)
    decisions = [(event.guard, event.action) for event in bench.events]
    assert decisions == [("eval", "refused"), ("eval", "allowed"), ("gate", "passed")]
    assert bench.events[0].reason == bench.events[1].reason == refusal.reason


@pytest.mark.parametrize(
    ("file", "broken", "mended"),
    [
        ("app.py", "def total(price, quantity)\n    return price * quantity\n", "quantity):"),
        ("app.ts", "export const total = (price: number, quantity) price * quantity;\n", "quantity) =>"),
    ],
)
def test_a_patch_may_mend_a_file_that_does_not_parse(bench, file, broken, mended):
    bench.configure(critical=["*"])
    bench.write(file, broken)
    whole = broken.replace("quantity)", mended)
    assert bench.check((file, broken, whole)) == {file: whole.encode()}


def test_importing_the_gate_loads_no_parser():
    code = "import sys, loopd.patch.gate; print({'tree_sitter', 'yaml'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("seed", range(4))
def test_any_edit_is_refused_or_changes_only_its_span(seed):
    pick = random.Random(seed)
    applied = 0
    for _ in range(400):
        encoding, bom = pick.choice([("utf-8", b""), ("utf-8", b"\xef\xbb\xbf"), ("latin-1", b"")])
        alphabet = pick.choice(
            [["a", "\n"], ["a", "b", "\n", "\r\n", "\r\n"], [*"abc é\t\x0c\x85$\\\n", "\r\n", "\rx"]]
        )
        head, span, tail = ("".join(pick.choices(alphabet, k=pick.randrange(*n))) for n in [(30,), (36, 70), (30,)])
        tail += "é"
        old = span.replace("\r\n", "\n")
        new = list(old)
        for _ in range(pick.randrange(4)):
            at = pick.randrange(len(new) + 1)
            new[at : at + pick.randrange(9)] = pick.choices(
                "ab\n\né\\€\0", [9, 9, 9, 9, 4, 4, 1, 1], k=pick.randrange(5)
            )
        new = "".join(new)
        head, tail = bom + head.encode(encoding), tail.encode(encoding)
        try:
            result = edited("notes.txt", head + span.encode(encoding) + tail, [Edit("notes.txt", old, new)])
        except Refused:
            continue
        applied += 1
        assert result.startswith(head) and result.endswith(tail)
        assert result[len(head) : -len(tail)].decode(encoding).replace("\r\n", "\n") == new.replace("\r\n", "\n")
    assert applied > 150
