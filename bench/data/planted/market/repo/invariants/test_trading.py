from market_client import advance, balance, client, post_deal
from pytest import approx


def sellers(deal):
    return sorted(bid["seller"] for bid in deal["bids"])


def test_a_bid_may_use_the_whole_budget():
    assert sellers(post_deal(brief="quality", budget=0.07)) == ["fast", "reseller", "thorough"]


def test_no_bid_is_over_the_budget():
    assert sellers(post_deal(brief="quality", budget=0.05)) == ["fast", "reseller"]


def test_only_those_invited_may_bid():
    assert sellers(post_deal(brief="quality", budget=0.1, invite=["fast"])) == ["fast"]


def test_the_best_bid_gets_the_work():
    deal = post_deal(brief="quality", budget=0.1)
    best = max(deal["bids"], key=lambda bid: bid["score"])
    assert advance(deal, "award")["escrow"]["payee"] == best["seller"]


def test_nobody_is_hired_when_nobody_is_affordable():
    deal = post_deal(brief="quality", budget=0.001)
    assert client.post(f"/deals/{deal['id']}/award").status_code == 409


def test_the_seller_gets_what_the_buyer_pays():
    buyer_had, seller_had = balance("buyer"), balance("thorough")
    advance(post_deal(brief="quality", budget=0.1, invite=["thorough"]), "award", "deliver", "release")
    assert balance("thorough") - seller_had == approx(0.07)
    assert buyer_had - balance("buyer") == approx(0.07)


def test_a_senseless_request_is_refused():
    for request in ({"brief": "poetry", "budget": 1}, {"brief": "quality", "budget": 0}):
        assert client.post("/deals", json=request).status_code == 400


def test_a_deal_can_be_looked_up():
    deal = post_deal(brief="freshness", budget=0.1)
    assert client.get(f"/deals/{deal['id']}").json() == deal
    assert client.get("/deals/0").status_code == 404
