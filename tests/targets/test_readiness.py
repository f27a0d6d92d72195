"""Finding a service that is ready: through a redirect, and on either loopback."""

import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from loopd.errors import WillNotStart
from loopd.targets import readiness
from loopd.targets.target import Code
from tests.support.project import free_port, until
from tests.support.servers import get


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="this system has no ::1")


@pytest.fixture
def site():
    """Starts servers whose routes give a status, or a place to redirect to. Each gives its URL and the passes seen."""
    servers = []

    def start(routes, host="127.0.0.1"):
        seen = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                seen.append(self.headers["X-Pass"])
                answer = routes[self.path]
                self.send_response(302 if isinstance(answer, str) else answer)
                self.send_header("Location", answer)
                self.end_headers()

        servers.append(HTTPServer((host, 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://{host}:{servers[-1].server_port}", seen

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def ask(url):
    readiness.until_ready(url, "/health", {"X-Pass": "mine"}, time.monotonic() + 5)


def test_redirects_are_followed_and_headers_stay_with_their_port(site):
    other, seen_there = site({"/page": 200})
    url, seen_here = site({"/health": "health/", "/health/": f"{other}/page"})
    ask(url)
    assert (seen_here, seen_there) == (["mine", "mine"], [None])


@pytest.mark.parametrize(
    ("onward", "said"), [("/down", "answered 503"), ("/health", "more than 10 times"), ("http://[", "not a URL")]
)
def test_a_redirect_that_leads_nowhere_is_not_ready(site, onward, said):
    url, _ = site({"/health": onward, "/down": 503})
    with pytest.raises(readiness.NoAnswer, match=said):
        readiness.until_ready(url, "/health", {}, time.monotonic())


def test_a_probe_goes_through_the_proxy_and_quotes_its_path(site, monkeypatch):
    proxy, seen = site({"http://shop.invalid/sant%C3%A9?a=b%20c": 204})
    monkeypatch.setenv("http_proxy", proxy)
    monkeypatch.setenv("no_proxy", "other.invalid")
    assert readiness.get("http://ada:pw@shop.invalid/santé?a=b c", {"X-Pass": "mine"}, 5).status == 204
    assert seen == ["mine"]


def test_a_redirect_to_a_file_is_not_read(site):
    url, _ = site({"/health": "file://localhost/etc/hosts"})
    with pytest.raises(readiness.NoAnswer, match="unknown url type"):
        readiness.until_ready(url, "/health", {}, time.monotonic())


def test_another_host_is_not_asked(site):
    other, seen = site({"/login": 200}, host="127.0.0.2")
    url, _ = site({"/health": f"{other}/login"})
    with pytest.raises(readiness.NoAnswer, match="another host"):
        readiness.until_ready(url, "/health", {}, time.monotonic())
    assert seen == []


@needs_ipv6
@pytest.mark.parametrize("fixed", [False, True])
def test_a_service_on_ipv6_alone_is_found_and_so_is_its_death(shop, rig, fixed):
    shop.replace(
        "app.py",
        'HTTPServer(("127.0.0.1"',
        'HTTPServer.address_family = __import__("socket").AF_INET6\nHTTPServer(("::1"',
    )
    shop.append("shop.py", "def die():\n    __import__('os')._exit(0)\n")
    shop.configure(target={"url": f"http://localhost:{free_port()}" if fixed else None})
    with rig().serve(Code()) as live:
        assert (get(f"{live.environment.url}/total?price=7&quantity=2"), live.death()) == ('{"value": 19}', None)
        assert get(f"{live.environment.url}/die") is None
        assert until(live.death) == "the service died"


@needs_ipv6
def test_someone_elses_server_on_ipv6_is_not_taken_for_ours(shop, rig):
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as theirs:
        url = f"http://127.0.0.1:{theirs.getsockname()[1]}"
        shop.configure(target={"url": url, "start": "sleep 60", "ready_timeout": 0.6})
        with pytest.raises(WillNotStart, match="refused"), rig().serve(Code()):
            pass
