import pytest

from loopd.extra_requests import BadRequest, ExtraRequest, from_json
from loopd.traffic.calls import HttpReply, HttpRequest
from loopd.traffic.references import Unresolved, resolved


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("GET /a?x=1", ExtraRequest("GET", "/a?x=1")),
        (" /a?q=red shoes\r\n", ExtraRequest("GET", "/a?q=red shoes")),
        ("get $TARGET_URL/a HTTP/1.1", ExtraRequest("GET", "/a")),
        ('POST /a {"n": 1}', ExtraRequest("POST", "/a", '{"n": 1}')),
        ('{"path": "/a", "headers": {"X-Who": "ann"}}', ExtraRequest("GET", "/a", headers=(("x-who", "ann"),))),
        (
            {"method": "put", "path": "/a", "body": {}, "name": "", "login": 2},
            ExtraRequest("PUT", "/a", "{}", login="2"),
        ),
    ],
)
def test_a_request_is_read_as_people_and_models_write_it(written, read):
    assert from_json([written]) == (read,)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("GET https://far.invalid/a", "names a host"),
        ("GET //far.invalid/a", "names a host"),
        ("GET localhost:9/a", "names a host"),
        ({"path": "/a", "headers": ["Host: far.invalid"]}, "names a host"),
        ({"path": "/a", "headers": ["A: b\r\nHost: far.invalid"]}, "on one line"),
        ("CONNECT /a", "for a method"),
        ("GET a/b", "begin with a slash"),
        ("", "has no path"),
        ({"url": "/a"}, "unknown key 'url'"),
    ],
)
def test_a_wrong_request_is_refused_with_the_reason(written, said):
    with pytest.raises(BadRequest, match=f"request 2 .*{said}"):
        from_json(["GET /", written])


def test_a_reference_is_spelt_for_its_place_and_never_leads_to_another_host():
    replies = {"a": HttpReply(200, (), b'{"id": 7, "tags": ["x&\\"y"], "next": "http://far.invalid/"}')}
    body = b'{"n": "{{a.id}}", "t": "is {{a.tags[0]}}", "plain": "{{name}}"}'
    sent = resolved(
        HttpRequest("POST", "/é/{{a.id}}?t={{a.tags.0}}", (("content-type", "application/json"),), body), replies
    )
    assert (sent.path, sent.body) == ("/%C3%A9/7?t=x%26%22y", b'{"n": 7, "t": "is x&\\"y", "plain": "{{name}}"}')
    with pytest.raises(Unresolved, match="no path on this service"):
        resolved(HttpRequest("GET", "{{a.next}}"), replies)
