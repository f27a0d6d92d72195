from loopd.redaction import MARK, Redactor
from loopd.results import Exchange, Result
from loopd.steps.exchanges import attribute, with_exchanges, without_secrets
from loopd.traffic.calls import Call, HttpReply, HttpRequest

ORIGIN = "http://127.0.0.1:1"


def call(at, path="/", body=b"", headers=()):
    return Call(HttpRequest("GET", path, headers), HttpReply(200, (), body), ORIGIN, at=at)


def ran(name, started, ended, **more):
    return Result(name, "failed", started=started, ended=ended, **more)


def paths(result, calls, results=(), source=""):
    shown = with_exchanges(result, attribute(calls, (result, *results)), lambda _: source)
    return [exchange.url.removeprefix(ORIGIN) for exchange in shown.exchanges]


def test_a_call_belongs_to_the_one_invariant_that_was_running():
    results = (ran("a", 2, 6), ran("b", 4, 8), ran("secret", 7, 10, hidden=True))
    tied = [(each.invariant, each.hidden) for each in attribute([call(at) for at in (1, 3, 5, 7.5, 9)], results)]
    assert tied == [("", True), ("a", False), ("", False), ("", True), ("secret", True)]


def test_a_visible_failure_gets_no_call_that_a_hidden_invariant_may_have_made():
    together = (ran("b", 1, 9), ran("c", 1, 9), ran("secret", 1, 9, hidden=True))
    assert paths(ran("a", 1, 9), [call(5)], together[:2]) == ["/"]
    assert paths(ran("a", 1, 9), [call(5)], together) == []


def test_where_calls_cannot_be_tied_a_failure_gets_those_that_its_test_names():
    calls = [call(2, "/total?price=7"), call(3, "/total?price=8"), call(4, "/greeting?name=Ada"), call(5, "//[")]
    shown = paths(ran("a", 1, 9), calls, [ran("b", 1, 9)], "await fetch(`${url}/total?price=7`)")
    assert shown == ["/total?price=8", "/total?price=7"]


def test_pytests_own_exchanges_are_not_doubled_but_another_clients_are_added():
    own = (Exchange("GET", "http://upstream.test/x"), Exchange("GET", f"{ORIGIN}/a"))
    result = ran("a", 1, 9, exchanges=own, exchange_count=2)
    assert paths(result, [call(2, "/a")]) == ["http://upstream.test/x", "/a"]
    assert paths(result, [call(2, "/a"), call(3, "/by-boto")]) == ["http://upstream.test/x", "/a", "/by-boto"]


def test_clean_up_after_a_failure_is_left_out_whichever_client_did_it():
    calls = [call(2, "/a"), call(6, "/clean-up")]
    seen_by_pytest = (Exchange("GET", f"{ORIGIN}/a#top"),)
    assert paths(ran("a", 1, 9, exchanges=seen_by_pytest, exchanges_until=5), calls) == ["/a#top"]
    assert paths(ran("a", 1, 9, exchanges_until=5), calls) == ["/a"]


def test_a_failure_keeps_its_last_ten_calls_with_a_long_reply_whole():
    calls = attribute([call(2 + n, f"/{n}", b"word " * 10_000) for n in range(30)], (ran("a", 1, 99),))
    (result,) = without_secrets((with_exchanges(ran("a", 1, 99), calls, str),), calls, set(), Redactor())
    assert [each.url for each in result.exchanges] == [f"{ORIGIN}/{n}" for n in range(20, 30)]
    assert len(result.exchanges[-1].response_body) == 50_000 and len(result.exchanges[0].response_body) < 4100


def test_a_credential_of_the_traffic_is_redacted_where_it_has_no_name_and_in_later_passes():
    calls = [call(2, headers=(("x-api-key", "plum-tart-99"), ("x-tenant", "acme-north-1")))]
    login = Exchange("POST", "/login", 200, '{"password": "plum"}')
    failure = ran("a", 1, 9, message="plum-tart-99 of acme-north-1", log="no key plum-tart-99", exchanges=(login,))
    credentials = set()
    for recorded in (calls, []):
        (shown,) = without_secrets((failure,), recorded, credentials, Redactor())
        assert (shown.message, shown.log) == (f"{MARK} of acme-north-1", f"no key {MARK}")
        assert shown.exchanges[0].request_body == f'{{"password": "{MARK}"}}'
