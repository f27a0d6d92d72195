import hashlib

from client import call, get


def test_creating_anything_answers_created():
    assert call("POST", "/lists", json={"id": "gifts", "name": "Gifts"}).status_code == 201
    call("DELETE", "/lists/gifts")
    assert call("POST", "/shop", json={"name": "Corner Shop", "open": True}).status_code == 201


def test_new_lists_are_numbered_in_turn():
    highest = max(row["id"] for row in get("/lists").json())
    answer = call("POST", "/lists", json={"name": "Holiday"})
    assert answer.ok
    assert answer.json()["id"] == highest + 1


def test_a_long_note_can_be_saved():
    assert call("PATCH", "/entries/1", json={"text": "word " * 8000}).status_code == 200
    assert call("PATCH", "/entries/1", json={"text": "An atlas"}).json() == {"id": 1, "listId": 1, "text": "An atlas"}


def test_removing_a_list_removes_its_entries_only():
    call("POST", "/lists", json={"id": 500, "name": "Old"})
    call("POST", "/entries", json={"id": 500, "listId": 500, "text": "A map"})
    call("DELETE", "/lists/500")
    assert [row["id"] for row in get("/entries").json()] == [1]


def test_changing_one_detail_of_the_shop_keeps_the_rest():
    call("PUT", "/shop", json={"name": "Corner Shop", "open": True})
    assert call("PATCH", "/shop", json={"open": False}).json() == {"name": "Corner Shop", "open": False}


def test_a_saved_entry_carries_a_checksum_that_clients_can_verify():
    entry = call("POST", "/entries", json={"listId": 1, "text": "A globe"}).json()
    call("DELETE", f"/entries/{entry['id']}")
    assert entry["digest"] == hashlib.sha1(b"A globe").hexdigest()
