def test_a_page_is_as_long_as_was_asked(loopd_http):
    assert len(loopd_http.get("/books?size=150").json()) == 150


def test_search_finds_every_match(loopd_http):
    assert len(loopd_http.get("/search?q=7").json()) == 38


def test_stats_count_the_books(loopd_http):
    assert loopd_http.get("/stats").json().get("books") == 200


def test_a_member_sees_a_loan(loopd_http):
    assert loopd_http.get("/loans/1", headers={"x-token": "bob-token"}).json().get("book") == 7


def test_renewing_adds_the_weeks(loopd_http):
    assert loopd_http.post("/loans/1/renew?weeks=10").json().get("weeks") == 13


def test_a_fine_is_twenty_cents_a_day(loopd_http):
    assert loopd_http.get("/fine?days=3").json() == {"cents": 60}


def test_a_name_is_enough_to_join(loopd_http):
    assert loopd_http.post("/members", json={"name": "Cy"}).status_code == 201


def test_a_review_is_stored(loopd_http):
    assert loopd_http.post("/reviews", json={"book": 7, "stars": 9}).status_code == 201
