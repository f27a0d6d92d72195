from s3 import browse, bucket, send, signed, texts, upload_in_parts, website


def test_an_empty_object_can_be_read():
    answer = send("HEAD", bucket({"logs/today.txt": b""}) + "/logs/today.txt")
    assert (answer.status_code, answer.headers["Content-Length"]) == (200, "0")


def test_a_listing_spells_accented_names_as_they_are():
    assert texts(send("GET", bucket({"a&b": b"x", "größe": b"y"})), "Key") == ["a&b", "größe"]


def test_the_checksums_of_parts_need_no_quotes():
    path = bucket() + "/film"
    upload_in_parts(path, [b"a", b"b", b"c"], lambda tag: tag.strip('"'))
    assert send("GET", path).content == b"abc"


def test_a_missing_page_says_not_found():
    assert "<h1>404 Not Found</h1>" in browse(website({"index.html": b"Home"}) + "/docs/").text


def test_a_redirect_for_missing_pages_leaves_the_home_page_alone():
    rule = "<Condition><KeyPrefixEquals>docs/</KeyPrefixEquals></Condition>"
    rule += "<Redirect><ReplaceKeyPrefixWith>manual/</ReplaceKeyPrefixWith></Redirect>"
    path = website({"docs/index.html": b"Docs"}, f"<RoutingRules><RoutingRule>{rule}</RoutingRule></RoutingRules>")
    assert browse(path + "/docs/").content == b"Docs"
    assert browse(path + "/docs/gone").status_code == 301


def test_a_range_from_the_first_byte_is_partial_content():
    assert send("GET", bucket({"b": b"abc"}) + "/b", Range="bytes=0-").headers["Content-Range"] == "bytes 0-2/3"


def test_a_redirect_for_missing_pages_leaves_the_home_page_alone_and_folders_too():
    rule = "<Condition><HttpErrorCodeReturnedEquals>404</HttpErrorCodeReturnedEquals></Condition>"
    rule += "<Redirect><ReplaceKeyWith>lost.html</ReplaceKeyWith></Redirect>"
    path = website({"blog/index.html": b"Blog"}, f"<RoutingRules><RoutingRule>{rule}</RoutingRule></RoutingRules>")
    assert browse(path + "/blog").headers["Location"].endswith("/blog/")
    for missing in ("/", "/shop/", "/shop"):
        assert browse(path + missing).headers["Location"].endswith("/lost.html")


def test_a_signed_link_works_for_a_name_with_a_space_or_any_other_sign():
    keys = ["a%20b/c%20d", "gr%C3%B6%C3%9Fe", "1%2B1%3D2", "copy%281%29%21", "it%27s%2A"]
    path = bucket(dict.fromkeys(keys, b"y"))
    assert [send("GET", signed(f"{path}/{key}")).status_code for key in keys] == [200] * len(keys)
    assert send("GET", signed(f"{path}/{keys[0]}", secret=b"guess")).status_code == 403


def test_a_signed_link_can_list_a_bucket_or_delete_it():
    assert texts(send("GET", signed(bucket({"k": b"y"}))), "Key") == ["k"]
    path = bucket()
    assert send("DELETE", signed(path, "DELETE", secret=b"guess")).status_code == 403
    assert send("DELETE", signed(path, "DELETE")).status_code == 204


def test_a_signed_link_can_list_a_bucket_or_all_buckets():
    name = bucket()[1:]
    assert name in texts(send("GET", signed("/")), "Name")


def test_a_range_from_the_first_byte_is_partial_content_with_all_of_the_bytes():
    answer = send("GET", bucket({"c": b"z" * 70000}) + "/c", Range="bytes=0-")
    assert (answer.status_code, answer.headers["Content-Length"], len(answer.content)) == (206, "70000", 70000)
