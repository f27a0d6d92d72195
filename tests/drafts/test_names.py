from pathlib import Path

import pytest

from loopd.drafts.names import name_of_call, under_present_names
from loopd.drafts.openapi import Operation
from loopd.drafts.source import Draft


@pytest.mark.parametrize(
    ("route", "name"),
    [
        ("GET /", "the_root_can_be_read"),
        ("GET /api/v2/dailyReport/", "daily_report_can_be_read"),
        ("DELETE /users/{id}", "a_user_can_be_deleted"),
        ("GET /shops/{shop}/orders/{id}/invoice", "the_invoice_of_an_order_can_be_read"),
        ("POST /auth/password/reset", "a_post_to_auth_password_reset_succeeds"),
        ("PUT /{name}/é", "the_root_can_be_replaced"),
    ],
)
def test_a_call_is_named_in_words(route, name):
    assert name_of_call(Operation(*route.split())) == name


def source(name, path="/health", mark="# loopd: draft\n"):
    return f'{mark}def {name}(api):\n    assert api.get("{path}").status_code == 200\n'


RELEASED = '"""Drafted by `loopd draft` from what the service answered. It is yours to edit."""\n'


@pytest.mark.parametrize(
    ("file", "text", "name"),
    [
        ("test_routes.py", source("test_is_up").replace("\n", "\r\n"), "test_is_up"),
        ("test_routes.py", source("test_is_up").replace('"', "'"), "test_is_up"),
        ("test_routes_2.py", RELEASED + source("test_get_health", mark=""), "test_get_health"),
        ("test_routes.py", source("test_a_rule", mark=""), "test_fresh"),
        ("test_routes.py", source("test_other", "/state"), "test_fresh"),
        ("test_routes.py", source("test_one") + source("test_two"), "test_fresh"),
        ("test_routes.py", source("test_a_copy") + source("test_fresh"), "test_fresh"),
        ("test_by_a_model.py", source("test_is_up"), "test_fresh"),
        ("test_routes.py", "def (", "test_fresh"),
    ],
)
def test_a_renamed_draft_is_known_by_its_requests(file, text, name):
    fresh = Draft("routes", "test_fresh", source("test_fresh", mark=""), (), "")
    (found,) = under_present_names([fresh], [(Path(file), text)])
    assert (found.name, found.source) == (name, source(name, mark=""))
