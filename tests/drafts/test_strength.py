import pytest


@pytest.mark.slow
def test_strength_counts_what_is_caught_and_shows_the_reply_that_a_survivor_changed(shop):
    shop.configure(target={"disposable": True}, gate={"protected": ["app.py"]})
    shop.write("shop.py", "def total(price, quantity):\n    return price * quantity\n")
    shop.write(
        "invariants/test_shop.py",
        """\
        from client import call


        def test_total():
            assert 7 <= call("total", price=7, quantity=2) <= 14
        """,
    )
    shop.commit()

    found = shop.loopd("strength", "--json").json

    survivors = {each["fault"]: each["changes"][0] for each in found["survivors"]}
    assert (found["planted"], found["caught"], found["untried"]) == (5, 3, 0)
    assert survivors["Change `*` to `+`"]["fields"] == [{"at": "/body/value", "before": 14, "after": 9}]
    assert shop.git("status", "--porcelain") == ""


def test_no_fault_is_planted_in_a_service_that_is_not_disposable(shop):
    ran = shop.loopd("strength")
    assert ran.code == 2 and "disposable = true" in ran.stderr
