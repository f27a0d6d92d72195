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


def test_a_shortcut_keeps_its_filter_and_a_prefix_keeps_the_clients():
    assert [row["id"] for row in get("/api/books?price=20").json()] == [2, 6]
    assert [row["id"] for row in get("/published/2011").json()] == [3]


def test_a_search_term_may_be_sent_twice_in_any_case():
    assert [row["id"] for row in get("/books?q=ROADS&q=ROADS&q=ROADS&price=15").json()] == [4]


def test_a_filter_passes_over_empty_values_with_any_operator():
    assert [row["id"] for row in get("/books?series=Roads&series=Almanac").json()] == [1, 4, 5]
    assert [row["id"] for row in get("/books?series_like=u").json()] == []
    assert {5} <= {row["id"] for row in get("/books?series_ne=Roads").json()} <= {2, 3, 5, 6, 7}


def test_two_prices_can_be_left_out_beside_other_filters():
    assert [row["id"] for row in get("/books?id_ne=1&id_ne=2&id_ne=7&authorId=1&authorId=2").json()] == [4, 5]
    assert [row["id"] for row in get("/books?title_like=winter&title_like=tide").json()] == [1, 5]
