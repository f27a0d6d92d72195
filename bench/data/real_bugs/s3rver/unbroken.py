from s3 import browse, bucket, send, signed, website


def test_still_only_the_right_signature_opens_an_object():
    path = bucket({"docs/plan.txt": b"plan"}) + "/docs/plan.txt"
    assert send("GET", signed(path)).content == b"plan"
    assert send("GET", signed(path, secret=b"guess")).status_code == 403
    assert send("DELETE", signed(path)).status_code == 403


def test_still_ranges_are_served_or_refused():
    path = bucket({"b": b"abcdef", "empty": b""})
    answers = [send("GET", path + "/b", Range=f"bytes={each}") for each in ("0-2", "4-", "9-")]
    assert [each.status_code for each in answers] == [206, 206, 416]
    assert [each.content for each in answers[:2]] == [b"abc", b"ef"]
    assert [send("GET", f"{path}/{key}").status_code for key in ("b", "empty")] == [200, 200]


def test_still_a_website_without_rules_serves_its_pages():
    path = website({"index.html": b"Home", "a/index.html": b"A", "b.html": b"B"})
    assert [browse(path + page).content for page in ("/", "/a/", "/b.html")] == [b"Home", b"A", b"B"]
    assert [browse(path + page).status_code for page in ("/a", "/c", "/c/")] == [302, 404, 404]
