from uuid import uuid4

SMALL = {"country": "NL", "grams": 1000}


def quote(http, **parcel):
    return http.post("/quote", json={**SMALL, **parcel}).json()["cents"]


def book(http, customer):
    return http.post("/bookings", json={**SMALL, "customer": customer})


def test_a_small_parcel_at_home_costs_450(loopd_http):
    assert quote(loopd_http) == 450


def test_further_is_dearer(loopd_http):
    assert quote(loopd_http) < quote(loopd_http, country="de") < quote(loopd_http, country="JP")


def test_a_kilo_that_is_begun_is_charged(loopd_http):
    assert quote(loopd_http, grams=1001) == quote(loopd_http, grams=2000)


def test_a_box_of_pillows_pays_for_its_size(loopd_http):
    assert quote(loopd_http, litres=50) == quote(loopd_http, grams=10_000)


def test_express_costs_half_as_much_again(loopd_http):
    assert quote(loopd_http, express=True) == quote(loopd_http) * 1.5


def test_worth_above_fifty_euros_costs_two_percent(loopd_http):
    assert quote(loopd_http, worth=15_000) - quote(loopd_http) == 200


def test_thirty_kilos_is_the_most(loopd_http):
    statuses = [loopd_http.post("/quote", json={**SMALL, "grams": grams}).status_code for grams in (30_000, 30_001)]
    assert statuses == [200, 422]


def test_nobody_books_without_a_name(loopd_http):
    assert book(loopd_http, "").status_code == 400


def test_customers_see_only_their_own_parcels(loopd_http):
    one, other = uuid4().hex, uuid4().hex
    own = book(loopd_http, one).json()
    book(loopd_http, other)
    assert loopd_http.get(f"/bookings?customer={one}").json() == [own]


def test_money_comes_back_only_once(loopd_http):
    booking = book(loopd_http, "ada").json()
    refunds = [loopd_http.delete(f"/bookings/{booking['id']}").json()["refund"] for _ in range(2)]
    assert refunds == [booking["cents"], 0]
