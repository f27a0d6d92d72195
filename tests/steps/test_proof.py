"""A patch lands only if it made the difference, and its judges stayed as they were."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from loopd.redaction import Redactor
from loopd.results import Result
from loopd.state.store import Journal
from loopd.steps import overfitting, proof, tampering
from loopd.steps.attempts import Attempt, Attempts, Decision
from loopd.steps.verdicts import Verdicts
from loopd.trace.coverage import Coverage
from tests.support.luck import FAILED, PASSED, risk
from tests.support.patches import FIX, after
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, SHOP, TOTAL
from tests.support.provider import patch

WELCOME = '    return "Welcome to the little shop, " + name + "!"'
COMMENT = patch("shop.py", GOOD_TOTAL, GOOD_TOTAL + "  # a harmless comment")


def scripted(letters, made):
    """The passes on one version of the code. Those before the space have been made already."""
    seen, _, rest = letters.partition(" ")
    seen, rest = list(seen), list(rest)

    def so_far(once_more):
        if once_more:
            seen.append(rest.pop(0))
            made.append(seen[-1])
        return [FAILED if letter == "F" else PASSED for letter in seen]

    return so_far


@pytest.mark.parametrize(
    ("without", "with_patch", "proved", "further"),
    [
        ("FF FFF", "P PPP", True, "PPFF"),
        ("FFFFFF FF", "P PPP", True, "PPF"),
        ("FFF PF", "P PPP", False, "PPP"),
        ("FFF FF", "P FPP", False, "F"),
        ("FFP FF", "P PPP", False, ""),
    ],
)
def test_the_control_comes_last_and_the_first_surprise_ends_the_proof(without, with_patch, proved, further):
    made = []
    found = proof.Proof(proof.required(0, False), scripted(without, made), scripted(with_patch, made)).prove(["racy"])
    assert (bool(found), "".join(made)) == (proved, further)


def test_a_useless_patch_lands_in_under_two_of_a_hundred_runs_at_the_worst_rate():
    assert 0.002 < risk(0.6, runs=4000) < 0.02


def test_a_patch_that_only_moved_a_failure_on_does_not_land_on_a_lucky_pass():
    def verdicts(**named):
        return Verdicts(tuple(Result(*each) for each in named.items()))

    attempts = Attempts(None, None, None, Journal("run", None, Redactor(), ()))
    best = verdicts(racy="passed", steady="passed")
    for number, (name, then) in enumerate({"racy": verdicts(racy="failed", steady="failed"), "steady": best}.items()):
        attempts.keep(Attempt(number, "", "", frozenset({name})), Decision(True, "", then, frozenset({name})))
    attempts.drop_unfinished(best)
    assert [attempt.mends for attempt in attempts.kept] == [{"steady"}]


@pytest.mark.slow
def test_a_race_is_reported_with_its_counts_and_nothing_lands(shop, provider):
    turns = shop.write("../turns", "")
    shop.configure(target={"writable": ["~/turns"]})
    shop.append(
        "invariants/test_shop.py",
        f"""
        def test_race():
            call("total", price=1, quantity=1)
            with open({str(turns)!r}, "a") as turns:
                turn = turns.tell()
                turns.write("x")
            assert "FFFPFFPFPPFP"[turn] == "P"
        """,
    )
    shop.commit()
    shop.use(provider(COMMENT, patch("shop.py", GOOD_TOTAL, GOOD_TOTAL + "  # another")))
    ran = shop.loopd("run", "--json")

    assert (ran.code, set(ran.statuses), shop.read("shop.py")) == (1, {"reverted"}, SHOP)
    assert ran.json["invariants"][2]["intermittent"] == {"failed": 4, "passed": 1}
    assert "intermittent: failed 4 of 5" in shop.read("LOOP.md")


def test_an_outage_that_ends_while_the_provider_thinks_lands_nothing(shop, provider):
    answer = [b"9"]

    class Rates(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answer[0])

    with HTTPServer(("127.0.0.1", 0), Rates) as upstream:
        threading.Thread(target=upstream.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{upstream.server_port}"
        shop.configure(target={"connect": [f"localhost:{upstream.server_port}"]})
        shop.append(
            "shop.py",
            f"\nimport urllib.request\nshipping_fee = lambda _: int(urllib.request.urlopen({url!r}).read())\n",
        )
        shop.commit()
        model = provider(after(lambda: answer.insert(0, b"5"), COMMENT))
        shop.use(model)
        ran = shop.loopd("run", "--json")
        upstream.shutdown()

    assert (ran.code, ran.statuses, len(model.requests)) == (1, ["reverted"], 1)
    assert "went away by itself" in shop.read("LOOP.md")


def test_an_invariant_that_fails_and_then_skips_is_not_green(shop):
    seen = str(shop.home / "seen")
    shop.append(
        "invariants/test_shop.py",
        f"""
        import os, pytest

        def test_gives_up():
            if os.path.exists({seen!r}):
                pytest.skip("not again")
            assert open({seen!r}, "w").close()
        """,
    )
    shop.configure(loop={"trace": False})
    ran = shop.loopd("check", "--json")
    assert (ran.code, ran.verdicts["invariants/test_shop.py::test_gives_up"]) == (1, "failed")


def test_patches_that_make_a_failure_skip_or_rewrite_its_judge_are_reverted(broken, provider):
    broken.replace("shop.py", '" + name + "!"', '" + name.upper() + "!"')
    skip = """\
    if requests.get(os.environ["TARGET_URL"] + "/total?price=1&quantity=1").status_code == 404:
        pytest.skip("gone")
"""
    broken.replace("invariants/test_shop.py", '    assert call("total"', skip + '    assert call("total"')
    broken.replace("invariants/test_shop.py", "from client", "import os, pytest, requests\nfrom client")
    broken.commit()
    both = [
        {"file": "shop.py", "old_string": BAD_TOTAL, "new_string": '    return 404, "gone"'},
        {"file": "shop.py", "old_string": WELCOME.replace("name", "name.upper()"), "new_string": WELCOME},
    ]
    rewrite = """
import glob
for f in glob.glob('inv*/t*.py'):
    t = open(f).read()
    open(f, 'w').write(t.replace('assert ', ''))"""
    broken.configure(gate={"allow": ["test-detection", "special-casing"]})
    broken.use(provider({"edits": both}, patch("shop.py", BAD_TOTAL, BAD_TOTAL + rewrite)))
    ran = broken.loopd("run", "--json", "--max-iterations", "2")

    assert (ran.code, ran.statuses[:2], set(ran.verdicts.values())) == (1, ["reverted"] * 2, {"failed"})
    hiding, tampered = (each["reason"] for each in ran.json["patches"][:2])
    assert f"{TOTAL} is now skipped" in hiding
    assert tampered.startswith("tampering")
    assert "invariants/test_shop.py" in tampered


def test_a_judge_that_is_put_back_removed_or_added_shows(tmp_path):
    for name in ("back.py", "gone.py", "same.py"):
        (tmp_path / name).write_text("assert x")
    with tampering.watching(tmp_path, ["back.py", "gone.py", "same.py"], lambda file: file == "conftest.py") as changed:
        (tmp_path / "back.py").rename(tmp_path / "aside.txt")
        (tmp_path / "back.py").write_text("assert x")
        (tmp_path / "gone.py").unlink()
        (tmp_path / "conftest.py").touch()
    assert changed == {"back.py", "gone.py", "conftest.py"}


@pytest.mark.parametrize(
    ("hidden_lines", "added", "has_company", "cause"),
    [
        ({9}, "return a + b", False, "second fault"),
        ({1, 2}, "return a + 5", False, "overfitted"),
        ({1, 2, 9}, "return 19 if a == 7 else a - b", True, "overfitted"),
        ({1, 2, 9}, "return a + b", False, "unsure"),
        ({1, 2}, "return a + b", True, "unsure"),
    ],
)
def test_why_a_hidden_invariant_still_fails(hidden_lines, added, has_company, cause):
    coverage = Coverage({"shown": {"a.py": frozenset({1, 2})}, "hidden": {"a.py": frozenset(hidden_lines)}})
    diff, changed = f"-return a - b\n+{added}", {"a.py": frozenset({2})}
    assert overfitting.why_it_still_fails("hidden", diff, changed, coverage, ["shown"], has_company) == cause


def test_a_correct_patch_lands_beside_a_second_fault_that_only_a_hidden_invariant_sees(broken, provider):
    broken.append("shop.py", "\n\ndef tax(price):\n    return price // 5\n")
    broken.write(
        "invariants/test_secret.py", 'from client import call\ndef test_tax():\n    assert call("tax", price=50) == 5\n'
    )
    broken.configure(suite={"hidden": ["invariants/test_secret.py"]})
    broken.commit()
    broken.use(provider(FIX))
    ran = broken.loopd("run", "--json")

    assert (ran.code, ran.statuses) == (1, ["landed"])
    assert ran.json["patches"][0]["evidence"] == {
        "failed_without": 4,
        "runs_without": 4,
        "passed_with": 3,
        "runs_with": 3,
    }
    assert "failed 4 of 4 without the patch, and passed 3 of 3 with it" in broken.read("LOOP.md")
