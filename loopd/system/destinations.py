"""Where a socket leads, and whether a list such as `target.connect` allows that."""

import os
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

import psutil

from loopd.system import listeners

Host = IPv4Address | IPv6Address
Destination = tuple[Host, int] | str  # or a Unix socket: its real path, or @ and its abstract name

DNS_PORT = 53
_LOCALHOST = frozenset({ip_address("127.0.0.1"), ip_address("::1")})


class Allowed:
    def __init__(self, entries: Iterable[str]) -> None:
        self._sockets: list[str] = []
        self._hosts: list[tuple[str, str]] = []
        self._known: dict[str, set[Host]] = {}
        for entry in entries:
            if entry.startswith(("/", "@")):
                self._sockets.append(entry if entry[0] == "@" else os.path.realpath(entry))
            else:
                host, _, port = entry.rpartition(":")
                self._hosts.append((host.strip("[]"), port))

    def __contains__(self, destination: Destination) -> bool:
        if isinstance(destination, str):
            return any(f"{destination}/".startswith(f"{each}/") for each in self._sockets)
        host, port = destination
        if port == DNS_PORT and any(_is_a_name(name) for name, _ in self._hosts) and host in name_servers():
            return True
        names = [name for name, allowed in self._hosts if allowed in ("*", str(port))]
        if "*" in names or any(host in self._known.get(name, ()) for name in names):
            return True
        for name in names:  # its addresses may have changed
            self._known.setdefault(name, set()).update(addresses_of(name))
        return any(host in self._known[name] for name in names)


def plain(host: Host) -> Host:
    """Give one form for the addresses that lead to the same place."""
    host = getattr(host, "ipv4_mapped", None) or host
    return ip_address("127.0.0.1" if host.version == 4 else "::1") if host.is_unspecified else host


def addresses_of(name: str) -> set[Host]:
    found: set[Host] = set()
    with suppress(OSError, ValueError):
        found = {plain(ip_address(each[4][0])) for each in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)}
    return found | _LOCALHOST if found & _LOCALHOST else found


def name_servers() -> set[Host]:
    with suppress(OSError, ValueError):
        listed = re.findall(r"(?m)^nameserver\s+([^\s%]+)", Path("/etc/resolv.conf").read_text("utf-8"))
        return set(map(ip_address, listed))
    return set()


def written(destination: Destination) -> str:
    """Give it as `target.connect` takes it."""
    if isinstance(destination, str):
        return destination
    host, port = destination
    return f"{'localhost' if host in _LOCALHOST else host if host.version == 4 else f'[{host}]'}:{port}"


def local_sockets(destination: Destination) -> set[int] | None:
    """Give the inodes of the sockets that wait there. Give None for a path or another machine."""
    if isinstance(destination, str):
        if not destination.startswith("@"):
            return None
        return {int(row[6]) for row in _table("unix") if row[7:] == [destination] and int(row[3], 16)}
    host, port = destination
    if not _is_local(host):
        return None
    udp = {int(row[9]) for name in ("udp", "udp6") for row in _table(name) if row[1].endswith(f":{port:04X}")}
    return listeners.listening(str(host), port) | udp


def _table(name: str) -> list[list[str]]:
    with suppress(FileNotFoundError):
        return [line.split() for line in os.fsdecode(Path("/proc/net", name).read_bytes()).splitlines()[1:]]
    return []


def _is_local(host: Host) -> bool:
    own = (each.address for card in psutil.net_if_addrs().values() for each in card)
    return host.is_loopback or str(host) in own


def _is_a_name(host: str) -> bool:
    """Tell whether reaching it takes a name server."""
    with suppress(ValueError):
        ip_address(host)
        return False
    return host != "localhost"
