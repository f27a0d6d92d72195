import hashlib

from s3 import bucket, link, send, texts, upload_in_parts


def test_a_stored_object_comes_back_with_its_checksum():
    answer = send("GET", bucket({"a.txt": b"hello"}) + "/a.txt")
    assert answer.content == b"hello"
    assert answer.headers["ETag"] == f'"{hashlib.md5(b"hello").hexdigest()}"'


def test_an_object_keeps_its_type_and_labels():
    path = bucket() + "/a"
    send("PUT", path, b"x", Content_Type="image/png", x_amz_meta_owner="ann")
    headers = send("HEAD", path).headers
    assert (headers["Content-Type"], headers["x-amz-meta-owner"]) == ("image/png", "ann")


def test_part_of_an_object_can_be_read():
    path = bucket({"a": b"0123456789"}) + "/a"
    answer = send("GET", path, Range="bytes=2-4")
    assert (answer.status_code, answer.content, answer.headers["Content-Range"]) == (206, b"234", "bytes 2-4/10")
    assert send("GET", path, Range="bytes=20-30").status_code == 416


def test_an_unchanged_object_is_not_sent_again():
    path = bucket({"a": b"x"}) + "/a"
    assert send("GET", path, If_None_Match=send("HEAD", path).headers["ETag"]).status_code == 304


def test_a_deleted_object_is_gone():
    path = bucket({"a": b"x"}) + "/a"
    assert send("DELETE", path).status_code == 204
    assert texts(send("GET", path), "Code") == ["NoSuchKey"]


def test_several_objects_can_be_deleted_at_once():
    path = bucket({"a": b"1", "b": b"2", "c": b"3"})
    send("POST", path + "?delete", "<Delete><Object><Key>a</Key></Object><Object><Key>c</Key></Object></Delete>")
    assert texts(send("GET", path), "Key") == ["b"]


def test_an_object_can_be_copied():
    source, target = bucket({"a": b"hello"}), bucket()
    assert send("PUT", target + "/b", x_amz_copy_source=source + "/a").status_code == 200
    assert send("GET", target + "/b").content == b"hello"


def test_the_parts_of_an_upload_are_joined_in_order():
    path = bucket() + "/big"
    assert upload_in_parts(path, [b"one ", b"two"]).status_code == 200
    assert send("GET", path).content == b"one two"


def test_a_presigned_link_works_for_a_week_at_most():
    path = bucket({"a": b"x"}) + "/a"
    assert send("GET", link(path, "20900101T000000Z", 60)).content == b"x"
    assert send("GET", link(path, "20900101T000000Z", 700000)).status_code == 400
