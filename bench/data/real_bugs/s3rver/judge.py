from s3 import browse, bucket, send, texts, upload_in_parts, website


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
