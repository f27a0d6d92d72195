from client import get


def test_still_queries_pick_the_same_books():
    wanted = {
        "year_gte=2011": [3, 5, 6],
        "year=1987&year=2019": [5, 7],
        "id_ne=3": [1, 2, 4, 5, 6, 7],
        "title_like=roads": [1, 4],
        "q=TIDE": [5],
        "_start=2&_end=4": [3, 4],
    }
    assert {query: [row["id"] for row in get(f"/books?{query}").json()] for query in wanted} == wanted


def test_still_a_prefix_is_rewritten():
    assert get("/api/authors/2").json()["name"] == "Harbour Books"
