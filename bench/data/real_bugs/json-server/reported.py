from client import get


def test_a_shortcut_keeps_its_filter():
    assert [row["id"] for row in get("/bargains").json()] == [7]


def test_a_search_term_may_be_sent_twice():
    answer = get("/books?q=ferry&q=ferry")
    assert answer.status_code == 200
    assert [row["id"] for row in answer.json()] == [7]


def test_a_filter_passes_over_empty_values():
    answer = get("/books?series=Almanac")
    assert answer.status_code == 200
    assert [row["id"] for row in answer.json()] == [5]


def test_two_prices_can_be_left_out():
    assert [row["id"] for row in get("/books?price_ne=20&price_ne=30").json()] == [1, 3, 4, 7]
