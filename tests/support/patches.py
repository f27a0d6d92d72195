"""Replies for the shop's broken total."""

from tests.support.project import BAD_TOTAL, GOOD_TOTAL
from tests.support.provider import patch

FIX = patch("shop.py", BAD_TOTAL, GOOD_TOTAL, "Add shipping to the total", "The fee was subtracted.")


def useless(number=1):
    """Passes the gate, and mends nothing."""
    return patch("shop.py", BAD_TOTAL, f"{BAD_TOTAL}  # try {number}")


def after(action, reply=FIX):
    """Does something while the provider is thinking."""

    def think(_request):
        action()
        return reply

    return think
