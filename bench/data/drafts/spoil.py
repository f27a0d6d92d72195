"""A conftest.py that corrupts the bodies, or the statuses, of what each test itself receives. Fixtures are spared."""

import dataclasses
import json
import os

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

    def sender(method):
        def send(self, path, **options):
            reply = self.request(method, path, **options)
            if os.environ["SPOIL"] == "statuses":
                return dataclasses.replace(reply, status_code=200 if reply.status_code >= 400 else 418)
            if method == "GET" and reply.content[:1] in (b"{", b"["):
                return dataclasses.replace(reply, content=json.dumps(corrupted(reply.json())).encode())
            return reply

        return send

    with pytest.MonkeyPatch.context() as patch:
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE"):
            patch.setattr(client, method.lower(), sender(method))
        yield
