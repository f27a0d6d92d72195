import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopd.extra_requests import ExtraRequest
from loopd.fixers.llm.reply import CannotFix, Read, Stale, parse, schema
from loopd.patch.values import Edit, Patch, Refused, WholeFile

A = {"file": "a.py", "old_string": "old", "new_string": "new"}
B = {"file": "b.py", "old_string": "</think> ``` {", "new_string": ""}
EDIT_A, EDIT_B = Edit(**A), Edit(**B)
a, b = json.dumps(A), json.dumps(B)
UNUSED = {"file": "", "old_string": "", "new_string": "", "edits": [], "summary": "", "read": [], "cannot_fix": ""}
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.mark.parametrize(
    ("fields", "reply"),
    [
        ({**A, "commit_message": "m", "reasoning": "r"}, Patch((EDIT_A,), "m", "r")),
        ({**UNUSED, **A, "summary": "s"}, Patch((EDIT_A,), "Fix a.py", "s")),
        ({**dict.fromkeys(UNUSED), **B}, Patch((EDIT_B,), "Fix b.py", "")),
        ({**UNUSED, "edits": [A, B], "commit_message": "m"}, Patch((EDIT_A, EDIT_B), "m", "")),
        ({**A, "edits": [A, B, UNUSED], "cannot_fix": "n/a"}, Patch((EDIT_A, EDIT_B), "Fix a.py", "")),
        ([A, B], Patch((EDIT_A, EDIT_B), "Fix a.py", "")),
        ({**UNUSED, "file": "a.py", "cannot_fix": "No funds"}, CannotFix("No funds")),
        ({"cannot_fix": True, "reason": "No funds"}, CannotFix("No funds")),
        ({**UNUSED, "read": ["a.py", "", "total"]}, Read(("a.py", "total"))),
        ({"read": "a.py"}, Read(("a.py",))),
        ({**UNUSED, "stale": "Meant", "cannot_fix": "See stale"}, Stale("Meant")),
        ({"stale_invariant": "Meant"}, Stale("Meant")),
        ({"stale": True, "reason": "Meant"}, Stale("Meant")),
        ({"stale": {"reason": "Meant"}}, Stale("Meant")),
        ({"stale": "true", "cannot_fix": "Meant"}, Stale("Meant")),
        ({"stale": True}, Stale("No reason given.")),
        *(({"stale": no, "cannot_fix": "No funds"}, CannotFix("No funds")) for no in ("", None, False, "No.", "n/a")),
        ({**A, "stale": "It is not"}, Patch((EDIT_A,), "Fix a.py", "")),
    ],
)
def test_forms(fields, reply):
    assert parse(json.dumps(fields, indent=1)) == reply


@pytest.mark.parametrize(
    "text",
    [
        f"<think>{a}</think>{b}",
        f"{a} on second thought </think>\n{b}",
        f'<think>{{"file": "a</think>{b}',
        f'It answers {{"value": 9}} to {{braces}}.\n```json\n{b}\n```\nThen it answers {{"value": 19}}.',
        f'It answers {{"value": ...}}, so: {b}',
        f'```\n{{"file": oops}}\n```\nCorrected:\n```json\n{b}\n```',
        f"First {a}, or better:\n{b}",
    ],
)
def test_the_last_object_outside_the_thinking_is_the_reply(text):
    assert parse(text).edits == (EDIT_B,)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "empty"),
        (f"<think>{a}", "no JSON object"),
        (f"{a}</think>I give up.", "no JSON object"),
        (a[:-1], "not valid JSON"),
        (a[:-1] + ",}", "not valid JSON"),
        (a.replace('"new"', '"raw\nline"'), "not valid JSON"),
        (str(A), "no JSON object"),
        (f'{{"edits": [{a}, {{"file": "b', "not valid JSON"),
        (f'{{"edits": [{{"file": oops}}, {a}]}}', "not valid JSON"),
        (f'{{"note": oops, "edits": [{b}, {a}]}}', "not valid JSON"),
        (f"{a}\nor rather\n{b[:-1]}", "not valid JSON"),
        (json.dumps({**A, "new_string": None}), "needs new_string"),
        (json.dumps({**A, "file": ["a.py"]}), "needs file"),
        (json.dumps({**A, "new_string": "\ud800"}), "surrogate"),
        (json.dumps({"edits": [A, "and more"]}), "must be an object"),
        (json.dumps({"edits": [A] * 51}), "at most 50"),
        (json.dumps(UNUSED), "no edit"),
        pytest.param('{"file":' * 100_000, "not valid JSON", id="deep"),
        pytest.param('{"a":1}' * 100_000, "more than 500", id="many"),
        pytest.param('{"a' * 300_000, "JSON object", id="many broken"),
    ],
)
def test_what_is_not_a_whole_reply_is_refused_and_never_repaired(text, reason):
    with pytest.raises(Refused, match=reason):
        parse(text)


keys = st.sampled_from([*UNUSED, "reasoning", "commit_message", "other"])
values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(st.characters(), max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=5),
    max_leaves=8,
)
scraps = st.sampled_from(["<think>", "</think>", "\n```", '{"', "[", "}", "\\", a, b[:30]])


@seeded
@given(st.lists(values.map(json.dumps) | scraps, max_size=4))
def test_any_text_is_a_reply_or_refused(pieces):
    with suppress(Refused):
        reply = parse("".join(pieces))
        assert isinstance(reply, Patch | CannotFix | Read)


@seeded
@given(st.text() | scraps, st.text(min_size=1) | scraps, st.booleans())
def test_an_edit_arrives_exactly_as_it_was_written(new, old, escaped):
    text = json.dumps({"file": "a.py", "old_string": old, "new_string": new}, ensure_ascii=escaped)
    assert parse(f"Here:\n```json\n{text}\n```").edits == (Edit("a.py", old, new),)


@pytest.mark.parametrize("single_edit_only", [False, True])
def test_the_plain_schema_keeps_to_what_strict_modes_accept(single_edit_only):
    def check(node):
        assert set(node) <= {"type", "properties", "required", "additionalProperties", "items"}
        if node["type"] == "object":
            assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)
        for child in [*node.get("properties", {}).values(), *filter(None, [node.get("items")])]:
            check(child)

    root = schema((), single_edit_only, trials=True)
    assert root["type"] == "object"
    check(root)


def test_a_patch_may_hold_whole_files_and_requests():
    unused = {"old_string": "", "new_string": ""}
    edits = [
        {"file": "a.sql", "content": "x", **unused},
        {"file": "b.py", "content": "", **unused},
        {**A, "content": ""},
    ]
    patch = parse(json.dumps({"file": "c.py", "content": "", **unused, "edits": edits, "requests": [{"path": "/a"}]}))
    assert patch.edits == (WholeFile("a.sql", "x"), WholeFile("b.py", ""), Edit(**A))
    assert patch.requests == (ExtraRequest("GET", "/a"),)
    for wrong in ({**A, "content": "x"}, {"file": "a", "content": [1]}, {**A, "requests": [{"path": "a"}]}):
        with pytest.raises(Refused):
            parse(json.dumps(wrong))
