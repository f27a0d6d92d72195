"""How the buyer chooses among bids."""

from dataclasses import replace

from sellers import Bid

FIT_WEIGHT = 0.68
PRICE_WEIGHT = 0.32


def score(bid: Bid, budget: float) -> float:
    saving = 1 - bid.price / budget
    return round(FIT_WEIGHT * bid.fit + PRICE_WEIGHT * saving, 4)


def rank(bids: list[Bid], budget: float) -> list[Bid]:
    """The bids within the budget, best first."""
    scored = [replace(bid, score=score(bid, budget)) for bid in bids if bid.price <= budget]
    return sorted(scored, key=lambda bid: bid.score, reverse=True)
