from store import collection, ids, send


def test_still_records_are_picked_by_lists_and_booleans():
    path = (
        collection(a={"tags": ["x", "y"], "done": True, "n": 1}, b={"tags": ["y"], "done": False, "n": 2}) + "/records"
    )
    wanted = {
        "contains_tags=x": ["a"],
        'contains_any_tags=["x","y"]': ["a", "b"],
        "done=true": ["a"],
        "done=false": ["b"],
        "in_n=2,3": ["b"],
        "exclude_id=a,c": ["b"],
        "has_n=true": ["a", "b"],
        "_limit=1&_sort=n&_since=1": ["a"],
    }
    assert {query: sorted(ids(f"{path}?{query}")) for query in wanted} == wanted


def test_still_a_null_character_is_refused_but_not_its_spelling():
    path = collection(a={"title": r"\x00"}) + "/records"
    assert send("GET", path + "?title=a%00").status_code == 400
    assert ids(path + "?in_title=%5Cx00,b") == ["a"]


def test_still_the_history_links_to_each_of_several_deleted_records():
    path = collection(a={}, b={})
    made = send("POST", path + "/records", data={}).json()["data"]["id"]
    send("DELETE", path + "/records")
    entries = send("GET", path.partition("/collections")[0] + "/history?resource_name=record").json()["data"]
    assert sorted(entry["uri"] for entry in entries) == sorted(
        f"{path}/records/{name}" for name in ("a", "b", made) * 2
    )
