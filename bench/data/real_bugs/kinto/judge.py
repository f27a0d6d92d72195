from store import bucket, collection, send


def test_an_id_cannot_be_searched_as_if_it_were_a_list():
    assert send("GET", bucket() + "/collections?contains_any_id=things").status_code == 400


def test_a_list_in_place_of_a_record_is_refused():
    assert send("POST", bucket() + "/collections", data=7).status_code == 400


def test_a_schema_with_a_mistake_in_a_list_is_refused():
    assert send("PUT", bucket() + "/collections/c", data={"schema": {"allOf": [{}, 3]}}).status_code == 400


def test_a_time_in_the_far_future_is_refused():
    path = collection() + "/records"
    assert send("GET", path + "?_before=9000000000000000").status_code == 400
    assert send("GET", path + "?_before=1000").status_code == 200


def test_the_history_links_to_a_record_whatever_its_name():
    path = bucket()
    send("PUT", path + "/collections/my-collection")
    assert send("GET", path + "/history").json()["data"][0]["uri"] == path + "/collections/my-collection"


def test_true_is_no_page_size():
    assert send("GET", bucket() + "/collections?_since=false").status_code == 400


def test_an_id_cannot_be_searched_as_if_it_were_a_list_nor_can_a_timestamp():
    path = collection(a={}) + "/records"
    for query in ("contains_id=b", "contains_last_modified=1000", "contains_any_last_modified=1000"):
        assert send("GET", f"{path}?{query}").status_code == 400


def test_the_history_links_to_a_record_whatever_its_name_and_to_a_group():
    path = bucket()
    send("PUT", path + "/groups/subgroup", data={"members": []})
    send("POST", path + "/collections", data={"id": "notes"})
    send("PUT", path + "/collections/notes/records/records")
    send("DELETE", path + "/collections/notes/records/records")
    links = [entry["uri"].removeprefix(path) for entry in send("GET", path + "/history").json()["data"]]
    assert links == [*["/collections/notes/records/records"] * 2, "/collections/notes", "/groups/subgroup", ""]


def test_true_is_no_page_size_and_no_time():
    path = collection(a={}) + "/records"
    for query in ("_limit=false", "_before=true", "_to=true"):
        assert send("GET", f"{path}?{query}").status_code == 400


def test_true_is_no_page_size_and_no_time_in_a_filter():
    assert send("GET", collection(a={}) + "/records?gt_last_modified=true").status_code == 400


def test_a_null_character_in_a_list_of_values_is_refused_by_every_filter():
    path = collection(a={}) + "/records"
    for query in ("exclude_title=%00,b", 'contains_tags=["a\\u0000"]', 'contains_any_tags=["a","\\u0000"]'):
        assert send("GET", f"{path}?{query}").status_code == 400


def test_a_null_character_in_a_list_of_values_is_refused_at_any_depth():
    path = collection(a={}) + "/records"
    for query in ('author={"name":"\\u0000"}', 'grid=[["\\u0000"]]'):
        assert send("GET", f"{path}?{query}").status_code == 400
