import gzip
import json
import zlib

from client import get


def test_compressed_answers_unpack():
    assert json.loads(gzip.decompress(get("/gzip", stream=True).raw.read()))["gzipped"]
    assert json.loads(zlib.decompress(get("/deflate", stream=True).raw.read()))["deflated"]


def test_a_download_can_be_resumed():
    part = get("/range/26", headers={"Range": "bytes=20-"})
    assert (part.status_code, part.text) == (206, "uvwxyz")


def test_the_tail_of_a_download_can_be_fetched():
    assert get("/range/26", headers={"Range": "bytes=-4"}).text == "wxyz"


def test_as_many_lines_arrive_as_were_asked_for():
    for count in (1, 40):
        assert len(get(f"/stream/{count}").text.splitlines()) == count


def test_a_slow_download_needs_a_size():
    assert get("/drip?numbytes=3&duration=0").content == b"***"
    assert get("/drip?numbytes=0&duration=0").status_code == 400


def test_an_unchanged_resource_is_not_sent_again():
    assert get("/etag/v1", headers={"If-None-Match": '"v1"'}).status_code == 304
    assert get("/etag/v2", headers={"If-None-Match": '"v1"'}).status_code == 200


def test_an_outdated_copy_is_refused():
    assert get("/etag/v2", headers={"If-Match": '"v1"'}).status_code == 412


def test_a_chain_has_as_many_hops_as_asked():
    path, hops = "/redirect/4", 0
    while hops < 9 and (answer := get(path)).is_redirect:
        path, hops = answer.headers["Location"], hops + 1
    assert (path, hops) == ("/get", 4)


def test_forwarding_always_answers_with_a_3xx():
    assert get("/redirect-to?url=/get&status_code=307").status_code == 307
    assert get("/redirect-to?url=/get&status_code=200").status_code == 302


def test_the_requested_code_is_returned():
    assert [get(f"/status/{code}").status_code for code in (201, 404, 418)] == [201, 404, 418]


def test_a_code_with_no_chance_is_never_picked():
    for odds in ("200:0,201:3", "201:3,202:0", "200:0,201:3,202:0"):
        assert get(f"/status/{odds}").status_code == 201
