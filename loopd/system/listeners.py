"""Ask Linux who listens on a TCP port. Other systems show no listener.

psutil gives no socket's inode, and reads the open files of every process to answer.
"""

import os
import socket
import struct
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

LISTENING = "0A"


def listening(host: str, port: int) -> set[int]:
    """Give the inodes of the sockets that may take a connection to this address."""
    found, wanted = set(), set()
    with suppress(OSError):
        wanted = {ip_address(each[4][0]) for each in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)}
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError), open(table, encoding="ascii") as lines:
            next(lines, None)
            for fields in map(str.split, lines):
                if fields[3] != LISTENING:
                    break  # listeners come first, and a busy machine has many connections
                bound, _, number = fields[1].partition(":")
                if int(number, 16) == port and ((address := _address(bound)).is_unspecified or address in wanted):
                    found.add(int(fields[9]))
    return found


def held_by(pids: Iterable[int]) -> set[int]:
    """Give the inodes of the sockets that these processes have open, as far as we may see them."""
    found = set()
    for pid in pids:
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    if (link := os.readlink(f"/proc/{pid}/fd/{descriptor}")).startswith("socket:["):
                        found.add(int(link[8:-1]))
    return found


def _address(digits: str) -> IPv4Address | IPv6Address:
    """Read an address, which the kernel prints as 32-bit words in the machine's byte order."""
    words = [int(digits[at : at + 8], 16) for at in range(0, len(digits), 8)]
    address = ip_address(struct.pack(f"={len(words)}I", *words))
    return getattr(address, "ipv4_mapped", None) or address
