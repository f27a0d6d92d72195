"""The commits that follow the market's first. Three of them each break an invariant."""

from typing import NamedTuple


class Replacement(NamedTuple):
    file: str
    old: str
    new: str


LOW_ESTIMATE = Replacement("reseller.py", '"urgent": 0.043', '"urgent": 0.025')
EVEN_WEIGHTS = Replacement(
    "buyer.py", "FIT_WEIGHT = 0.68\nPRICE_WEIGHT = 0.32", "FIT_WEIGHT = 0.50\nPRICE_WEIGHT = 0.50"
)
UNPAID_SUPPLIER = Replacement("escrow.py", "sub_escrow.release()", 'sub_escrow.move_to("released")')
FAULTS = (LOW_ESTIMATE, EVEN_WEIGHTS, UNPAID_SUPPLIER)

# The edits of each commit, by its subject, oldest first.
COMMITS = {
    "Describe the port option": [
        Replacement("app.py", "default=8000)", 'default=8000, help="the port to listen on")'),
    ],
    "Refresh the reseller's cost estimates": [
        LOW_ESTIMATE,
        Replacement("reseller.py", "-> float:\n", '-> float:\n    """The estimated cost, with the markup on top."""\n'),
    ],
    "Simplify the buyer's weights": [
        EVEN_WEIGHTS,
    ],
    "Say what the deal book holds": [
        Replacement("deals.py", "book: dict[int, Deal] = {}", "book: dict[int, Deal] = {}  # every deal, by its id"),
    ],
    "Tidy the escrow's states": [
        UNPAID_SUPPLIER,
        Replacement(
            "escrow.py", "state: str) -> None:\n", 'state: str) -> None:\n        """Take one step, or refuse."""\n'
        ),
    ],
    "Explain the wholesaler's price": [
        Replacement("wholesaler.py", "LIST_PRICE = 0.02", "LIST_PRICE = 0.02  # for a routine order"),
    ],
}
