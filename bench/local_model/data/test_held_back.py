import pytest

REPLIES = {
    "/fine?due=5&returned=2": 0,
    "/fine?due=1&returned=8": 175,
    "/fine?due=1&returned=40": 500,
    "/balance?charges=[70]&payments=[20,5]": 45,
    "/deposit?price=999&percent=50": 499,
    '/due?today=3&kind="book"': 24,
    '/due?today=3&kind="film"': 10,
    "/may-borrow?open_loans=4&is_blocked=false": True,
    "/may-borrow?open_loans=5&is_blocked=0": False,
    "/may-borrow?open_loans=6&is_blocked=false": False,
    "/may-borrow?open_loans=1&is_blocked=true": False,
    "/available?copies=7&lent=1&reserved=5": 1,
    "/available?copies=2&lent=2&reserved=1": 0,
    '/search?word="eM"': ["Emma"],
    "/page?number=2&size=3": ["Ulysses", "Walden"],
    "/newest?count=3": ["Beloved", "Dune", "Ulysses"],
}


@pytest.mark.parametrize("path", REPLIES)
def test_the_reply_is_right(loopd_http, path):
    assert loopd_http.get(path).json() == REPLIES[path]
