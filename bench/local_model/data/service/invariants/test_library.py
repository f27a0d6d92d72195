def test_a_fine_is_capped(loopd_http):
    assert loopd_http.get("/fine?due=10&returned=90").json() == 500


def test_a_fine_grows_by_the_day(loopd_http):
    assert loopd_http.get("/fine?due=10&returned=13").json() == 75


def test_payments_lower_the_balance(loopd_http):
    assert loopd_http.get("/balance?charges=[300,200]&payments=[150]").json() == 350


def test_the_deposit_is_a_share_of_the_price(loopd_http):
    assert loopd_http.get("/deposit?price=2000&percent=15").json() == 300


def test_a_film_is_due_in_a_week(loopd_http):
    assert loopd_http.get('/due?today=100&kind="film"').json() == 107


def test_five_loans_are_the_limit(loopd_http):
    assert loopd_http.get("/may-borrow?open_loans=5&is_blocked=false").json() is False


def test_reserved_copies_are_not_available(loopd_http):
    assert loopd_http.get("/available?copies=9&lent=4&reserved=2").json() == 3


def test_search_ignores_case(loopd_http):
    assert loopd_http.get('/search?word="DUNE"').json() == ["Dune"]


def test_the_first_page_starts_the_list(loopd_http):
    assert loopd_http.get("/page?number=1&size=2").json() == ["Beloved", "Dune"]


def test_the_newest_come_first(loopd_http):
    assert loopd_http.get("/newest?count=2").json() == ["Beloved", "Dune"]
