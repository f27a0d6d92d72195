from store import collection, send


def test_an_id_cannot_be_searched_as_if_it_were_a_list():
    assert send("GET", collection(a={}) + "/records?contains_id=a").status_code == 400


def test_a_list_in_place_of_a_record_is_refused():
    assert send("POST", collection() + "/records", data=["a"]).status_code == 400


def test_a_schema_with_a_mistake_in_a_list_is_refused():
    schema = {"type": "object", "required": ["title", 5]}
    assert send("PATCH", collection(), data={"schema": schema}).status_code == 400


def test_a_time_in_the_far_future_is_refused():
    assert send("GET", collection() + "/records?_since=99999999999999999").status_code == 400


def test_the_history_links_to_a_record_whatever_its_name():
    path = collection(record1={})
    entries = send("GET", path.partition("/collections")[0] + "/history?resource_name=record").json()["data"]
    assert entries[0]["uri"] == path + "/records/record1"


def test_true_is_no_page_size():
    assert send("GET", collection(a={}) + "/records?_limit=true").status_code == 400


def test_a_null_character_in_a_list_of_values_is_refused():
    assert send("GET", collection(a={}) + "/records?in_title=one,t%00wo").status_code == 400
