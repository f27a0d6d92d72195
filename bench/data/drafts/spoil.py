"""A conftest.py that corrupts the bodies, or the statuses, of what each test itself receives. Fixtures are spared."""

import dataclasses
import json
import os
from functools import partialmethod

import pytest


def corrupted(value):
    if isinstance(value, dict):
        return {key: corrupted(each) for key, each in value.items()}
    if isinstance(value, list):
        return [corrupted(each) for each in value[::-1]] or [{"id": "extra"}]
    return [os.urandom(4).hex()]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item):
    client = type(item.funcargs["loopd_http"])
    request, under_way = client.request, []

    def spoiled(self, method, path, **options):
        under_way.append(path)
        try:
            reply = request(self, method, path, **options)
        finally:
            under_way.pop()
        if under_way:  # the client is renewing its login
            return reply
        if os.environ["SPOIL"] == "statuses":
            return dataclasses.replace(reply, status_code=200 if reply.status_code >= 400 else 418)
        if method == "GET" and reply.content[:1] in (b"{", b"["):
            return dataclasses.replace(reply, content=json.dumps(corrupted(reply.json())).encode())
        return reply

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "request", spoiled)
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE"):
            patch.setattr(client, method.lower(), partialmethod(spoiled, method))
        yield
