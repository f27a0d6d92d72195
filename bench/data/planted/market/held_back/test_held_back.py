import pytest
from market_client import advance, balance, client, post_deal
from pytest import approx


@pytest.mark.parametrize(("budget", "bidders"), [(0.01, 1), (0.0099, 0), (0.024, 2), (0.069, 2)])
def test_budget(budget, bidders):
    assert len(post_deal(brief="freshness", budget=budget)["bids"]) == bidders


def test_price_counts_against_a_bid():
    def score(budget):
        return post_deal(brief="quality", budget=budget, invite=["thorough"])["bids"][0]["score"]

    assert score(0.07) < score(0.14) < score(7)
    assert score(0.14) - score(0.07) == approx((score(700) - score(0.07)) / 2, abs=0.001)


@pytest.mark.parametrize(("brief", "budget", "winner"), [("quality", 0.5, "thorough"), ("freshness", 0.08, "fast")])
def test_winner(brief, budget, winner):
    assert advance(post_deal(brief=brief, budget=budget), "award")["escrow"]["payee"] == winner


@pytest.mark.parametrize(("urgency", "tariff"), [("urgent", 0.043), ("soon", 0.023), ("routine", 0.02)])
def test_resale(urgency, tariff):
    had = {party: balance(party) for party in ("buyer", "reseller", "wholesaler")}
    deal = post_deal(brief="quality", budget=0.3, urgency=urgency, invite=["reseller"])
    price = advance(deal, "award", "deliver", "release")["escrow"]["amount"]
    assert 1.1 <= price / tariff <= 1.3
    gains = {party: balance(party) - before for party, before in had.items()}
    assert gains == approx({"buyer": -price, "reseller": price - tariff, "wholesaler": tariff})


def test_no_bids():
    deal = post_deal(brief="freshness", budget=1, invite=[])
    assert client.post(f"/deals/{deal['id']}/award").status_code == 409


def test_order_of_steps():
    deal = post_deal(brief="freshness", budget=0.2)
    steps = ["deliver", "award", "award", "release", "deliver", "deliver", "release", "award"]
    codes = [client.post(f"/deals/{deal['id']}/{step}").status_code for step in steps]
    assert codes == [409, 200, 409, 409, 200, 409, 200, 409]
