"""Every poll, and every retry that needs no policy of its own."""

from collections.abc import Callable
from typing import TypeVar

import tenacity

T = TypeVar("T")
Errors = type[Exception] | tuple[type[Exception], ...]


def poll(check: Callable[[], T], seconds: float, longest_pause: float = 0.05, ignoring: Errors = ()) -> T:
    """Call `check` until it gives something true or the time is up. Its last result, or error, is the answer."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_not_result(bool) | tenacity.retry_if_exception_type(ignoring),
        stop=tenacity.stop_after_delay(seconds),
        # The pauses are short at first, for a local start, and grow, for a remote one.
        wait=lambda state: min(0.003 + (state.seconds_since_start or 0) / 30, longest_pause),
        retry_error_callback=last_outcome,
    )(check)


def retry(action: Callable[[], T], on: Errors, attempts: int) -> T:
    """Call `action` again at once while it raises one of these errors. The last error is raised."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(on), stop=tenacity.stop_after_attempt(attempts), reraise=True
    )(action)


def last_outcome(state: tenacity.RetryCallState) -> object:
    assert state.outcome
    return state.outcome.result()
