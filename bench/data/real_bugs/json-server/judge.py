from client import get


def test_a_shortcut_keeps_its_filter():
    assert [row["name"] for row in get("/kenyan").json()] == ["Field Notes"]


def test_a_search_term_may_be_sent_twice():
    assert [row["id"] for row in get("/authors?q=harbour&q=harbour").json()] == [2]


def test_a_filter_passes_over_empty_values():
    assert [row["id"] for row in get("/books?series_like=^R").json()] == [1, 4]


def test_two_prices_can_be_left_out():
    assert [row["id"] for row in get("/authors?country_ne=NO&country_ne=KE").json()] == [2]
    assert [row["id"] for row in get("/authors?country=NO&country=KE").json()] == [1, 3]
