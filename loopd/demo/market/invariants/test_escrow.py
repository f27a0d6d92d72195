from market_client import advance, balance, client, pay_out, post_deal
from pytest import approx

WHOLESALE_TARIFF = {"routine": 0.02, "soon": 0.023, "urgent": 0.043}


def test_no_release_before_delivery():
    """After delivery the money is released, once."""
    for seller in ("thorough", "fast", "reseller"):
        deal = post_deal(brief="quality", budget=0.1, invite=[seller])
        release = f"/deals/{deal['id']}/release"
        assert client.post(release).status_code == 409, "released while only posted"
        advance(deal, "award")
        assert client.post(release).status_code == 409, "released while only awarded"
        advance(deal, "deliver")
        assert client.post(release).status_code == 200
        assert client.post(release).status_code == 409, "released twice"
    assert pay_out(post_deal(brief="quality", budget=0.1, invite=["fast"])) == ("fast", 0.01)


def test_release_settles_every_sub_escrow():
    """The wholesaler gets its tariff, no more and no less, and the reseller keeps the rest."""
    for urgency, tariff in WHOLESALE_TARIFF.items():
        wholesaler_had, reseller_had = balance("wholesaler"), balance("reseller")
        deal = post_deal(brief="freshness", budget=0.1, urgency=urgency, invite=["reseller"])
        escrow = advance(deal, "award", "deliver", "release")["escrow"]
        assert [sub_escrow["state"] for sub_escrow in escrow["sub_escrows"]] == ["released"]
        assert balance("wholesaler") - wholesaler_had == approx(tariff)
        assert balance("reseller") - reseller_had == approx(escrow["amount"] - tariff)
