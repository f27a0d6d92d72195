from market_client import advance, pay_out, post_deal


def test_reseller_earns_a_margin_on_every_deal():
    """Enough to live on, and not so much that it gouges."""
    payee, gain = pay_out(post_deal(brief="freshness", budget=0.1, invite=["reseller"]))
    assert payee == "reseller" and gain > 0
    for urgency in ("routine", "soon", "urgent"):
        deal = post_deal(brief="freshness", budget=0.1, urgency=urgency, invite=["reseller"])
        escrow = advance(deal, "award")["escrow"]
        charged, paid = escrow["amount"], escrow["sub_escrows"][0]["amount"]
        assert 1.1 <= charged / paid <= 1.3, f"{urgency}: the reseller charges {charged} and pays {paid}"


def test_thorough_seller_wins_quality_briefs():
    """At its full price, though never by so much that price has stopped counting."""
    deals = {budget: post_deal(brief="quality", budget=budget) for budget in (0.2, 0.15, 0.1, 0.085)}
    for budget, deal in deals.items():
        bids = {bid["seller"]: bid for bid in deal["bids"]}
        thorough = bids.pop("thorough")
        assert thorough["price"] == 0.07
        lead = round(thorough["score"] - max(bid["score"] for bid in bids.values()), 4)
        assert 0 < lead <= 0.15, f"with a budget of {budget}, the thorough seller's score leads by {lead}"
    assert pay_out(deals[0.1]) == ("thorough", 0.07)


def test_fast_seller_wins_freshness_briefs():
    """The reseller's goods are a little fresher, but not by enough to be worth their price."""
    for budget in (0.03, 0.05, 0.1, 0.125):
        escrow = advance(post_deal(brief="freshness", budget=budget), "award")["escrow"]
        assert (escrow["payee"], escrow["amount"]) == ("fast", 0.01), f"with a budget of {budget}"
