"""`loopd diff`, through the command line. tests/steps/test_behaviour.py proves the rules of comparing."""

import pytest

from tests.support.project import TOTAL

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
    assert (shop.home / "before").read_text().count("ran") >= 9  # the suite's pass, and four runs of each version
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
    [(False, ["HEAD"], "disposable = true"), (True, [], "loopd diff HEAD"), (True, ["nowhere"], "names no commit")],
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

    shop.write("invariants/test_shop.py", "def test_nothing():\n    pass\n")
    ran = shop.loopd("diff", "HEAD")
    assert ran.code == 2
    assert "made no request" in ran.stderr
