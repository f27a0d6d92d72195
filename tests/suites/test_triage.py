import pytest

from loopd.results import Exchange, Result
from loopd.suites.triage import classify, lost_connection, retry_after

PASSED = Result("other", "passed", exchanges=(Exchange("GET", "/", 200),))
START = 'Traceback (most recent call last):\n  File "shop.py", line 429, in total\n    if status == 503:\n'
LIMITED = START + "requests.exceptions.HTTPError: 429 Client Error: Too Many Requests for url: http://x\n"
CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"


def failure(*statuses, message="assert 1 == 2", body="", error="", log=""):
    exchanges = tuple(Exchange("GET", "/", status, response_body=body, error=error) for status in statuses)
    return Result("it", "failed", message, exchanges=exchanges, log=log)


def verdicts(*results, patterns=()):
    return [result.verdict for result in classify(results, patterns)]


@pytest.mark.parametrize(
    "result",
    [
        *(failure(200, status) for status in (429, 502, 503, 504)),
        failure(None, error="ConnectError: gaierror: [Errno -2] Name or service not known"),
        failure(None, error="SSLError: SSLCertVerificationError: [SSL: CERTIFICATE_VERIFY_FAILED]"),
        failure(500, body='{"error": "upstream answered 429"}'),
        failure(500, body='{"error": "upstream 503"}'),
        failure(500, log=LIMITED),
        failure(500, log=LIMITED + DURING + START + "RuntimeError: no quote\n"),
        failure(500, log=START + "urllib.error.URLError: <urlopen error [Errno 111] Connection refused>\n"),
        failure(500, log=START + "openai.RateLimitError: slow down\n"),
        failure(500, log="TypeError: fetch failed\n  [cause]: Error: connect ECONNREFUSED 127.0.0.1:5432"),
        failure(message="Error: getaddrinfo ENOTFOUND staging.invalid"),
        failure(500, log=START + "ConnectionRefusedError: x\n" + CAUSED + START + "ValueError: no quote\n"),
        failure(500, log="dial tcp 127.0.0.1:5432: connect: connection refused"),
        failure(message="curl: (7) Failed to connect to localhost port 80 after 0 ms"),
        failure(message="TypeError: fetch failed\n  [cause]: ConnectTimeoutError: Connect Timeout Error"),
        failure(message="AxiosError: Request failed with status code 429"),
        failure(message="expected 503 to be 404\n> expect(response.status).toBe(404)"),
        failure(message="curl: (22) The requested URL returned error: 502"),
        failure(message="500 !== 200\n> assert.equal(response.status, 200)", log=LIMITED),
    ],
)
def test_infrastructure(result):
    assert verdicts(result, PASSED) == ["infra", "passed"]


@pytest.mark.parametrize(
    "result",
    [
        failure(429, 200),
        failure(503, 200, message="assert 503 == 200\n> assert total == 200"),
        failure(200, message="assert 200 == 429\n> assert response.status_code == 429"),
        failure(200, body="connection refused", log=LIMITED),
        failure(500, log=START + "KeyError: 429\n"),
        failure(500, log=LIMITED + START + "ZeroDivisionError: division by zero\n"),
        failure(500, log=LIMITED + DURING + START + "NameError: name 'fallbak' is not defined\n"),
        failure(500, log='"GET /earlier HTTP/1.1" 503 Service Unavailable\n"GET / HTTP/1.1" 500 -'),
        failure(500, log="status 429\nTypeError: x is undefined\n    at total (shop.js:503:1)"),
        failure(500, body='{"order": 502}'),
        failure(None, error="ConnectionError: RemoteDisconnected: Remote end closed connection without response"),
        failure(None, error="ReadTimeout: timed out"),
        failure(401),
        failure(message="assert 429 == 430"),
        failure(message="expected 503 to be 200\n> expect(order.total).toBe(200)"),
        failure(message="expected 200 to be 429\n> expect(response.status).toBe(429) // HTTP 429"),
        failure(message="Error at shop.js line 429"),
        failure(500, log=START + "FileNotFoundError: [Errno 2] No such file or directory: 'rates.json'\n"),
        failure(500, log=START + "shop.errors.RouteNotFound: no such route\n"),
        failure(500, log=START + "ModuleNotFoundError: No module named 'rates'\n"),
        failure(500, log="java.io.FileNotFoundException: rates.json"),
        failure(500, log="Error: bad option connectTimeout, or ReconnectTimeout"),
        failure(500, log=START + "NameError: name 'ConnectTimeout' is not defined\n"),
        failure(500, log=START + "ImportError: cannot import name 'RateLimitError' from 'openai'\n"),
        failure(500, log=START + "ValueError: unknown status 503\n"),
        failure(500, log=START + "RuntimeError: connection refused for a banned user\n"),
        failure(500, body='{"error": "Failed to connect to the order its coupon"}'),
        failure(500, body="<title>KeyError: 'x'</title>\n<pre>except ConnectionRefusedError:</pre>"),
        failure(500, body="No route to host", log=START + "KeyError: 'host'\n"),
        failure(message="Error: PageNotFound"),
        failure(message="AssertionError: expected 'connection refused' to be 'ok'"),
        failure(message='expect(received).toBe(expected)\nExpected: "ENOTFOUND"\nReceived: "ok"'),
    ],
)
def test_the_codes_own_fault(result):
    assert verdicts(result, PASSED) == ["failed", "passed"]


def test_denial_is_infrastructure_only_when_nothing_gets_through():
    expects_denial = Result("anonymous", "passed", exchanges=(Exchange("GET", "/", 401),))
    assert verdicts(failure(401), failure(403, 401), expects_denial, Result("offline", "passed"))[:2] == ["infra"] * 2
    assert verdicts(failure(401), failure(200, 401)) == ["failed", "failed"]
    told = failure(message="expected 401 to be 200\n> expect(response.status).toBe(200)")
    assert verdicts(told, told) == ["infra", "infra"]
    assert verdicts(told, Result("other", "passed")) == ["failed", "passed"]


def test_a_users_pattern_applies_to_failures_only():
    results = failure(200, body="quota spent"), failure(500, log="quota spent"), Result("it", "timeout", "quota spent")
    assert verdicts(*results, failure(200), patterns=["quota sp.nt"]) == ["infra", "infra", "timeout", "failed"]


def test_retry_after_is_none_unless_a_server_asked():
    assert retry_after(classify((failure(429),), ())) is None


def test_a_lost_connection_is_known_from_text_too():
    assert lost_connection(failure(message="fetch failed: SocketError: other side closed"))
    assert not lost_connection(failure(200, message="assert 'connection reset' == ''"))
