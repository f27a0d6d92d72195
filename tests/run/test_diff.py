"""`loopd diff`, through the command line. tests/steps/test_behaviour.py proves the rules of comparing."""

import signal

import pytest

from tests.support.project import TOTAL, until
from tests.support.provider import patch

UNCALLED = """

def refund(reason):
    if len(str(reason)) == len(__name__) ** 3:
        return "in full"
    return "in part"
"""


def test_it_shows_what_uncommitted_work_changed_where_no_invariant_looks(shop):
    shop.configure(target={"disposable": True}, commands={"before": "echo ran >> $HOME/before"})
    shop.configure(target={"writable": [str(shop.home)]})
    shop.append("shop.py", UNCALLED)
    green = shop.commit()
    assert shop.loopd("check").code == 0
    shop.replace("shop.py", "quantity >= 10", "quantity > 10")
    shop.replace("shop.py", '"in full"', '"twice"')
    shop.write("rates.sql", "select 1")
    summary = shop.home / "summary.md"

    ran = shop.loopd("diff", "--json", env={"GITHUB_STEP_SUMMARY": str(summary)})

    assert (ran.code, ran.json["ref"]) == (1, green)
    [change] = ran.json["changes"]
    assert (change["method"], change["path"]) == ("GET", "/total?price=7&quantity=10")
    assert change["source"] == f"a neighbour of {TOTAL}"
    assert change["fields"] == [{"at": "/body/value", "before": 70, "after": 75}]
    assert ran.json["unreached"] == [{"file": "shop.py", "lines": [15]}]
    assert ran.json["untraced"] == ["rates.sql"]
    assert change["curl"] in summary.read_text()
    assert change["cause"] == [{"file": "shop.py", "lines": [2]}]
    assert (shop.home / "before").read_text().count("ran") >= 5  # the suite's pass, and two runs of each version
    assert shop.git("status", "--porcelain") == " M shop.py\n?? rates.sql"
    assert not shop.processes()


def test_a_red_suite_with_a_comment_added_is_no_change(broken):
    broken.configure(target={"disposable": True})
    broken.commit()
    broken.replace("shop.py", "def total", "# It is wrong.\ndef total")
    ran = broken.loopd("diff", "HEAD")
    assert ran.code == 0
    assert ran.stdout.startswith("unchanged: no reply changed")


@pytest.mark.parametrize(
    ("disposable", "arguments", "said"),
    [
        (False, ["HEAD", "--ask"], "disposable = true"),
        (False, ["HEAD", "--request", "DELETE /orders/1"], "disposable = true"),
        (True, ["HEAD", "--request", "GET http://far.invalid/"], "names a host"),
        (True, [], "loopd diff HEAD"),
        (True, ["nowhere"], "names no commit"),
    ],
)
def test_what_cannot_be_compared_is_an_error_with_a_remedy(shop, disposable, arguments, said):
    shop.configure(target={"disposable": disposable})
    ran = shop.loopd("diff", *arguments, "--json")
    assert (ran.code, ran.outcome) == (2, "error")
    assert said in ran.json["message"]


def test_an_old_version_that_does_not_start_or_a_suite_without_requests_is_an_error(shop):
    shop.configure(target={"disposable": True})
    shop.replace("app.py", "import shop", "import no_such_shop")
    shop.commit()
    shop.replace("app.py", "import no_such_shop", "import shop")
    ran = shop.loopd("diff", "HEAD")
    assert ran.code == 2
    assert "The old version does not start" in ran.stderr
    assert "no_such_shop" in ran.stderr

    shop.commit()
    shop.write("invariants/test_shop.py", "def test_nothing():\n    pass\n")
    ran = shop.loopd("diff", "HEAD")
    assert ran.code == 2
    assert "made no request" in ran.stderr


def test_with_no_live_suite_a_sequence_of_requests_is_compared_and_its_old_reply_is_kept(shop):
    shop.configure(target={"disposable": True}, suites={"unit": {"paths": ["tests"], "live": False}})
    shop.git("rm", "-r", "invariants")
    shop.write("tests/test_unit.py", "def test_sum():\n    assert 1 + 1 == 2\n")
    shop.append("shop.py", "\n\ndef order():\n    return {'id': 12, 'note': None}\n")
    shop.commit()
    shop.replace("shop.py", "quantity >= 10", "quantity > 12")
    shop.replace("shop.py", ", 'note': None", "")
    requests = ["--request", "GET /order", "--request", "GET /total?price=1&quantity={{1.value.id}}"]
    requests += ["--request", '{"path": "/order", "headers": ["Authorization: Bearer h7Kq2mZx9Lw4Tn8vB3"]}']

    ran = shop.loopd("diff", "HEAD", *requests, "--keep", "old", "--json")

    assert (ran.code, ran.json["kept"]) == (1, ["invariants/test_pinned.py"])
    total, order = ran.json["changes"]
    assert order["fields"] == [{"at": "/body/value/note", "before": None, "after": None, "absent": "after"}]
    assert (total["path"], total["setup"]) == ("/total?price=1&quantity=12", [order["curl"]])
    kept = shop.read("invariants/test_pinned.py")
    assert "h7Kq" not in kept
    assert any(note.endswith("would hold a secret.") for note in ran.json["notes"])
    assert kept.startswith('"""Drafted by')
    assert 'reply.json()["value"]["note"] is None' in kept
    assert 'reply.json()["value"] == 12' in kept


def test_a_model_is_shown_no_secret_and_nothing_hidden_and_is_asked_again_about_lines_that_did_not_run(shop, provider):
    far = {"method": "GET", "path": "//far.invalid/x"}
    model = provider(
        {"requests": [far, {"method": "GET", "path": "/refund?reason=1", "body": None}]},
        {"requests": [{"method": "GET", "path": f"/refund?reason={'1' * 64}"}]},
    )
    shop.use(model)
    shop.configure(target={"disposable": True}, suite={"hidden": ["held"]})
    shop.write("held/test_held.py", shop.read("invariants/test_shop.py").replace("price=7", "price=7, zebra=98765"))
    shop.append("shop.py", UNCALLED.replace('"in part"', '"in part"  # k3y-0f-the-sh0p-9x8y7z'))
    shop.commit()
    shop.replace("shop.py", '"in full"', '"twice"')

    ran = shop.loopd("diff", "HEAD", "--ask", "--json", env={"SHOP_API_KEY": "k3y-0f-the-sh0p-9x8y7z"})

    [change] = ran.json["changes"]
    assert change["fields"] == [{"at": "/body/value", "before": "in full", "after": "twice"}]
    assert (ran.code, ran.json["unreached"]) == (1, [])
    assert any("names a host" in note for note in ran.json["notes"])
    first, second = (request.prompt for request in model.requests)
    assert all(text in first for text in ('+        return "twice"', "GET /total?price=7"))
    assert all(text in second for text in ("not run: 15", '"in part"'))
    assert not any(text in second for text in ("k3y-0f", "zebra", "98765", "test_held"))


def test_a_target_that_is_not_disposable_gets_only_the_suites_requests_and_the_users_reads(shop):
    shop.configure(target={"writable": [str(shop.home)]})
    logged = f"open({str(shop.home / 'sent')!r}, 'a').write(self.path + chr(10))"
    shop.replace("app.py", "    def do_GET(self):\n", f"    def do_GET(self):\n        {logged}\n")
    shop.commit()
    shop.replace("shop.py", "quantity >= 10", "quantity > 10")

    ran = shop.loopd("diff", "HEAD", "--request", "/total?price=1&quantity=10")

    assert ran.code == 1
    assert "Through shop.py, line 2:\nChanged: GET /total?price=1&quantity=10\n" in ran.stdout
    totals = {line for line in (shop.home / "sent").read_text().split() if "total" in line}
    assert totals == {"/total?price=7&quantity=2", "/total?price=1&quantity=10"}


def test_an_interrupt_gives_what_was_found_and_says_that_it_is_partial(shop):
    shop.configure(target={"disposable": True, "writable": [str(shop.home)]})
    shop.git("rm", "-r", "invariants")
    waits = f"open({str(shop.home / 'waiting')!r}, 'w'); __import__('time').sleep(60)"
    shop.append("shop.py", f"\n\ndef wait():\n    if shipping_fee(1) == 5:\n        {waits}\n")
    shop.commit()
    shop.replace("shop.py", "else 5", "else 6")
    requests = ["--request", "GET /shipping_fee?quantity=1", "--request", "GET /wait"]
    running = shop.spawn("diff", "HEAD", *requests)
    until((shop.home / "waiting").exists)
    running.send_signal(signal.SIGINT)
    out, _ = running.communicate()
    assert running.returncode == 130
    assert all(text in out for text in ("/body/value: 5 -> 6", "partial, since it was interrupted"))
    assert not shop.processes()


@pytest.mark.no_reruns
def test_a_patchs_requests_join_its_comparison(shop, provider):
    shop.configure(loop={"compare": "report"})
    shop.configure(target={"disposable": True})
    shop.append("shop.py", "\n\ndef quote():\n    return total(100, 1)\n")
    shop.break_total()
    line = "def total(price, quantity):\n    return price * quantity {} shipping_fee(quantity)"
    mend = patch("shop.py", line.format("-"), line.format("+"))
    shop.use(provider({**mend, "requests": [{"method": "GET", "path": "/quote"}]}))
    shop.commit()
    [tried] = shop.loopd("run", "--json").json["patches"][:1]
    assert ("/quote", "the patch's requests") in [(each["path"], each["source"]) for each in tried["changes"]]


@pytest.mark.slow
def test_a_signed_request_is_inconclusive_unless_the_suites_own_passes_show_a_change(shop):
    shop.configure(target={"disposable": True})
    signed = """
NONCE = __import__("random").randrange(10**6)


def nonce():
    return NONCE


def balance(signature):
    assert signature == NONCE * 3
    return 10
"""
    shop.append("shop.py", signed)
    shop.append(
        "invariants/test_shop.py", '\n\ndef test_signed():\n    assert call("balance", signature=call("nonce") * 3)\n'
    )
    shop.commit()
    ran = shop.loopd("diff", "HEAD", "--json")
    assert (ran.code, ran.outcome) == (3, "inconclusive")
    assert "GET /balance, got 200 in the suite, and 500" in ran.json["message"]

    shop.replace("shop.py", "return 10", "return 11")
    [change] = shop.loopd("diff", "HEAD", "--json").json["changes"]
    assert change["fields"] == [{"at": "/body/value", "before": 10, "after": 11}]
