"""This chooses the proxy and the certificates for one URL.

An HTTP client that reads the environment itself sends loopback addresses through the proxy, and raises over settings
that the request does not even need.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address, ip_network
from typing import TypedDict
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies


class BadNetworkSetting(Exception):
    """The message names the variable and the remedy, and never the value, which may hold a password."""


class ClientOptions(TypedDict):
    proxy: str | None
    verify: ssl.SSLContext
    trust_env: bool


def client_options(url: str, certificates: Callable[[], ssl.SSLContext]) -> ClientOptions:
    """Give the arguments for an httpx or httpx2 client. `certificates` is that library's create_ssl_context."""
    proxy = proxy_for(url)
    try:
        needs_them = urlsplit(url).scheme == "https"
        verify = certificates() if needs_them else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    except OSError as error:
        raise BadNetworkSetting(
            f"TLS could not be set up ({error.strerror or type(error).__name__}). "
            "Correct or unset SSL_CERT_FILE, SSL_CERT_DIR and SSLKEYLOGFILE."
        ) from None
    return ClientOptions(proxy=proxy, verify=verify, trust_env=False)


def proxy_for(url: str) -> str | None:
    """Give the proxy that the environment names for this URL. One that cannot be used is never passed over."""
    target, proxies = urlsplit(url), getproxies()
    scheme = next((each for each in (target.scheme, "all") if proxies.get(each, "").strip()), None)
    spared = proxies.get("no", "").replace(",", " ").replace(";", " ").split()
    if not scheme or is_loopback(target.hostname or "") or any(_spares(entry, target) for entry in spared):
        return None
    proxy = proxies[scheme].strip()
    kind, _, address = proxy.partition("://") if "://" in proxy else ("http", "", proxy)
    kind = "socks5" if kind.lower() == "socks" else kind.lower()  # as desktops spell it
    variable = f"{scheme.upper()}_PROXY"
    remedy = f"Set {target.scheme.upper()}_PROXY to an http:// proxy, or add the host to NO_PROXY."
    if kind not in ("http", "https", "socks5", "socks5h") or not _is_address(address):
        raise BadNetworkSetting(f"{variable} is not the URL of an HTTP or SOCKS5 proxy. {remedy}")
    if kind.startswith("socks") and not find_spec("socksio"):
        raise BadNetworkSetting(f"{variable} names a SOCKS proxy, which needs socksio installed beside loopd. {remedy}")
    return f"{kind}://{address}"


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host}".removesuffix(".").endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _is_address(text: str) -> bool:
    try:
        parts = urlsplit(f"//{text}")
        return bool(parts.hostname) and parts.port != 0 and text.isprintable()
    except ValueError:
        return False


def _spares(entry: str, target: SplitResult) -> bool:
    """Tell whether one entry of NO_PROXY covers the target. An entry that makes no sense covers nothing."""
    host = target.hostname or ""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    with suppress(ValueError):
        named = urlsplit(entry if "://" in entry else f"//{entry}")
        port = target.port or (443 if target.scheme == "https" else 80)
        domain = (named.hostname or "").lstrip("*.")
        is_covered = named.hostname == "*" or (bool(domain) and f".{host}".endswith(f".{domain}"))
        return is_covered and named.port in (None, port) and named.scheme in ("", "all", target.scheme)
    return False
