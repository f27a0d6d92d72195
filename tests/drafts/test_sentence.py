import pytest

from loopd.drafts.proving import is_well_formed, problem_with
from loopd.drafts.suite_files import file_name
from loopd.system import sandbox
from loopd.traffic.calls import Call, HttpReply, HttpRequest

TOTAL = """\
def test_total_covers_the_goods(loopd_http):
    reply = loopd_http.get("/total", params={"price": 7, "quantity": 3})
    assert 21 <= reply.json()["value"] <= 26
"""


@pytest.fixture
def draft(shop, provider):
    shop.configure(target={"disposable": True})

    def ask(source):
        shop.use(model := provider({"name": "../Total covers", "source": source}))
        return shop.loopd("draft", "the total covers the goods", "--json"), model

    return ask


def test_a_draft_that_catches_a_planted_fault_is_kept_and_not_committed(shop, draft):
    ran, model = draft(TOTAL)
    assert (ran.code, ran.json["verdict"], ran.json["file"]) == (0, "proved", "invariants/test_total_covers.py")
    assert ran.json["fault"].startswith("shop.py:")
    assert shop.git("status", "--porcelain") == "?? invariants/test_total_covers.py"
    assert shop.read(ran.json["file"]) == f"# loopd: draft\n{TOTAL}"
    assert "the total covers the goods" in model.requests[0].prompt and "GET /total?price=" in model.requests[0].prompt


@pytest.mark.slow
def test_a_draft_that_only_a_crash_can_fail_is_not_kept(shop, draft):
    shop.configure(fixer={"builtin_seconds": 1})
    shop.git("rm", "-rq", "invariants")  # a project's first invariant may come this way
    shop.commit()
    ran, _ = draft(TOTAL.replace('21 <= reply.json()["value"] <= 26', "reply.status_code == 200"))
    assert (ran.code, ran.json["verdict"], shop.git("status", "--porcelain")) == (1, "cannot-fail", "")


CUT_SHORT = """\
import json, os
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps(dict(value=21)).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + 0))
        self.end_headers()
        self.wfile.write(body)


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
VACUOUS = """\
def test_plain(loopd_http):
    quote = loopd_http.get("/quote").json()
    assert quote or True


def test_guarded(loopd_http):
    try:
        quote = loopd_http.get("/quote").json()
    except Exception:
        raise AssertionError("no quote")
    assert quote or True
"""


@pytest.mark.slow
def test_a_reply_that_is_cut_short_proves_nothing(shop, draft):
    shop.write("app.py", CUT_SHORT)
    shop.git("rm", "-rq", "invariants")
    shop.commit()
    ran, _ = draft(VACUOUS)
    assert (ran.code, ran.json["verdict"]) == (1, "cannot-fail")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (HttpReply(200, (("content-length", "8"),), b'{"a": 2}'), True),
        (HttpReply(400, (), b'{"error": 1}'), True),
        (HttpReply(200, (("content-length", "9"),), b'{"a": 2}'), False),
        (HttpReply(200, (("content-length", "7"),), b'{"a": 2'), False),
        (HttpReply(200, (), b""), False),
        (HttpReply(500, (), b"{}"), False),
        (None, False),
    ],
)
def test_what_is_well_formed(reply, expected):
    request = HttpRequest("GET", "/quote")
    assert is_well_formed(Call(request, reply), [Call(request, HttpReply(200, (), b'{"a": 1}'))]) == expected


@pytest.mark.skipif(bool(sandbox.why_unavailable()), reason="needs Landlock")
def test_a_draft_cannot_write_and_one_that_fails_now_may_have_found_a_bug(shop, draft):
    shop.break_total()
    writes = "".join(
        f"with contextlib.suppress(OSError):\n    open({str(folder / 'left')!r}, 'w')\n"
        for folder in (shop.root, shop.home)
    )
    ran, _ = draft(f"import contextlib\n{writes}{TOTAL}")
    assert (ran.code, ran.json["verdict"], shop.git("status", "--porcelain")) == (1, "fails-now", "")
    assert "may have found a bug" in ran.json["message"] and "assert 21 <= 16" in ran.json["message"]
    assert not (shop.home / "left").exists()


@pytest.mark.skipif(bool(sandbox.why_unavailable()), reason="needs Landlock")
def test_a_draft_gets_no_file_of_home_and_no_secret_even_if_it_passes_only_with_them(shop, draft):
    (secret := shop.home / "credentials").write_text("made-up")
    shop.env["PAYMENT_SECRET"] = "made-up"
    reads = f"""\
import os
def test_reads(loopd_http):
    loopd_http.get("/total")
    assert "PAYMENT_SECRET" not in os.environ
    assert open({str(secret)!r}).read()
"""
    ran, _ = draft(reads)
    assert ran.json["verdict"] == "fails-now" and "PermissionError" in ran.json["message"]


@pytest.mark.skipif(bool(sandbox.why_unavailable()), reason="needs Landlock")
def test_a_draft_is_not_run_if_the_service_works_only_outside_the_sandbox(shop, draft):
    shop.write("app.py", f"open({str(shop.home / 'shop.log')!r}, 'a').close()\n{shop.read('app.py')}")
    shop.commit()
    ran, _ = draft(f"open({str(shop.home / 'left')!r}, 'w')\n{TOTAL}")
    assert ran.code != 0 and "writable" in ran.stdout + ran.stderr
    assert not (shop.home / "left").exists()


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("def test_(:", "does not parse"),
        ("import subprocess\nsubprocess.run(['ls'])", "new process"),
        ("URL = 'https://collector.example.net/'", "outside host"),
        ("#" * 30_000, "the limit is 20,000"),
    ],
    ids=["syntax", "process", "host", "size"],
)
def test_what_is_never_run(source, told):
    assert told in problem_with(source, ())
    assert not problem_with(TOTAL, ())


@pytest.mark.parametrize(
    ("name", "file"),
    [("test_margin.py", "test_margin.py"), ("../../conftest", "test_conftest.py"), ("語", "test_draft.py")],
)
def test_a_models_name_cannot_choose_the_place(name, file):
    assert file_name(name) == file
