from store import BOB, bucket, collection, ids, send


def test_a_stranger_must_log_in():
    assert send("GET", bucket(), user=None).status_code == 401


def test_collections_are_private():
    assert send("GET", collection(a={}) + "/records/a", BOB).status_code == 403


def test_a_reader_sees_what_was_shared_and_changes_nothing():
    path = collection(a={}, b={}) + "/records"
    send("PATCH", path + "/a", permissions={"read": [send("GET", "/", BOB).json()["user"]["id"]]})
    assert ids(path, BOB) == ["a"]
    assert send("DELETE", path + "/a", BOB).status_code == 403


def test_an_outdated_client_cannot_overwrite_a_record():
    path = collection(a={}) + "/records/a"
    assert send("PUT", path, headers={"If-Match": '"1"'}, data={}).status_code == 412
    assert send("PUT", path, headers={"If-None-Match": "*"}, data={}).status_code == 412


def test_a_record_must_fit_the_schema_of_its_collection():
    path = collection()
    send("PATCH", path, data={"schema": {"type": "object", "properties": {"price": {"type": "integer"}}}})
    assert send("POST", path + "/records", data={"price": "free"}).status_code == 400
    assert send("POST", path + "/records", data={"price": 2}).status_code == 201


def test_a_nonsense_request_is_refused():
    path = collection() + "/records"
    assert send("GET", path + "?_limit=many").status_code == 400
    assert send("POST", path, data={"id": "no spaces"}).status_code == 400


def test_deleting_a_collection_deletes_its_records():
    path = collection(a={})
    send("DELETE", path)
    send("PUT", path)
    assert ids(path + "/records") == []


def test_the_history_says_what_happened():
    path = collection(a={})
    send("DELETE", path + "/records/a")
    entries = send("GET", path.partition("/collections")[0] + "/history?resource_name=record").json()["data"]
    assert [entry["action"] for entry in entries] == ["delete", "create"]
    assert entries[0]["uri"] == path + "/records/a"


def test_everyone_has_a_bucket_of_their_own():
    assert send("PUT", "/buckets/default/collections/notes/records/n", data={}).ok
    assert ids("/buckets/default/collections/notes/records", BOB) == []
