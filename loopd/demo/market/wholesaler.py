"""The wholesaler sells to the reseller only. Its price rises with urgency."""

LIST_PRICE = 0.02
RUSH_FACTORS = {"routine": 1, "soon": 1.15, "urgent": 2.15}
URGENCIES = tuple(RUSH_FACTORS)


def price(urgency: str) -> float:
    return round(LIST_PRICE * RUSH_FACTORS[urgency], 4)
