import random
import socket
import struct
import threading
from contextlib import ExitStack, closing

import pytest

from loopd.system.relay import Relay, accepts
from tests.support.project import until

LOCAL = "127.0.0.1"


@pytest.fixture
def stack():
    with ExitStack() as made:
        yield made


@pytest.fixture
def listener(stack):
    return stack.enter_context(socket.create_server((LOCAL, 0)))


@pytest.fixture
def relay(stack, listener):
    return stack.enter_context(closing(Relay((LOCAL, 0), listener.getsockname())))


@pytest.fixture
def ends(stack, listener, relay):
    """A client and a server, connected through the relay."""
    client = stack.enter_context(socket.create_connection((LOCAL, relay.port), 30))
    server = stack.enter_context(listener.accept()[0])
    server.settimeout(30)
    return client, server


def read_all(end):
    return b"".join(iter(lambda: end.recv(1 << 20), b""))


def reset(end):
    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    end.close()


def test_each_piece_passes_at_once_and_a_half_close_leaves_the_other_way_open(ends):
    client, server = ends
    server.sendall(b"first")
    assert client.recv(99) == b"first"
    client.sendall(b"all of it")
    client.shutdown(socket.SHUT_WR)
    assert read_all(server) == b"all of it"
    server.sendall(b"still open")
    server.close()
    assert read_all(client) == b"still open"


def test_more_than_the_buffers_hold_passes_both_ways_at_once(ends):
    data = random.Random(0).randbytes(20_000_000)
    for end in ends:
        threading.Thread(target=lambda end=end: (end.sendall(data), end.shutdown(socket.SHUT_WR))).start()
    assert [read_all(end) == data for end in ends] == [True, True]


@pytest.mark.parametrize("order", [1, -1])
def test_a_reset_arrives_as_a_reset_after_what_was_said_before(ends, relay, order):
    one, other = ends[::order]
    other.sendall(b"?")
    one.recv(1)
    one.sendall(b"half")
    reset(one)
    assert other.recv(99) == b"half"
    with pytest.raises(ConnectionResetError):
        other.recv(99)
    assert not relay.has_failed


def test_an_endless_stream_ends_when_its_reader_leaves(ends):
    client, server = ends
    client.close()
    with pytest.raises(ConnectionError):
        until(lambda: server.sendall(b"tick"))


def test_it_refuses_connections_for_as_long_as_its_destination_does(listener, relay):
    address = listener.getsockname()
    listener.close()
    with pytest.raises(ConnectionResetError), socket.create_connection((LOCAL, relay.port), 30) as client:
        client.recv(1)
    assert relay.has_failed
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((LOCAL, relay.port))
    with socket.create_server(address):
        until(lambda: accepts(LOCAL, relay.port))
