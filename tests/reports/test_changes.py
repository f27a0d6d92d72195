import json
import subprocess

import pytest
from markdown_it import MarkdownIt

from loopd.redaction import MARK, Redactor
from loopd.reports import changes, markdown, terminal
from loopd.reports.json import report
from loopd.reports.values import DiffReport
from loopd.state.events import ChangedField, ChangedReply, Unreached
from loopd.traffic.calls import HttpReply, HttpRequest
from loopd.traffic.compare import Sample, changed_fields

PRICE = ChangedField(at="/body/price", before=0, after=499)


def row(request, *fields, secrets=()):
    return changes.row(request, "test_shipping", fields, Redactor(secrets))


def as_json(rows, unreached=()):
    return report(DiffReport("abc", rows, unreached, (), 1, ()))


def words_of(curl):
    script = f"""TARGET_URL=http://service; curl() {{ printf '%s\\0' "$@"; }}; {curl}"""
    return subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")[:-1]


def test_a_change_is_shown_with_its_fields_and_a_way_to_repeat_it():
    change = changes.row(HttpRequest("GET", "/shipping?total=5000"), "test_shipping", [PRICE], Redactor())
    change = change.model_copy(update={"similar": 2})
    unreached = [Unreached(file="app.py", lines=(3, 4, 5, 9))]
    assert [text for text, _ in terminal.changed_replies([change], unreached)] == [
        "Changed: GET /shipping?total=5000 (and 2 similar requests)",
        "  from test_shipping",
        "  /body/price: 0 -> 499",
        """  curl -i "$TARGET_URL"'/shipping?total=5000'""",
        "Not reached: app.py, lines 3-5, 9",
    ]
    data = as_json([change], unreached)
    assert data["changes"][0]["fields"] == [{"at": "/body/price", "before": 0, "after": 499}]
    assert data["unreached"] == [{"file": "app.py", "lines": [3, 4, 5, 9]}]


def test_a_field_that_a_reply_lacks_reads_absent_and_is_null_in_json():
    request = HttpRequest("GET", "/")
    old, new = (
        [Sample(request, HttpReply(200, (), body))] for body in (b'{"a": null, "b": 1}', b'{"b": null, "c": 2}')
    )
    stored = ChangedReply.model_validate_json(row(request, *changed_fields(old, new)).model_dump_json())

    shown = [text.strip() for text, _ in terminal.changed_replies([stored])]
    assert shown[2:5] == ["/body/a: null -> absent", "/body/b: 1 -> null", "/body/c: absent -> 2"]
    assert "`/body/c` was `absent`, and is `2`" in "".join(markdown.changed_replies([stored]))
    assert as_json([stored])["changes"][0]["fields"][2] == {
        "at": "/body/c",
        "before": None,
        "after": 2,
        "absent": "before",
    }


@pytest.mark.parametrize("body", ["it's $(echo no) `echo no`", "one\r\ntwo's \\ é ##[x]", "@file"])
def test_the_shell_gives_curl_the_request_as_it_was(body):
    curl = row(HttpRequest("PUT", "/a?b=$HOME&c='", (("if-match", '"x"'),), body.encode())).curl
    assert "\n" not in curl
    assert words_of(curl) == [
        *("-i", "-X", "PUT", "http://service/a?b=$HOME&c='"),
        *("-H", 'if-match: "x"', "--data-raw", body),
    ]


@pytest.mark.parametrize(
    "body", [b'{"user": {"password": "wonder"}}', b"name=al&password=wonder", b'name="password"\r\n\r\nwonder\r\n']
)
def test_no_credential_is_left_in_a_row(body):
    headers = (("authorization", "Basic wonder"), ("cookie", "sid=wonder"), ("x-api-key", "wonder"))
    change = row(
        HttpRequest("POST", "/login?token=wonder&note=from-the-env", headers, body),
        ChangedField(at="/body/token", before="wonder", after={"secret": ["wonder"]}),
        ChangedField(at="/headers/set-cookie", before="sid=wonder; HttpOnly", after="sid=wonder"),
        ChangedField(at="/body/3", before='<input name="csrf" value="wonder">', after="x" * 490 + "from-the-env"),
        secrets=["from-the-env"],
    )
    text = json.dumps(as_json([change]))
    assert "wonder" not in text
    assert "from-th" not in text
    assert change.fields[1].before == f"sid={MARK}; HttpOnly"


def test_foreign_text_stays_text():
    foreign = "`` <img src=x> [a](b)\n# Heading\n```\n\x1b[31m"
    field = ChangedField(at=foreign, before=foreign, after=[foreign])
    change = ChangedReply(method="GET", path=foreign, source=foreign, fields=(field,), curl=foreign)
    unreached = [Unreached(file=foreign, lines=())]
    html = MarkdownIt().render("\n".join(markdown.changed_replies([change], unreached)))
    assert not any(tag in html for tag in ("<img", "<a ", "<h1"))
    assert all(text.isprintable() for text, _ in terminal.changed_replies([change], unreached))
