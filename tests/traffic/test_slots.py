import pytest

from loopd.traffic.calls import HttpRequest
from loopd.traffic.slots import declared_route

TEMPLATES = ("/users/<name>", "/users/me", "/users/:name/orders/{number}", "/:table/:id")


@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("/users/ann?full=1", "GET /users/<name>"),
        ("/users/me/", "GET /users/me"),
        ("/users/ann/orders/last", "GET /users/:name/orders/{number}"),
        ("/users/ann/carts/last", None),
        ("/users", None),
        ("/posts/first", None),
    ],
)
def test_a_request_is_on_the_most_literal_declared_route_that_fits(path, route):
    assert declared_route(HttpRequest("GET", path, ()), TEMPLATES) == route
