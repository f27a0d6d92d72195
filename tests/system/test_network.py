"""Which proxy a URL goes through. Nothing here opens a connection."""

import os

import httpx
import pytest

from loopd.daemon.webhook import deliver
from loopd.system.network import BadNetworkSetting, client_options, proxy_for
from loopd.targets import readiness

PROXY = "http://proxy.invalid:3128"


@pytest.fixture
def setenv(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return monkeypatch.setenv


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "127.8.0.2:80", "LOCALHOST.", "app.localhost", "[::1]:80", "0.0.0.0", "[::ffff:127.0.0.1]"]
)
def test_loopback_is_never_proxied(setenv, host):
    setenv("ALL_PROXY", "nonsense://[")
    assert proxy_for(f"https://{host}/v1") is None


@pytest.mark.parametrize(
    ("spared", "host", "expected"),
    [
        ("", "notlocalhost", PROXY),
        ("x, *", "api.shop.invalid", None),
        ("*.shop.invalid", "api.shop.invalid", None),
        ("a;.SHOP.invalid", "shop.invalid", None),
        ("hop.invalid", "shop.invalid", PROXY),
        ("shop.invalid:443", "shop.invalid", None),
        ("shop.invalid:80", "shop.invalid", PROXY),
        ("https://shop.invalid", "shop.invalid", None),
        ("192.0.2.0/24", "192.0.2.7", None),
        ("2001:db8::/32", "[2001:db8::1]", None),
        ("[2001:db8::1]", "[2001:db8::1]", None),
        ("[::1,<local>,a:b,.,/,::1/999,é", "shop.invalid", PROXY),
    ],
)
def test_no_proxy_in_its_many_spellings(setenv, spared, host, expected):
    setenv("HTTPS_PROXY", "proxy.invalid:3128")
    setenv("ALL_PROXY", "socks://unused.invalid")
    setenv("NO_PROXY", spared)
    assert proxy_for(f"https://{host}") == expected


@pytest.mark.parametrize("proxy", ["socks4://p.invalid", "http://", "http://[", "p.invalid:port", "http://a\nb"])
def test_a_proxy_that_cannot_be_used_is_named(setenv, proxy):
    setenv("ALL_PROXY", proxy)
    with pytest.raises(BadNetworkSetting, match=r"^ALL_PROXY is not .* NO_PROXY"):
        proxy_for("https://shop.invalid")


def test_bad_certificates_matter_only_to_https(setenv, tmp_path):
    setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    httpx.Client(**client_options("http://shop.invalid", httpx.create_ssl_context)).close()
    with pytest.raises(BadNetworkSetting, match="SSL_CERT_FILE"):
        client_options("https://shop.invalid", httpx.create_ssl_context)


def test_a_probe_and_a_notice_reach_loopback_directly_and_name_a_bad_proxy(setenv, provider):
    server = provider("")
    setenv("ALL_PROXY", server.url.replace("http", "socks4"))
    setenv("NO_PROXY", "[::1")
    assert deliver(server.url, {}) is None
    assert readiness.get(server.url.replace("//", "//ada@"), {}, 5).status == 501
    assert deliver("http://shop.invalid", {}).startswith("ALL_PROXY is not")
    with pytest.raises(readiness.NoAnswer, match="ALL_PROXY is not"):
        readiness.get("http://shop.invalid", {}, 5)
