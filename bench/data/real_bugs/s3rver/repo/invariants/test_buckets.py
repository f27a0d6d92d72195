from s3 import browse, bucket, send, texts, website


def test_a_new_bucket_is_listed():
    path = bucket()
    assert path[1:] in texts(send("GET", "/"), "Name")


def test_a_bucket_needs_a_proper_and_free_name():
    assert send("PUT", "/No_Good").status_code == 400
    assert send("PUT", bucket()).status_code == 409


def test_only_an_empty_bucket_can_be_deleted():
    assert send("DELETE", bucket({"a": b"x"})).status_code == 409
    assert send("DELETE", bucket()).status_code == 204


def test_a_missing_bucket_is_reported():
    assert texts(send("GET", "/never-made/a"), "Code") == ["NoSuchBucket"]


def test_a_listing_shows_one_folder():
    path = bucket({"docs/a": b"1", "docs/old/b": b"2", "top": b"3"})
    answer = send("GET", path + "?prefix=docs/&delimiter=/")
    assert texts(answer, "Key") == ["docs/a"]
    assert "docs/old/" in texts(answer, "Prefix")


def test_pages_cover_a_bucket_once():
    path = bucket({"a": b"1", "b": b"2", "c": b"3"})
    first = send("GET", path + "?max-keys=2")
    assert (texts(first, "Key"), texts(first, "IsTruncated")) == (["a", "b"], ["true"])
    assert texts(send("GET", path + "?marker=b"), "Key") == ["c"]


def test_only_the_named_site_may_read_from_a_browser():
    path = bucket({"a": b"x"})
    rule = "<CORSRule><AllowedOrigin>https://shop.invalid</AllowedOrigin><AllowedMethod>GET</AllowedMethod></CORSRule>"
    assert send("PUT", path + "?cors", f"<CORSConfiguration>{rule}</CORSConfiguration>").ok
    asked = {"Access_Control_Request_Method": "GET"}
    assert send("OPTIONS", path + "/a", Origin="https://shop.invalid", **asked).status_code == 200
    assert send("OPTIONS", path + "/a", Origin="https://other.invalid", **asked).status_code == 403


def test_a_website_serves_the_index_of_a_folder():
    path = website({"docs/index.html": b"Docs"})
    assert browse(path + "/docs/").content == b"Docs"
    assert browse(path + "/docs").status_code == 302


def test_a_website_shows_its_own_error_page():
    answer = browse(website({"oops.html": b"Oops"}, "<ErrorDocument><Key>oops.html</Key></ErrorDocument>") + "/nothing")
    assert (answer.status_code, answer.content) == (404, b"Oops")
