"""Who sells, how well each fits a brief, and what each asks."""

from dataclasses import dataclass

import reseller

BRIEFS = ("quality", "freshness")
SELLERS = {
    "thorough": {"quality": 0.95, "freshness": 0.4},
    "fast": {"quality": 0.6, "freshness": 0.9},
    "reseller": {"quality": 0.55, "freshness": 0.95},
}
FIXED_PRICES = {"thorough": 0.07, "fast": 0.01}


@dataclass
class Bid:
    seller: str
    fit: float
    price: float
    score: float = 0


def asking_price(seller: str, urgency: str) -> float:
    return reseller.price(urgency) if seller == "reseller" else FIXED_PRICES[seller]


def bids(invited: list[str], brief: str, urgency: str) -> list[Bid]:
    return [Bid(name, fits[brief], asking_price(name, urgency)) for name, fits in SELLERS.items() if name in invited]
