BOB = {"x-token": "bob-token"}


def test_sales_add_up(loopd_http):
    assert loopd_http.get("/reports/sales").text == '{"total":2000}'


def test_every_order_is_listed(loopd_http):
    assert len(loopd_http.get("/orders", headers=BOB).json()) == 2


def test_a_clerk_refunds_an_order(loopd_http):
    assert loopd_http.post("/refunds", json={"order": 1}, headers=BOB).status_code == 201


def test_signing_up_works(loopd_http):
    assert loopd_http.post("/signup", json={"name": "Cy", "password": "hunter22"}).status_code == 201


def test_the_cart_keeps_what_was_added(loopd_http):
    line = {"sku": "tea", "quantity": 250}
    assert loopd_http.post("/cart", json=line).json() == line


def test_a_long_note_is_stored(loopd_http):
    assert loopd_http.post("/notes", json={"text": "a" * 30_000}).status_code == 201


def test_shipping_is_free_from_fifty(loopd_http):
    for _ in range(5):
        assert loopd_http.get("/quote?total=5000").text == '{"shipping":0}'
