from s3 import browse, bucket, send, signed, upload_in_parts, website


def test_an_empty_object_can_be_read():
    answer = send("GET", bucket({"empty": b""}) + "/empty")
    assert (answer.status_code, answer.content) == (200, b"")


def test_a_listing_spells_accented_names_as_they_are():
    assert "<Key>café</Key>" in send("GET", bucket({"café": b"x"})).content.decode()


def test_the_checksums_of_parts_need_no_quotes():
    assert upload_in_parts(bucket() + "/big", [b"one ", b"two"], lambda tag: tag.strip('"')).status_code == 200


def test_a_missing_page_says_not_found():
    assert "<title>404 Not Found</title>" in browse(website({}) + "/nothing").text


def test_a_redirect_for_missing_pages_leaves_the_home_page_alone():
    rule = "<Condition><HttpErrorCodeReturnedEquals>404</HttpErrorCodeReturnedEquals></Condition>"
    rule += "<Redirect><ReplaceKeyWith>lost.html</ReplaceKeyWith></Redirect>"
    path = website({"index.html": b"Home"}, f"<RoutingRules><RoutingRule>{rule}</RoutingRule></RoutingRules>")
    assert browse(path + "/").status_code == 200


def test_a_range_from_the_first_byte_is_partial_content():
    assert send("GET", bucket({"a": b"0123456789"}) + "/a", Range="bytes=0-").status_code == 206


def test_a_signed_link_works_for_a_name_with_a_space():
    answer = send("GET", signed(bucket({"my%20notes.txt": b"x"}) + "/my%20notes.txt"))
    assert (answer.status_code, answer.content) == (200, b"x")


def test_a_signed_link_can_list_a_bucket():
    assert send("GET", signed(bucket({"a": b"x"}))).status_code == 200
