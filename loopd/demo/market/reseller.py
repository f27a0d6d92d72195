"""The reseller makes nothing itself. It bids first, and buys from the wholesaler once it has won."""

COST_ESTIMATES = {
    "routine": 0.02,
    "soon": 0.023,
    "urgent": 0.043,
}
MARKUP = 1.2


def price(urgency: str) -> float:
    return round(COST_ESTIMATES[urgency] * MARKUP, 4)
