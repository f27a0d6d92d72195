import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopd.fixers.llm import anchors
from loopd.locate.sources import Sources
from loopd.redaction import Redactor
from tests.fixers.llm.rig import GOOD, SECRET, schema_of, suspect
from tests.support.project import BAD_TOTAL
from tests.support.provider import patch

LONG_LINE = "    return the_same_long_expression(of_two, arguments)"
LINES = st.sampled_from(["", "  ", "x = 1", "y = 'é'", "a" * 25, LONG_LINE, f"key = '{SECRET}'", "s = '[REDACTED]'"])


def find(rig, text, line, max_chars=5000):
    rig.write("m.py", text)
    found = anchors.find([suspect("m.py", text, (line,))], rig.case.sources, rig.redactor, max_chars)
    return [anchor.text for anchor in found]


def test_a_short_or_repeated_line_is_widened(rig):
    assert find(rig, f"def a():\n{LONG_LINE}\ndef b():\n{LONG_LINE}\n", 4)[0] == f"def b():\n{LONG_LINE}"
    assert find(rig, f"{LONG_LINE}\nRATE = 3\n", 2)[0] == f"{LONG_LINE}\nRATE = 3"


def test_the_suspicious_line_and_its_neighbours_get_the_room(rig):
    found = find(rig, "".join(f"{LONG_LINE} + {n}\n" for n in range(1, 100)), 50, max_chars=220)
    assert [text[-2:] for text in found] == ["50", "49", "51"]
    assert len(json.dumps(found)) <= 220


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(LINES, min_size=1, max_size=14), st.integers(0, 5), st.integers(0, 16))
def test_every_anchor_is_valid_in_the_whole_file(tmp_path_factory, lines, skipped, line):
    root, whole, shown = tmp_path_factory.getbasetemp(), "\n".join(lines), "\n".join(lines[skipped:])
    (root / "m.py").write_text(whole)
    suspects = [suspect("m.py", shown, (line,), skipped + 1)]
    for anchor in anchors.find(suspects, Sources(root, ["m.py"]), Redactor([SECRET]), 5000):
        assert len(anchor.text) >= 40
        assert sum(whole.startswith(anchor.text, start) for start in range(len(whole))) == 1
        assert anchor.text in shown
        assert SECRET not in anchor.text
        assert "[REDACTED]" not in anchor.text


def test_anchors_bind_only_the_single_edit_form(rig, provider):
    server = provider(GOOD)
    rig.propose(server)
    single, several, *others = (form["properties"] for form in schema_of(server.requests[0])["anyOf"])
    assert (single["file"]["enum"], single["old_string"]["enum"][0]) == (["shop.py"], BAD_TOTAL)
    assert "enum" not in str(several)
    assert list(map(list, others)) == [["read"], ["cannot_fix"], ["stale"]]


def test_a_reply_need_not_use_an_offered_anchor(rig, provider):
    assert rig.propose(provider(patch("shop.py", BAD_TOTAL[7:], "anything")))


def test_no_empty_enum_is_sent(rig, provider):
    rig.write("tiny.py", "x = 1\n")
    rig.change(suspects=(suspect("tiny.py", "x = 1\n", (1,)),))
    server = provider(GOOD)
    rig.propose(server)
    assert "enum" not in str(schema_of(server.requests[0]))


@pytest.mark.parametrize(
    ("named", "in_other", "patched"),
    [("other.py", "", "shop.py"), ("other.py", BAD_TOTAL, "other.py"), ("unoffered.py", "", "unoffered.py")],
)
def test_an_anchor_goes_to_its_own_file_if_the_model_paired_it_with_another(rig, provider, named, in_other, patched):
    rig.write("other.py", f"{LONG_LINE}\n{in_other}\n")
    rig.change(suspects=(*rig.bundle.suspects, suspect("other.py", f"{LONG_LINE}\n", (1,))))
    server = provider({"file": named, "old_string": BAD_TOTAL, "new_string": "anything"})
    proposed = rig.propose(server).patch
    assert schema_of(server.requests[0])["anyOf"][0]["properties"]["file"]["enum"] == ["shop.py", "other.py"]
    assert (proposed.edits[0].file, proposed.commit_message) == (patched, f"Fix {patched}")
