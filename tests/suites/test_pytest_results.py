"""What a pytest suite reports about each invariant."""

import shutil

import pytest

from loopd.results import Frame
from loopd.suites.triage import classify, lost_connection, retry_after
from tests.support.project import free_port

CLIENTS = """
    import asyncio, os, urllib.request
    import httpx, requests

    URL = os.environ["TARGET_URL"] + "/x"

    def test_requests():
        assert requests.post(URL, json={"n": 1}).json()["value"] == 8

    def test_httpx():
        assert httpx.post(URL, json={"n": 1}).json()["value"] == 8

    def test_async():
        async def call():
            async with httpx.AsyncClient() as client:
                return await client.post(URL, json={"n": 1})
        assert asyncio.run(call()).json()["value"] == 8

    def test_urllib():
        assert urllib.request.urlopen(URL, b'{"n": 1}').read() == b""

    def test_fixture(loopd_http):
        assert loopd_http.post("/x", json={"n": 1}).json()["value"] == 8
"""


def test_each_client_is_recorded_cold_and_warm_and_when_refused(runner):
    runner.project.write("invariants/test_it.py", CLIENTS)
    suite = runner.suite()
    for _ in range(2):
        results = suite.run(runner.job())
        assert len(results) == 5
        for result in results:
            (exchange,) = result.exchanges
            assert (result.verdict, result.exchange_count) == ("failed", 1)
            assert result.started < result.exchanges_until < result.ended
            assert (exchange.method, exchange.url, exchange.status) == ("POST", f"{runner.url}/x", 200)
            assert (exchange.request_body.replace(" ", ""), exchange.response_body) == ('{"n":1}', '{"value": 7}')
            assert not lost_connection(result)

    refused = suite.run(runner.job(env={"TARGET_URL": f"http://127.0.0.1:{free_port()}"}))
    assert all("ConnectionRefusedError" in result.exchanges[0].error for result in refused)
    assert {result.verdict for result in classify(refused, [])} == {"infra"}
    assert all(map(lost_connection, refused))

    dropped = suite.run(runner.job(env={"TARGET_URL": f"{runner.url}/?drop=1&"}))
    assert {result.verdict for result in classify(dropped, [])} == {"failed"}
    assert all(map(lost_connection, dropped))


def test_statuses_are_judged_by_the_call_that_led_to_the_failure(runner):
    results = runner.run("""
        def test_limited(loopd_http):
            assert loopd_http.get("/?status=429&retry=3").status_code == 200

        def test_limited_and_unchecked(loopd_http):
            assert loopd_http.get("/?status=503&body={}").json()["value"] == 7

        def test_limited_before_a_good_call(loopd_http):
            first, second = loopd_http.get("/?status=502"), loopd_http.get("/")
            assert first.status_code == 200

        def test_wrong_value_in_an_expected_429(loopd_http):
            response = loopd_http.get("/?status=429")
            assert response.status_code == 429
            assert response.json()["value"] == 8

        def test_wrong_value_after_a_503(loopd_http):
            loopd_http.get("/?status=503")
            assert loopd_http.get("/").json()["value"] == 503

        def test_expects_429(loopd_http):
            assert loopd_http.get("/?status=429").status_code == 429
    """)
    judged = classify(tuple(results.values()), [])
    assert [result.verdict for result in judged] == ["infra", "infra", "infra", "failed", "failed", "passed"]
    assert judged[0].message.startswith("Infrastructure (HTTP 429): assert 429 == 200")
    assert retry_after(judged) == 3


def test_only_the_last_exchanges_are_kept_and_streams_are_left_alone(runner):
    results = runner.run("""
        import os, requests
        URL = os.environ["TARGET_URL"]

        def test_many():
            for number in range(25):
                requests.get(f"{URL}/{number}?body=word+&times=5000")

        def test_stream():
            assert requests.get(URL, stream=True).raw.read() == b'{"value": 7}'
    """)
    many = results["test_many"]
    assert (many.exchange_count, len(many.exchanges)) == (25, 10)
    assert "/24?" in many.exchanges[-1].url
    assert len(many.exchanges[-1].response_body) < 4100
    assert results["test_stream"].verdict == "passed"


def test_messages_hold_whole_values_and_are_the_same_in_any_tree(runner, tmp_path):
    runner.project.write("invariants/helper.py", "def check(value):\n    assert value == 2, [value, __file__]\n")
    results = runner.run("""
        import os
        from helper import check
        SECRET = "sk-" + "a1b2" * 100

        def test_secret():
            assert {"token": SECRET, "list": list(range(40))} == object()

        def test_huge():
            assert " ".join([SECRET] * 5000) == "x"

        def test_environment():
            assert os.environ.get("MISSING") == "x"

        def test_helper():
            check(1 + 2)
    """)
    secret = "sk-" + "a1b2" * 100
    assert secret in results["test_secret"].message
    assert "..." not in results["test_secret"].message
    huge = results["test_huge"].message
    assert len(huge) < 4100
    assert secret in huge
    assert "a1b2" not in huge.replace(secret, "")
    assert "TARGET_URL" not in results["test_environment"].message
    helper = results["test_helper"]
    assert "assert 3 == 2\n> assert value == 2" in helper.message
    assert helper.location == Frame("invariants/test_it.py", 15, "test_helper")
    assert helper.frames == (
        Frame("invariants/test_it.py", 16, "test_helper"),
        Frame("invariants/helper.py", 2, "check"),
    )

    copy = shutil.copytree(runner.project.root, tmp_path / "a copy")
    again = runner.suites[0].run(runner.job(copy))
    assert [(r.id, r.message, r.detail, r.source_hash) for r in again] == [
        (r.id, r.message, r.detail, r.source_hash) for r in results.values()
    ]


def test_only_a_whole_pass_is_a_pass(runner):
    runner.project.write("invariants/test_absent.py", "import pytest\npytest.importorskip('no_such_library')\n")
    verdicts = runner.verdicts("""
        import os, sys, unittest, pytest

        @pytest.fixture
        def bad_start(): raise OSError("no")
        @pytest.fixture
        def bad_end():
            yield
            raise OSError("no")

        def test_setup(bad_start): pass
        def test_teardown(bad_end): pass
        def test_skip(): pytest.skip("why")
        @pytest.mark.xfail
        def test_xfail(): assert False
        @pytest.mark.xfail
        def test_xpass(): pass
        @pytest.mark.xfail(strict=True)
        def test_strict(): pass
        def test_exit(): sys.exit(0)
        def test_death(): os._exit(0)
        def test_pytest_exit(): pytest.exit("done", returncode=0)
        class TestOld(unittest.TestCase):
            def test_subtests(self):
                for number in (1, 0, 1):
                    with self.subTest(number):
                        self.assertTrue(number)
        @pytest.mark.parametrize("text", ["a b"])
        def test_last(text): pass
    """)
    failed = ["setup", "teardown", "strict", "exit", "death", "pytest_exit", "subtests"]
    assert verdicts == {
        **{f"test_{name}": "failed" for name in failed},
        **dict.fromkeys(["invariants/test_absent.py", "test_skip", "test_xfail", "test_xpass"], "skipped"),
        "test_last[a b]": "passed",
    }


def test_a_stall_times_out_however_it_stalls_and_the_rest_still_run(runner):
    source = """
        import signal, time, pytest
        quick = pytest.mark.invariant(timeout=0.1)

        def test_sleeps(): time.sleep(600)

        @quick
        def test_swallows_and_passes():
            try: time.sleep(600)
            except BaseException: pass

        @quick
        def test_deaf():
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM, signal.SIGTERM])
            time.sleep(600)

        @pytest.mark.invariant(timeout=60)
        def test_after(): pass
    """
    results = runner.run(source, timeout=0.2)
    assert [result.verdict for result in results.values()] == ["timeout", "timeout", "timeout", "passed"]
    assert results["test_sleeps"].message == "No verdict within 0.2 s."


@pytest.mark.parametrize(
    "addopts",
    [
        "-x --lf --sw --pdb -q --tb=no --junitxml=report.xml --assert=plain -W error --strict-markers",
        "-p xdist -n 2 -x",
    ],
)
def test_addopts_change_no_verdict_and_write_nothing(runner, addopts):
    runner.project.write("pytest.ini", f"[pytest]\naddopts = {addopts}\nlog_file = pytest.log\n")
    runner.project.write(
        "invariants/test_it.py",
        """
        import os, time, pytest
        def test_a(): assert 1 + 1 == 3
        def test_b(): os._exit(0)
        @pytest.mark.invariant(timeout=0.1)
        def test_c(): time.sleep(600)
        def test_d(): pass
        """,
    )
    runner.project.commit()
    results = runner.run(job=runner.job(env={"PYTHONOPTIMIZE": "1"}))
    assert [result.verdict for result in results.values()] == ["failed", "failed", "timeout", "passed"]
    assert results["test_a"].message.startswith("assert (1 + 1) == 3")
    assert runner.project.git("status", "--porcelain", "--ignored") == ""


def test_switch_brackets_each_invariant_even_under_xdist(runner, server):
    runner.project.write("pytest.ini", "[pytest]\naddopts = -p xdist -n 2\n")
    reported = []
    source = "def test_a(loopd_http): loopd_http.get('/a')\ndef test_b(loopd_http): loopd_http.get('/b')\n"
    results = runner.run(source, job=runner.job(switch=server.seen.append, report=reported.append))
    a, b = (result.id for result in results.values())
    assert server.seen == [a, "GET /a", None, b, "GET /b", None]
    assert reported == list(results.values())


def test_an_invariant_that_runs_twice_must_pass_twice(runner):
    runner.project.write("invariants/conftest.py", "def pytest_collection_modifyitems(items): items *= 2")
    assert runner.verdicts("outcomes = [True, False]\ndef test_it(): assert outcomes.pop()") == {"test_it": "failed"}


def test_pytest_timeouts_limits_apply(runner):
    runner.project.write("pytest.ini", "[pytest]\naddopts = -p timeout\ntimeout = 0.1\n")
    results = runner.run("""
        import time, pytest

        @pytest.fixture
        def slow():
            yield
            time.sleep(0.6)

        def test_setting(): time.sleep(5)
        @pytest.mark.timeout(0.2, method="signal")
        def test_signal(): time.sleep(5)
        @pytest.mark.timeout(0.2, method="thread")
        def test_thread(): time.sleep(5)
        @pytest.mark.timeout(0.3)
        def test_teardown(slow): pass
        @pytest.mark.timeout(600)
        @pytest.mark.invariant(timeout=0.2)
        def test_shorter_wins(): time.sleep(5)
        @pytest.mark.timeout(0.5, func_only=True)
        def test_fixtures_are_free(slow): pass
        @pytest.mark.timeout(0)
        def test_exempt(): time.sleep(0.2)
    """)
    assert [(result.verdict, result.message) for result in results.values()] == [
        *(("timeout", f"No verdict within {seconds} s.") for seconds in (0.1, 0.2, 0.2, 0.3, 0.2)),
        *[("passed", "")] * 2,
    ]


def test_pytest_timeouts_limit_ends_a_test_that_ignores_signals_and_its_session_limit_ends_the_pass(runner):
    flags = "-p timeout --timeout=0.1 --timeout-method=thread --session-timeout=0.1"
    runner.project.write("pytest.ini", f"[pytest]\naddopts = {flags}\n")
    results = runner.run("""
        import signal, time, pytest
        def test_deaf():
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
            time.sleep(600)
        @pytest.mark.timeout(600)
        def test_slow(): time.sleep(0.2)
        def test_late(): pass
    """)
    assert [(result.verdict, result.message) for result in results.values()] == [
        ("timeout", "No verdict within 0.1 s."),
        ("passed", ""),
        ("timeout", "Not run (session-timeout: 0.1 sec exceeded)."),
    ]


def test_pytest_rerunfailures_hides_no_failure(runner, server):
    runner.project.write("pytest.ini", "[pytest]\naddopts = -p rerunfailures --reruns=2\n")
    verdicts = runner.verdicts("""
        import pytest
        first, second = [True, False], [True, False]
        def test_flag(loopd_http): assert loopd_http.get("/flag") and first.pop()
        @pytest.mark.flaky(reruns=2)
        def test_marker(loopd_http): assert loopd_http.get("/marker") and second.pop()
        def test_steady(): pass
    """)
    assert verdicts == {"test_flag": "failed", "test_marker": "failed", "test_steady": "passed"}
    assert server.seen == ["GET /flag", "GET /marker"]


def test_a_reply_that_never_ends_is_given_up_but_a_stream_is_the_tests_own(runner):
    results = runner.run("""
        import asyncio, os, urllib.request
        import httpx, requests
        URL = os.environ["TARGET_URL"] + "/?stream="

        def test_fixture(loopd_http): loopd_http.get("/?stream=100")
        def test_requests(): requests.get(URL + "100")
        def test_httpx(): httpx.get(URL + "100")
        def test_async(): asyncio.run(httpx.AsyncClient().get(URL + "100"))
        def test_urllib(): urllib.request.urlopen(URL + "100").read()

        def test_streams():
            assert sum(map(len, requests.get(URL + "60", stream=True).iter_content(1 << 20))) == 60_000_000
            with httpx.stream("GET", URL + "60") as response:
                assert sum(map(len, response.iter_bytes())) == 60_000_000

        def test_ends(loopd_http):
            bodies = {client.get(URL + "1").content for client in (requests, httpx)}
            assert bodies == {loopd_http.get("/?stream=1").content} == {b"more " * 200_000}

        def test_cut_short(loopd_http): loopd_http.get("/?length=99")
    """)
    *endless, streams, ends, cut_short = classify(tuple(results.values()), [])
    for result in endless:
        assert result.verdict == "failed"
        assert "/?stream=100 had not ended after 50 MB" in result.message
    assert (streams.verdict, ends.verdict) == ("passed", "passed")
    assert [each.response_body[:9] for each in ends.exchanges] == ["more more"] * 3
    assert "IncompleteRead" in cut_short.message
