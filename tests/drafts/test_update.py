"""The mark of a draft, what it holds back, and `loopd draft --update`."""

import pytest

from loopd.drafts.rewriting import CannotRewrite, DraftFiles, redrafted, with_the_new_value
from loopd.drafts.source import Draft
from loopd.drafts.trial import TestName as Name
from loopd.languages.python_module import Module
from loopd.suites.draft_mark import is_drafted
from tests.drafts.test_draft import add_store
from tests.support.project import BAD_TOTAL, GOOD_TOTAL
from tests.support.provider import patch

RELEASED = '"""Drafted by `loopd draft` from what the service answered. It is yours to edit."""\n'
PINNED = """\
# loopd: draft
def test_total(loopd_http):
    assert loopd_http.get("/total?price=7&quantity=2").json()["value"] == 19  # é
    assert 12 == loopd_http.get("/total?price=7&quantity=1").json()["value"]


# loopd: draft
def test_greeting(loopd_http):
    assert loopd_http.get("/greeting?name=ada").status_code == 200
"""


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("# loopd: draft\ndef test_a(): ...", 2, True),
        ("# loopd: draft\r\n# why\r\n@slow\r\ndef test_a(): ...", 3, True),
        ("@slow\n#loopd:draft\ndef test_a(): ...", 1, True),
        ("# loopd: draft\ndef test_a(): ...\ndef test_b(): ...", 3, False),
        ("def test_a(): ...\n# loopd: draft\ndef test_b(): ...", 1, False),
        (f"{RELEASED}\ndef test_a(): ...", 3, True),
        ('"""Drafted by `loopd draft`. To make a test a rule, delete the mark."""\ndef test_a(): ...', 2, False),
    ],
)
def test_what_is_a_draft(text, line, expected):
    assert is_drafted(text, line) == expected


@pytest.mark.no_reruns
def test_a_patch_for_drafts_alone_waits_and_the_drafts_can_be_updated_instead(shop, provider):
    shop.git("rm", "-rq", "invariants")
    shop.write("invariants/test_pinned.py", PINNED.replace("\n", "\r\n").encode())
    shop.use(provider(patch("shop.py", BAD_TOTAL, GOOD_TOTAL)))
    shop.break_total()
    shop.replace("shop.py", "def greeting(name):", "def greeting():")
    shop.commit()

    ran = shop.loopd("run", "--json", "-k", "total")
    assert ran.outcome == "proposed" and "only drafts" in ran.json["patches"][0]["reason"]
    assert "loopd draft --update" in [step["command"] for step in shop.loopd("status", "--json").json["next"]]

    ran = shop.loopd("draft", "--update", "--json")
    assert (ran.code, ran.json["updated"]) == (1, ["invariants/test_pinned.py::test_total"])
    assert [each["reason"][:19] for each in ran.json["left"]] == ["The service crashes"]
    expected = PINNED.replace("== 19", "== 9").replace("12 ==", "2 ==").replace("\n", "\r\n")
    assert (shop.root / "invariants/test_pinned.py").read_bytes() == expected.encode()


@pytest.mark.slow
def test_200_becomes_204_on_purpose(project):
    add_store(project)
    project.loopd("draft")
    project.commit()
    assert project.loopd("check", "--json").json["routes"] == {"reached": 12, "known": 12, "is_total": False}
    assert "reach 12 of the 12" in project.loopd("status").stdout
    project.replace(
        "app.py", "return 200, row\n", 'return (204, None) if method in ("PUT", "DELETE") else (200, row)\n'
    )
    project.replace("app.py", '"total": len(page', '"count": len(page')
    project.commit()
    failing = [name for name, verdict in project.loopd("check", "--json").verdicts.items() if verdict != "passed"]

    ran = project.loopd("draft", "--update", "--json")
    assert (ran.code, ran.json["updated"]) == (0, sorted(failing)), ran.stdout
    assert project.git("status", "--porcelain").split() == ["M", "invariants/test_products.py"]
    assert project.loopd("check", "--accept").code == 0


SHARING = """\
import pytest

ROW = {"a": int}


@pytest.fixture
def row():
    return ROW


# loopd: draft
@pytest.mark.slow
def test_draft(row):
    assert row


def test_rule(row):
    assert row == 200
"""
FRESH = Draft("a", "test_draft", "def test_draft(row):\n    assert f\"{row['b']}\" != uuid.uuid4()", (), "")
DEFINITIONS = {"ROW": 'ROW = {"b": int}', "row": "@pytest.fixture\ndef row():\n    return ROW"}


@pytest.mark.parametrize("is_shared", [True, False])
def test_what_a_rule_uses_is_copied_and_not_changed(is_shared):
    test = Name("test_a.py", "test_draft")
    files = DraftFiles(
        {test.file: Module(SHARING)}, frozenset({test} if is_shared else {test, (test.file, "test_rule")})
    )
    after = files.rewritten([redrafted(files, test, FRESH, DEFINITIONS, copies=True)]).modules[test.file]
    assert after.text.startswith("import uuid\n") and after.text.endswith(SHARING.partition("assert row\n")[2])
    row = "row_2" if is_shared else "row"
    assert f'# loopd: draft\n@pytest.mark.slow\ndef test_draft({row}):\n    assert f"{{{row}[' in after.text
    assert ('ROW = {"a": int}' in after.text) == is_shared == ('ROW_2 = {"b": int}' in after.text)


@pytest.mark.parametrize(
    ("line", "compared", "told"),
    [
        ("expect(reply, 200)", [204, 200], "expect(reply, 204)"),
        ("assert reply.status_code == 404", [200, 404], "not the same test"),
        ("assert reply.json()['name'] == 'a'", ["b", "a"], "real data"),
        ("assert reply.json()['on'] is True", [False, True], "is False"),
    ],
)
def test_which_values_are_replaced(line, compared, told):
    test = Name("test_a.py", "test_a")
    files = DraftFiles({test.file: Module(f"def test_a():\n    {line}\n")}, frozenset({test}))
    try:
        said = with_the_new_value(files, {"compared": compared, "frames": [[test.file, 2]]}, False).definitions[test]
    except CannotRewrite as why:
        said = str(why)
    assert told in said
