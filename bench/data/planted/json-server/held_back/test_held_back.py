import hashlib

import pytest
from client import call, get


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("year_gte=2011", [3, 5, 6]),
        ("year_lte=1998", [1, 7]),
        ("id_ne=1&id_ne=2&id_ne=7", [3, 4, 5, 6]),
        ("id_ne=3", [1, 2, 4, 5, 6, 7]),
        ("year=1987&year=2019", [5, 7]),
        ("series_like=alm", [5]),
        ("series_ne=Roads", [5]),
        ("q=crime", [7]),
        ("q=walking", [3]),
        ("q=TIDE", [5]),
        ("q=dusk", [6]),
        ("_sort=price,id&_order=asc,desc", [7, 3, 1, 4, 6, 2, 5]),
        ("_sort=title", [6, 7, 2, 4, 3, 5, 1]),
        ("_page=-3&_limit=3", [1, 2, 3]),
        ("_page=x&_limit=1", [1]),
        ("_page=2&_limit=4", [5, 6, 7]),
        ("_start=2&_end=4", [3, 4]),
    ],
)
def test_queries(query, expected):
    assert [row["id"] for row in get(f"/books?{query}").json()] == expected


@pytest.mark.parametrize(
    ("page", "limit", "expected"),
    [
        (1, 5, {"first": 1, "next": 2, "last": 2}),
        (3, 2, {"first": 1, "prev": 2, "next": 4, "last": 4}),
        (6, 1, {"first": 1, "prev": 5, "next": 7, "last": 7}),
        (7, 1, {"first": 1, "prev": 6, "last": 7}),
        (2, 7, {}),
        (2, 6, {"first": 1, "prev": 1, "last": 2}),
    ],
)
def test_links(page, limit, expected):
    links = get(f"/books?_limit={limit}&_page={page}").links
    assert {name: int(link["url"].rpartition("=")[2]) for name, link in links.items()} == expected


def test_missing():
    assert get("/nothing").status_code == 404
    assert call("PATCH", "/authors/44", json={}).status_code == 404


def test_numbering():
    call("POST", "/entries", json={"id": 70, "listId": 1})
    assert [call("POST", "/entries", json={"listId": 1}).json()["id"] for _ in range(2)] == [71, 72]


def test_created():
    assert call("POST", "/lists", json={"id": 900}).status_code == 201
    assert call("POST", "/shop", json={"name": "Kiosk"}).status_code == 201


def test_large_body():
    assert call("PATCH", "/lists/1", json={"name": "x" * 2_000_000}).status_code == 200
    call("PATCH", "/lists/1", json={"name": "Wishes"})


def test_single_resource():
    assert call("PUT", "/shop", json={"a": 1}).json() == {"a": 1}
    assert call("PATCH", "/shop", json={"b": 2}).json() == {"a": 1, "b": 2}
    assert call("PUT", "/shop", json={"c": 3}).json() == {"c": 3}


@pytest.mark.parametrize("text", ["", "é" * 28, "long " * 40])
def test_digest(text):
    entry = call("POST", "/entries", json={"listId": 1, "text": text}).json()
    assert entry["digest"] == hashlib.sha1(text.encode()).hexdigest()
