"""One notice, posted by a process of its own, which can be cut off and leaves no TLS in the daemon's memory.

The URL is a secret: it comes on stdin, and no error's own text is shown.
"""

import json
import signal
import sys

import httpx
import tenacity

ATTEMPTS = 3
ATTEMPT_SECONDS = 8


def main() -> None:
    order = json.load(sys.stdin)
    signal.alarm(order["seconds"])  # httpx's own time-outs start anew with each byte
    try:
        _post(order["url"], order["body"])
    except httpx.HTTPStatusError as error:
        sys.exit(f"HTTP {error.response.status_code}")
    except Exception as error:  # a bad proxy variable or host name is not one of httpx's own errors
        sys.exit(type(error).__name__)


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code in (408, 429) or error.response.is_server_error
    return isinstance(error, httpx.TransportError)


@tenacity.retry(
    retry=tenacity.retry_if_exception(_is_transient),
    wait=tenacity.wait_exponential(),
    stop=tenacity.stop_after_attempt(ATTEMPTS),
    reraise=True,
)
def _post(url: str, body: object) -> None:
    with httpx.stream("POST", url, json=body, timeout=ATTEMPT_SECONDS) as response:
        response.raise_for_status()


if __name__ == "__main__":
    main()
