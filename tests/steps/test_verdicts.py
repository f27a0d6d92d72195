"""What counts as failed, flaky, infrastructure or unjudged."""

import json
import socket

import pytest

from tests.support.patches import FIX
from tests.support.project import GREETING, TOTAL, free_port


def add(project, service="", invariants=""):
    project.append("shop.py", service)
    project.append("invariants/test_shop.py", invariants)
    project.commit()


def verdicts(ran):
    return {
        name.rpartition("::test_")[2]: verdict
        for name, verdict in ran.verdicts.items()
        if name not in (TOTAL, GREETING)
    }


def test_a_suite_that_only_skips_is_not_green(shop):
    shop.append("invariants/test_shop.py", "\nimport pytest\npytestmark = pytest.mark.skip(reason='later')\n")
    ran = shop.loopd("run", "--json")
    assert (ran.code, ran.outcome) == (3, "inconclusive")
    assert "## Inconclusive" in shop.read("LOOP.md")


def test_own_faults_fail_and_upstream_ones_are_infrastructure(shop):
    add(
        shop,
        """
        def divide():
            return 1 / 0

        def rates():
            import urllib.error
            raise urllib.error.HTTPError("http://rates.invalid", 429, "Too Many Requests", {}, None)

        def limited():
            return 429, "slow down"

        calls = []
        def cold():
            calls.append(1)
            return len(calls) > 1

        poisoned = []
        def poison():
            poisoned.append(1)

        def clean():
            return not poisoned
        """,
        """
        import os, requests

        def test_own_500():
            call("divide")

        def test_upstream_500():
            call("rates")

        def test_expects_429():
            assert requests.get(os.environ["TARGET_URL"] + "/limited").status_code == 429

        def test_first_request():
            assert call("cold")

        def test_poisons():
            call("poison")

        def test_after_another():
            assert call("clean")
        """,
    )
    shop.configure(loop={"trace": False})
    ran = shop.loopd("check", "--json")
    assert verdicts(ran) == {
        "own_500": "failed",
        "upstream_500": "infra",
        "expects_429": "passed",
        "first_request": "failed",
        "poisons": "passed",
        "after_another": "failed",
    }
    assert ran.outcome == "red"


def test_one_failure_that_does_not_return_is_flaky_and_fails_only_if_configured(shop, provider):
    marker = shop.home / "seen"
    shop.configure(target={"writable": ["~"]})
    add(
        shop,
        invariants=f"""
        def test_once():
            open({str(marker)!r}, "a").write("x")
            assert open({str(marker)!r}).read() != "x"
        """,
    )
    model = provider(FIX)
    shop.use(model)
    ran = shop.loopd("run", "--json")
    assert (ran.code, ran.outcome, verdicts(ran), model.requests) == (0, "green", {"once": "flaky"}, [])
    assert "alone" in [each["stage"] for each in ran.json["verifications"]]

    marker.unlink()
    shop.configure(suite={"fail_on_flaky": True}, loop={"trace": False})
    assert shop.loopd("check", "--json").code == 1

    marker.unlink()
    shop.configure(suite={"rerun": False})
    assert verdicts(shop.loopd("check", "--json")) == {"once": "failed"}
    assert marker.read_text() == "x"


@pytest.mark.slow
def test_an_expired_token_is_infrastructure_and_nobody_is_asked(shop, provider):
    add(shop, "\ndef total(**_):\n    return 401, 'expired'\n\ngreeting = total\n")
    model = provider(FIX)
    shop.configure(commands={"recover": "echo tried >> ../recovered"})
    shop.use(model)
    ran = shop.loopd("run", "--json")

    assert (ran.code, ran.outcome, set(ran.verdicts.values())) == (3, "inconclusive", {"infra"})
    assert (shop.home / "recovered").read_text() == "tried\n" * 2
    assert not model.requests
    assert "**infra**" in shop.read("LOOP.md")


def test_a_failing_before_command_is_infrastructure_that_recover_can_mend(shop):
    shop.configure(commands={"before": 'test -n "$TARGET_URL" && test -f ../funds', "recover": "touch ../funds"})
    ran = shop.loopd("check", "--json")
    assert (ran.outcome, [each["stage"] for each in ran.json["verifications"]]) == ("green", ["first", "retry"])


def test_a_dying_service_fails_the_invariant_that_killed_it_and_no_other(shop):
    add(
        shop,
        "\ndef die():\n    __import__('os')._exit(9)\n",
        "\ndef test_kills():\n    call('die')\n\ndef test_later():\n    assert call('shipping_fee', quantity=1) == 5\n",
    )
    ran = shop.loopd("check", "--json")
    assert verdicts(ran) == {"kills": "failed", "later": "passed"}
    assert "the service died" in ran.json["invariants"][2]["message"]


def test_a_stall_is_a_timeout_and_goes_to_the_fixer_only_if_configured(shop):
    add(
        shop,
        invariants="""
        import pytest, time

        @pytest.mark.invariant(timeout=0.2)
        def test_stalls():
            time.sleep(600)
        """,
    )
    ran = shop.loopd("run", "--json")
    assert (ran.code, verdicts(ran), ran.json["iterations"]) == (3, {"stalls": "timeout"}, 0)
    shop.configure(suite={"fix_timeouts": True})
    assert shop.loopd("run", "--json").json["iterations"] == 1


def test_a_non_blocking_failure_is_reported_and_fails_nothing(shop):
    add(
        shop,
        invariants="""
        import pytest

        @pytest.mark.invariant(blocking=False)
        def test_wish():
            assert call("shipping_fee", quantity=1) == 0
        """,
    )
    ran = shop.loopd("run", "--json")
    assert (ran.code, ran.outcome, verdicts(ran), ran.json["iterations"]) == (0, "green", {"wish": "failed"}, 0)


@pytest.mark.slow
def test_two_places_that_keep_disagreeing_are_never_flaky(shop, provider):
    shop.append(".gitignore", "fee.txt\n")
    shop.write("fee.txt", "7")
    add(
        shop,
        "\nimport os\nif os.path.exists('fee.txt'):\n    shipping_fee = lambda quantity: int(open('fee.txt').read())\n",
    )
    model = provider(FIX)
    shop.configure(loop={"trace": False})
    shop.use(model)
    ran = shop.loopd("run", "--json")

    assert (ran.code, ran.verdicts[TOTAL], model.requests) == (1, "failed", [])
    assert "target.link" in json.dumps(ran.json["notes"])

    shop.configure(target={"link": ["fee.txt"]})
    assert shop.loopd("check", "--json").json["notes"][0]["topic"] == "trace"


def test_an_old_server_on_a_fixed_port_is_neither_killed_nor_trusted(shop):
    port = free_port()
    with socket.create_server(("127.0.0.1", port)) as old:
        shop.configure(target={"start": f"PORT={port} python app.py"})
        hard_coded = shop.loopd("run", "--json")
        shop.configure(target={"url": f"http://127.0.0.1:{port}"})
        declared = shop.loopd("run", "--json")
        assert old.getsockname()[1] == port
    assert (hard_coded.code, declared.code) == (2, 2)
    assert "Another process holds its port" in hard_coded.stderr
    assert "already listens" in declared.stderr
    assert shop.loopd("check", "--json").outcome == "green"
