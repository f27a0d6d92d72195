"""Tell a broken environment from broken code, by the results alone."""

import re
from collections.abc import Sequence
from dataclasses import replace

from loopd.results import UNLOADED, Exchange, Result, Results


def _signs(names: str, phrases: str) -> re.Pattern[str]:
    """Match whole words only, and the names of errors in their own case."""
    return re.compile(rf"(?<![\w-])(?:{names}|(?i:{phrases}))(?!\w)")


_REFUSED = _signs(
    "ConnectionRefusedError|ECONNREFUSED|(?:net::)?ERR_CONNECTION_REFUSED",
    r"connection refused(?! [a-z])|All connection attempts failed|Failed to connect to \S+(?::| port )\d+",
)
_DROPPED = _signs(
    "ConnectionResetError|ECONNRESET|RemoteDisconnected|UND_ERR_SOCKET|BrokenPipeError|EPIPE|IncompleteRead",
    "connection reset|Server disconnected|socket hang up|other side closed|Empty reply from server"
    "|peer closed connection|closed connection without response",
)
_UNREACHABLE = {
    "connection refused": _REFUSED,
    "DNS failure": _signs(
        "gaierror|NameResolutionError|ENOTFOUND|EAI_AGAIN",
        "Name or service not known|nodename nor servname|failure in name resolution|Could not resolve host"
        "|No address associated with hostname",
    ),
    "TLS failure": _signs(
        r"SSL(?:CertVerification|EOF)?Error|\[SSL[:\]]|CERTIFICATE_VERIFY_FAILED|CERT_HAS_EXPIRED|ERR_(?:TLS|SSL)_\w+"
        r"|(?:DEPTH_ZERO_)?SELF_SIGNED_CERT(?:_IN_CHAIN)?|UNABLE_TO_VERIFY_LEAF_SIGNATURE",
        "self.signed certificate|SSL certificate problem",
    ),
    "host unreachable": _signs(
        r"ConnectTimeout(?:Error|Exception)?|EHOSTUNREACH|ENETUNREACH", "No route to host|Network is unreachable"
    ),
}
NOT_INSTALLED = "Install what is missing"  # a suite says this of an import that is not the repo's own
_BUSY = (429, 502, 503, 504)
_DENIED = (401, 403)
_PHRASES = (
    "Too Many Requests|Bad Gateway|Service (?:Temporarily )?Unavailable|Gateway Time-?out|Unauthorized|Forbidden"
    "|Internal Server Error|Client Error|Server Error"
)
# A number is a status only where the words around it say so.
_STATUS = re.compile(
    rf"\b([45]\d\d)\W{{1,3}}(?:{_PHRASES})|<Response \[([45]\d\d)"
    r"|\b(?:HTTP(?:/[\d.]+| Error|Error)?|status(?:[ _]?code)?|error code|returned error"
    r"|(?:answered|responded|replied)(?: with)?|upstream[a-z ]{0,30}?)[\"']?[ :=]{1,3}([45]\d\d)\b(?![.,]\d| but got)",
    re.IGNORECASE,
)
# How runners word a comparison of the status that came with the one that was wanted.
_COMPARED = re.compile(
    r"(?:assert |expected |^\s*)([45]\d\d) (?:==|!==?|to (?:be|equal|deeply equal|strictly equal)) [2-5]\d\d\b"
    r"|assert ([45]\d\d) in [(\[{]20[0-6]\b|assert 20[0-6] == ([45]\d\d)\n.*where [45]\d\d = "
    r"|Expected: [2-5]\d\d\s+Received: ([45]\d\d)\b|expected [2-5]\d\d \"[\w ]+\", got ([45]\d\d)"
    r"|status code [2-5]\d\d but got ([45]\d\d)\b|expected: ?<[2-5]\d\d> but was: ?<([45]\d\d)>"
    r"|Assert status code\n(?:.*\n){1,8}?.*actual value is <([45]\d\d)>",
    re.MULTILINE,
)
# Lines that quote source code say what the test looks for, not what happened.
_SOURCE_LINE = re.compile(r"^(?:> .*|\s*>?\s*\d+ ?\|.*)$", re.MULTILINE)
_ACCESS_LINE = re.compile(r"\b(?:GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS) /.*")
_OWN_FAULT = re.compile(r"\b(?:Type|Key|Index|Name|Attribute|ZeroDivision|Reference|Range)Error\b(?!: fetch failed)")
# No network raises these, so their text is the code's own, whatever it speaks of.
_OWN_ERROR = re.compile(
    r"\b(?:Type|Key|Index|Name|Attribute|ZeroDivision|Reference|Range|Value|Lookup|UnboundLocal|Import|ModuleNotFound"
    r"|Syntax|FileNotFound|NotImplemented)Error(?=:|\(| at /)(?!: fetch failed).*"
)
_COMPARISON = re.compile(r"\bAssertionError\b|\bERR_ASSERTION\b|^assert |\bexpected .* to |^\s*Expected\b.*:", re.M)
# These are the values that a failed comparison quotes, the lines of its diff, and Playwright's titles.
_COMPARED_TEXT = re.compile(r"""'[^'\n]*'|"[^"\n]*"|^\s*[+-] .*|^.* \u203a .*""", re.MULTILINE)
_ASSERTION = re.compile(r"^(?:In \w+: )?(?:Passed \d+ of .*\n)?(?:assert |AssertionError|Failed: )|^> assert ", re.M)


def classify(results: Results, patterns: Sequence[str]) -> Results:
    """Give the same results, with `infra` for each failure that no patch could mend."""
    denied = _denied_throughout(results)

    def judge(result: Result) -> Result:
        if result.verdict != "failed":
            return result
        reason = _users_reason(result, patterns) or _reason(result)
        if not reason and denied and _was_denied(result):
            reason = "every call was answered 401 or 403, so check the suite's credentials"
        if not reason:
            return result
        return replace(result, verdict="infra", message=f"Infrastructure ({reason}): {result.message}")

    return tuple(map(judge, results))


def classify_in_process(results: Results, patterns: Sequence[str]) -> Results:
    """Do the same for tests that import the code. A status that its own test client got is no sign of an outage."""

    def judge(result: Result) -> Result:
        if result.verdict != "failed":
            return result
        reason = _users_reason(result, patterns) or _unreachable(_met(result))
        if result.id.endswith(UNLOADED) and not result.frames:  # nothing points at the code
            reason = reason or "the runner did not start"
        reason = reason or ("a missing package" if result.unloaded and NOT_INSTALLED in result.message else None)
        return (
            replace(result, verdict="infra", message=f"Infrastructure ({reason}): {result.message}")
            if reason
            else result
        )

    return tuple(map(judge, results))


def retry_after(results: Results) -> float | None:
    """Give the longest wait that a server asked for."""
    last = (result.exchanges[-1] for result in results if result.verdict == "infra" and result.exchanges)
    return max((each.retry_after_seconds for each in last if each.retry_after_seconds is not None), default=None)


def lost_connection(result: Result) -> bool:
    """Tell whether the failure is a connection that was refused, reset or closed without a whole response."""
    if result.verdict in ("passed", "skipped"):
        return False
    text = result.exchanges[-1].error if result.exchanges else ""
    if not text and not (result.exchanges and _ASSERTION.search(result.message)):
        text = _met(result)
    return bool(_REFUSED.search(text) or _DROPPED.search(text))


def _said(result: Result) -> str:
    # A Python traceback quotes source, and adds nothing to the message.
    detail = "" if "Traceback (most recent call last)" in result.detail else result.detail
    return _SOURCE_LINE.sub("", f"{result.message}\n{detail}")


def _met(result: Result) -> str:
    """Give what the failure says of the errors that the test met, without the text that it only handled."""
    said = _OWN_ERROR.sub("", _said(result))
    return _COMPARED_TEXT.sub("", said) if _COMPARISON.search(said) else said


def _users_reason(result: Result, patterns: Sequence[str]) -> str | None:
    texts = [_said(result), result.log]
    texts += [text for last in result.exchanges[-1:] for text in (last.response_body, last.error)]
    matching = (pattern for pattern in patterns if any(re.search(pattern, text) for text in texts))
    return next((f"matches the pattern {pattern}" for pattern in matching), None)


def _unreachable(text: str) -> str | None:
    return next((reason for reason, signs in _UNREACHABLE.items() if signs.search(text)), None)


def _statuses(text: str) -> list[int]:
    return [int("".join(groups)) for groups in _STATUS.findall(text)]


def _compared(result: Result) -> list[int]:
    """List the statuses that came where the failing line wanted another."""
    source = "\n".join(re.findall(r"^> .*", result.message, re.MULTILINE)) or result.message
    if not re.search("status", source, re.IGNORECASE):
        return []
    return [int("".join(groups)) for groups in _COMPARED.findall(_said(result))]


def _statuses_told(result: Result) -> list[int]:
    return _compared(result) or _statuses(_OWN_ERROR.sub("", _said(result)))


def _reason(result: Result) -> str | None:
    if not result.exchanges:
        statuses = _statuses_told(result)
        if reason := _unreachable(_met(result)):
            return reason
        if busy := [status for status in statuses if status in _BUSY]:
            return f"HTTP {busy[0]}"
        return _upstream("", result.log) if 500 in statuses else None
    cause = _cause(result)
    if cause.status is None:
        return _unreachable(cause.error)
    if cause.status in _BUSY and not _was_expected(cause.status, result):
        return f"HTTP {cause.status}"
    return _upstream(cause.response_body, result.log) if cause.status == 500 else None


def _cause(result: Result) -> Exchange:
    """Pick the last exchange, unless the failure names the status of an earlier one and of no later one."""
    told = _statuses_told(result)
    return next((each for each in reversed(result.exchanges) if each.status in told), result.exchanges[-1])


def _was_expected(status: int, result: Result) -> bool:
    """Tell whether the test asked for this very status, and then failed on something else."""
    if status in _compared(result) or re.search(r"HTTP(Status)?Error", result.message):
        return False
    asked = re.findall(r"^(?:> |Asserted earlier: ).*", f"{result.message}\n{result.detail}", re.MULTILINE)
    return any(re.search(rf"==\s*{status}\b|\b{status}\s*==|retry.after", line, re.IGNORECASE) for line in asked)


def _upstream(body: str, log: str) -> str | None:
    # A page that shows the code's own error may quote source too, and with it the errors that this handles.
    error = _last_error(log)
    is_own = _OWN_ERROR.search(body) or _OWN_ERROR.search(error)
    for text in ("" if is_own else body, _OWN_ERROR.sub("", error)):
        if reason := _unreachable(text):
            return f"HTTP 500, and upstream: {reason}"
        if busy := [status for status in _statuses(text) if status in _BUSY]:
            return f"HTTP 500, and upstream: HTTP {busy[0]}"
        if re.search(r"\bRateLimitError\b|Too Many Requests", text):
            return "HTTP 500, and upstream: HTTP 429"
    return None


def _last_error(log: str) -> str:
    """Give the error that ends the last traceback, with its causes, or the log's own words if there is none."""
    *earlier, last = log.split("Traceback (most recent call last):")
    if not earlier:
        faults = list(_OWN_FAULT.finditer(log))
        return _ACCESS_LINE.sub("", log[faults[-1].start() :] if faults else log)
    error = "".join(re.findall(r"^(?:\s*\| )?[A-Za-z_][\w.]*(?::.*)?$", last, re.MULTILINE)[:1])
    link = earlier[-1].rstrip()
    handling = link.endswith("another exception occurred:") and not _OWN_FAULT.search(error)
    if handling or link.endswith("direct cause of the following exception:"):
        return f"{error}\n{_last_error('Traceback (most recent call last):'.join(earlier[-10:]))}"
    return error


def _was_denied(result: Result) -> bool:
    if result.exchanges:
        return all(each.status in _DENIED for each in result.exchanges)
    return result.verdict == "failed" and any(status in _DENIED for status in _statuses_told(result))


def _denied_throughout(results: Results) -> bool:
    ran = [result for result in results if result.verdict in ("passed", "failed", "flaky")]
    # Where calls are recorded, an invariant without any says nothing about the credentials.
    return all(map(_was_denied, [result for result in ran if result.exchanges] or ran))
