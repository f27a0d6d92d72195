from client import get


def ids(path):
    return [row["id"] for row in get(path).json()]


def test_a_book_is_found_by_its_number():
    assert get("/books/3").json()["title"] == "The Long Grass"


def test_an_unknown_book_is_not_found():
    assert get("/books/99").status_code == 404


def test_books_can_be_picked_by_a_field():
    assert ids("/books?price=20") == [2, 6]
    assert ids("/books?id=1&id=5") == [1, 5]


def test_books_outside_any_series_do_not_disturb_a_filter():
    answer = get("/books?series=Roads")
    assert answer.status_code == 200
    assert [row["id"] for row in answer.json()] == [1, 4]


def test_a_price_band_includes_both_ends():
    assert ids("/books?price_gte=12&price_lte=20") == [1, 2, 4, 6]


def test_several_authors_can_be_left_out():
    assert ids("/books?authorId_ne=1&authorId_ne=2") == [3, 6]


def test_search_ignores_case():
    assert ids("/books?q=ferry") == [7]
    assert ids("/books?q=WINTER") == [1]


def test_search_looks_at_tags():
    assert ids("/books?q=sailing") == [2, 5]


def test_the_newest_books_can_come_first():
    assert ids("/books?_sort=year&_order=desc&_limit=3") == [5, 6, 3]


def test_pages_cover_the_catalogue_once():
    pages = [ids(f"/books?_page={number}&_limit=3") for number in (1, 2, 3)]
    assert pages == [[1, 2, 3], [4, 5, 6], [7]]
    assert get("/books?_page=1&_limit=3").headers["X-Total-Count"] == "7"


def test_the_last_link_reaches_the_last_book():
    assert "_page=3" in get("/books?_page=1&_limit=3").links["last"]["url"]


def test_nothing_follows_a_full_final_page():
    assert "next" not in get("/authors?_page=3&_limit=1").links


def test_nothing_comes_before_the_start():
    assert "prev" not in get("/books?_page=1&_limit=2").links
    assert "prev" in get("/books?_page=2&_limit=2").links


def test_a_page_past_the_end_is_empty_and_leads_nowhere():
    answer = get("/books?_page=9&_limit=2")
    assert (answer.json(), answer.links) == ([], {})


def test_page_zero_is_the_first_page():
    assert ids("/books?_page=0&_limit=2") == [1, 2]


def test_authors_and_their_books_are_joined():
    assert ids("/authors/1/books") == [1, 4]
    assert [row["id"] for row in get("/authors/3?_embed=books").json()["books"]] == [3, 6]
    assert get("/books/2?_expand=author").json()["author"]["country"] == "PT"


def test_friendly_addresses_work():
    assert get("/api/books/1").json()["id"] == 1
    assert ids("/published/2004") == [2]
