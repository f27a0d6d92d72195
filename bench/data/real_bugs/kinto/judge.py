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
