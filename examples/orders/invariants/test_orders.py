"""These write to the database and never clean up, since each pass gets a new one."""


def order(http, item, quantity):
    return http.post("/orders", json={"item": item, "quantity": quantity})


def in_stock(http, item):
    return http.get("/stock").json()[item]


def test_an_order_is_charged_at_the_catalogue_price(loopd_http):
    assert order(loopd_http, "mug", 2).json()["total"] == 1390


def test_the_last_teapot_is_sold_only_once(loopd_http):
    assert order(loopd_http, "teapot", 3).status_code == 201
    assert order(loopd_http, "teapot", 1).status_code == 409


def test_cancelling_twice_returns_the_stock_once(loopd_http):
    before = in_stock(loopd_http, "kettle")
    placed = order(loopd_http, "kettle", 2).json()
    loopd_http.delete(f"/orders/{placed['id']}")
    loopd_http.delete(f"/orders/{placed['id']}")
    assert in_stock(loopd_http, "kettle") == before
