from store import collection, ids, send

FRUIT = {"a": {"price": 3, "tags": ["red"]}, "b": {"price": 1, "tags": ["green"]}, "c": {"price": 2, "tags": ["red"]}}


def test_a_posted_record_can_be_read_back():
    path = collection() + "/records"
    made = send("POST", path, data={"title": "Lamp"}).json()["data"]
    assert send("GET", f"{path}/{made['id']}").json()["data"]["title"] == "Lamp"


def test_changing_one_field_keeps_the_rest():
    path = collection(a={"title": "Lamp", "price": 4}) + "/records/a"
    data = send("PATCH", path, data={"price": 5}).json()["data"]
    assert (data["title"], data["price"]) == ("Lamp", 5)


def test_a_deleted_record_is_gone():
    path = collection(a={}) + "/records/a"
    assert send("DELETE", path).json()["data"]["deleted"] is True
    assert send("GET", path).status_code == 404


def test_records_can_be_picked_and_sorted():
    path = collection(**FRUIT) + "/records"
    assert ids(path + "?min_price=2&_sort=-price") == ["a", "c"]
    assert ids(path + "?contains_tags=green") == ["b"]
    assert ids(path + "?in_id=a,b&_sort=price") == ["b", "a"]


def test_pages_cover_a_collection_once():
    path = collection(**FRUIT) + "/records"
    first = send("GET", path + "?_sort=price&_limit=2")
    assert [row["id"] for row in first.json()["data"]] == ["b", "c"]
    assert ids(first.headers["Next-Page"].partition("/v1")[2]) == ["a"]


def test_a_client_is_told_what_was_deleted_since_it_last_looked():
    path = collection(a={}, b={}) + "/records"
    mark = send("GET", path).headers["ETag"].strip('"')
    send("DELETE", path + "/a")
    assert ids(f"{path}?_since={mark}") == ["a"]


def test_a_reply_can_be_cut_down_to_some_fields():
    path = collection(a={"title": "Lamp", "price": 4}) + "/records/a?_fields=title"
    assert sorted(send("GET", path).json()["data"]) == ["id", "last_modified", "title"]


def test_an_unchanged_record_is_not_sent_again():
    path = collection(a={}) + "/records/a"
    assert send("GET", path, headers={"If-None-Match": send("GET", path).headers["ETag"]}).status_code == 304


def test_several_requests_can_go_in_one():
    path = collection() + "/records"
    answer = send("POST", "/batch", defaults={"method": "PUT"}, requests=[{"path": f"{path}/{n}"} for n in "ab"])
    assert [each["status"] for each in answer.json()["responses"]] == [201, 201]
