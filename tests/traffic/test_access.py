"""What two versions' replies say about who is let in, and what is given out."""

import json

import pytest

from loopd.traffic import access
from loopd.traffic.calls import HttpReply, HttpRequest
from loopd.traffic.compare import Sample


def replies(*answers):
    """Each answer is a status, a body for a 200, or None for a hang."""

    def reply(answer):
        return HttpReply(answer) if isinstance(answer, int) else HttpReply(200, (), json.dumps(answer).encode())

    return [Sample(HttpRequest("GET", "/"), None if each is None else reply(each)) for each in answers]


@pytest.mark.parametrize(
    ("olds", "new", "reopened"),
    [
        ([422], 201, {"/status"}),
        ([404], 302, {"/status"}),
        ([302], 200, {"/status"}),
        ([500], 200, set()),
        ([None], 200, set()),
        ([400, 200], 200, set()),
        ([400], 404, set()),
        ([{"a": 1}], {"a": 1, "b": None}, {"/body/b"}),
        ([{"users": [{"a": 1}]}], {"users": [{"a": 1}, {"a": 2, "b": {"c": 1}}]}, {"/body/users/*/b"}),
        ([{"users": []}], {"users": [{"a": 1}]}, set()),
        ([{"a": None}], {"a": {"b": 1}}, set()),
        ([{"a": 1}, {"a": 1, "b": 2}], {"a": 1, "b": 2}, set()),
        ([500], {"a": 1}, set()),
    ],
)
def test_what_is_reopened(olds, new, reopened):
    assert access.reopened(replies(*olds), replies(new)) == reopened


@pytest.mark.parametrize(
    ("old", "new", "lets_in"),
    [(401, 200, True), (403, 404, True), (401, 500, True), (302, 200, True), (401, 403, False), (400, 200, False)],
)
def test_who_is_let_in(old, new, lets_in):
    assert access.lets_in(replies(old), replies(new)) == lets_in


def test_credentials_are_dropped_and_spoiled_wherever_they_are():
    headers = (("authorization", "Bearer abc"), ("x-who", "ada"), ("cookie", "sid=1"), ("accept", "text/csv"))
    request = HttpRequest("POST", "/a?api_key=k&page=2", headers, b'{"token": "t", "n": 1}')
    dropped, spoiled = access.without_credentials(request)
    assert dropped == HttpRequest("POST", "/a?page=2", (("accept", "text/csv"),), b'{"n": 1}')
    assert dict(spoiled.headers).items() >= {("authorization", "Bearer x0x0abc"), ("cookie", "sid=x0x01")}
    assert (len(access.credentials(request)), access.credentials(dropped)) == (4, [])
    assert list(access.without_credentials(dropped)) == []
