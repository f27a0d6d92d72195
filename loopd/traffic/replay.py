"""Requests are sent here, to the one address that is given. No redirect or link is ever followed from here."""

import http.client
import re
import socket
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal
from urllib.parse import urlsplit

from loopd.traffic.calls import Call, Headers, HttpReply, HttpRequest, header
from loopd.traffic.compare import OWN_HOST, OWN_URL, Sample
from loopd.traffic.decoding import decompress
from loopd.traffic.dynamic_values import DynamicValues, Origins
from loopd.traffic.proxy import MAX_MESSAGE_BYTES
from loopd.traffic.references import Unresolved, resolved
from loopd.traffic.slots import READS, Routes

MAX_SETUP = 10
CALL_SECONDS = 30.0
UNANSWERED_CALL_SECONDS = 3.0
STREAM_SECONDS = 1.0
STREAM_EVENTS = 3  # that are compared, of a stream that has not ended by then
ENDLESS = b"(a body that does not end)"
TOO_LARGE = b"(a body past the limit)"
NO_CALL = -1
THE_SUITE = "the suite"
_SET_BY_THE_SENDER = {"connection", "content-length", "transfer-encoding", "expect", "keep-alive", "accept-encoding"}


@dataclass(frozen=True, eq=False)
class Step:
    """A step is a request with the recording's values in it. Each start of the service puts its own in their place."""

    request: HttpRequest
    call: int  # the number of the call that it is, or is a neighbour of; NO_CALL for an extra request
    route: str
    # A setup makes a call again, for the neighbours after it. An extra is a request that someone asked for.
    role: Literal["call", "extra", "neighbour", "setup"] = "call"
    episode: int = 0  # shared by a setup and its neighbours; 0 for the suite's own calls, and the extras
    setup: tuple["Step", ...] = ()
    seconds: float = CALL_SECONDS
    is_anonymous: bool = False  # a neighbour whose credentials are dropped or spoiled
    is_stream: bool = False  # its reply is known not to end
    source: str = ""  # who asked for an extra
    refers_to: Mapping[str, "Step"] = field(default_factory=dict)  # the extras whose replies this one uses, by name

    @property
    def writes(self) -> bool:
        return self.request.method not in READS

    @property
    def may_matter_later(self) -> bool:
        """Tell whether later steps may rest on this one. Only a neighbour that reads is taken to leave no mark."""
        return self.role != "neighbour" or self.writes

    def is_slow(self, sample: Sample) -> bool:
        """Tell whether a request that the suite does not make took much of its time limit."""
        return self.role in ("neighbour", "extra") and sample.seconds > self.seconds / 2


class Address:
    """This takes one start's address and folder out of its traffic, so that two starts can be compared."""

    def __init__(self, url: str, folders: Iterable[str] = ()) -> None:
        self.parts = urlsplit(url)
        hosts = "|".join(map(re.escape, {self.parts.hostname or "localhost", "127.0.0.1", "localhost", "[::1]"}))
        pattern = rf"(?P<scheme>https?://)?(?:{hosts})(?::|%3[Aa]){self.parts.port or 80}(?!\d)"
        self._port = str(self.parts.port or 80)
        self._pattern = re.compile(pattern)
        self._folders = sorted(folders, key=len, reverse=True)

    def sample(self, request: HttpRequest, reply: HttpReply | None, at: float, is_recorded: bool = False) -> Sample:
        request = HttpRequest(request.method, self._out(request.path), *self._both(request.headers, request.body))
        return Sample(
            request, reply and HttpReply(reply.status, *self._both(reply.headers, reply.body)), at, is_recorded
        )

    def into(self, request: HttpRequest) -> HttpRequest:
        def put(text: str) -> str:
            return text.replace(OWN_URL, f"{self.parts.scheme}://{OWN_HOST}").replace(OWN_HOST, self.parts.netloc)

        headers = tuple((name, put(value)) for name, value in request.headers)
        return HttpRequest(
            request.method, put(request.path), headers, put(request.body.decode("latin-1")).encode("latin-1")
        )

    def _both(self, headers: Headers, body: bytes) -> tuple[Headers, bytes]:
        cleaned = self._out(body.decode("latin-1")).encode("latin-1")
        return tuple((name, self._out(value)) for name, value in headers), body if cleaned == body else cleaned

    def _out(self, text: str) -> str:
        if self._port in text:
            text = self._pattern.sub(lambda found: OWN_URL if found["scheme"] else OWN_HOST, text)
        for folder in self._folders:
            text = text.replace(f"{folder}/", "")
        return text


class Script:
    """A script is a suite's recording, as steps that any version of the service can be sent."""

    def __init__(self, calls: Sequence[Call], folders: Sequence[str] = ()) -> None:
        self.calls = [call for call in calls if call.replayable]
        self.recorded = recorded_samples(self.calls, folders)
        self.routes = Routes(self.calls)
        self.steps = [
            Step(
                each.request,
                number,
                self.routes.of(each.request),
                seconds=CALL_SECONDS if each.reply else UNANSWERED_CALL_SECONDS,
                is_stream=self.calls[number].is_stream,
            )
            for number, each in enumerate(self.recorded)
        ]
        self._bodies: dict[bytes, bytes] = {}

    @cached_property
    def origins(self) -> Origins:
        return Origins(self.recorded)

    def invariant(self, step: Step) -> str:
        return "" if step.role == "extra" else self.calls[step.call].invariant

    def source(self, step: Step) -> str:
        name = self.invariant(step) or THE_SUITE
        return step.source or (name if step.role == "call" else f"a neighbour of {name}")

    def shared(self, sample: Sample) -> Sample:
        """Give the sample with the bodies of earlier ones where they are equal, so that each is held once."""
        request, reply, known = sample.request, sample.reply, self._bodies.setdefault
        return replace(
            sample,
            request=replace(request, body=known(request.body, request.body)),
            reply=reply and replace(reply, body=known(reply.body, reply.body)),
        )

    def setup(self, number: int, episode: int) -> tuple[Step, ...]:
        """Give the calls that lead up to one: its invariant's earlier writes, and the logins that they rest on."""
        invariant, first = self.calls[number].invariant, max(number - (200 if self.calls[number].invariant else 8), 0)
        own = [n for n in range(first, number) if self.calls[n].invariant == invariant and self.steps[n].writes]
        needed = set(own[-MAX_SETUP:])
        pending = [*needed, number]
        while pending and len(needed) < 2 * MAX_SETUP:
            more = self.origins.givers(pending.pop()) - needed
            needed |= more
            pending += sorted(more)
        answered = (n for n in sorted(needed) if self.recorded[n].reply)
        return tuple(replace(self.steps[n], role="setup", episode=episode) for n in answered)

    def leading_to(self, step: Step) -> tuple[Step, ...]:
        """Give what must be sent before a step, to repeat it."""
        if step.role == "extra":
            sources = step.refers_to.values()
            return tuple(dict.fromkeys(each for source in sources for each in (*self.leading_to(source), source)))
        return self.setup(step.call, 0) if step.role == "call" else step.setup

    def align(self, samples: Sequence[Sample]) -> dict[Step, Sample]:
        """Take another pass's replies for as long as it made the same requests, and so had the same state."""
        carried, aligned = DynamicValues(self.origins), {}
        for step, sample in zip(self.steps, samples, strict=False):
            if _essence(carried.into(step.request, self.invariant(step))) != _essence(sample.request):
                break
            carried.learn(step.call, sample, self.invariant(step))
            if not step.is_stream:  # how much of it the suite read is a matter of chance
                aligned[step] = sample
        return aligned


class Replay:
    """A replay sends a script's steps to one start of the service."""

    def __init__(self, script: Script, address: Address) -> None:
        self._script, self._address = script, address
        self._carried = DynamicValues(script.origins)
        self._extras: dict[Step, HttpReply | None] = {}

    def send(self, step: Step, most_seconds: float, again: int = 0) -> Sample:
        """Send a step. `again` counts the repeats of one that this start has had already."""
        script, invariant = self._script, self._script.invariant(step)
        request, is_extra = step.request, step.role == "extra"
        if step.writes and (step.episode or again) and not is_extra:
            for name in script.origins.made_up(step.call):
                self._carried.rename(name, (step.episode, again))
        request = self._carried.into(request, invariant)
        if is_extra:
            try:
                request = resolved(request, {name: self._extras.get(each) for name, each in step.refers_to.items()})
            except Unresolved as why:
                self._extras[step] = None
                return Sample(request, None, time.time(), unsent=str(why))
        request, began = self._address.into(request), time.monotonic()
        reply = send(self._address, request, min(step.seconds, most_seconds), None if is_extra else step.is_stream)
        sample = replace(self._address.sample(request, reply, time.time()), seconds=time.monotonic() - began)
        sample = script.shared(sample)
        if is_extra:
            self._extras[step] = sample.reply
        elif step.role != "neighbour" or (step.writes and step.route == script.steps[step.call].route):
            self._carried.learn(step.call, sample, invariant)
        return sample


def recorded_samples(calls: Iterable[Call], folders: Sequence[str]) -> list[Sample]:
    addresses: dict[str, Address] = {}
    samples = []
    for call in calls:
        if call.origin not in addresses:
            addresses[call.origin] = Address(call.origin if "://" in call.origin else f"http://{call.origin}", folders)
        samples.append(addresses[call.origin].sample(call.request, call.reply, call.at, is_recorded=True))
    return samples


def send(address: Address, request: HttpRequest, seconds: float, is_stream: bool | None = False) -> HttpReply | None:
    """Send a request as it is, on a connection of its own. Give None if no reply comes in time.

    Of a stream, only the first events are read. With `is_stream=None`, the reply's type tells whether it is one.
    """
    # httpx would tidy the path and add headers, and costs several times as much for each request.
    parts, deadline = address.parts, time.monotonic() + seconds
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    try:
        with closing(kind(parts.netloc, timeout=seconds)) as connection:
            has_host = bool(header(request.headers, "host"))
            connection.putrequest(request.method, request.path, skip_host=has_host, skip_accept_encoding=True)
            for name, value in request.headers:
                if name not in _SET_BY_THE_SENDER or name == "accept-encoding":
                    connection.putheader(name, value)
            if request.body or request.method in ("POST", "PUT", "PATCH") or header(request.headers, "content-length"):
                connection.putheader("content-length", str(len(request.body)))
            if kept := header(request.headers, "connection"):
                connection.putheader("connection", kept)
            with suppress(BrokenPipeError, ConnectionResetError):  # it may refuse a body before it has read it all
                connection.endheaders(request.body or None)
            line = connection.sock
            with connection.getresponse() as response:
                headers = tuple((name.lower(), value) for name, value in response.getheaders())
                has_events = header(headers, "content-type").startswith("text/event-stream")
                if is_stream := has_events if is_stream is None else is_stream:
                    deadline = min(deadline, time.monotonic() + STREAM_SECONDS)
                body, has_ended = _read(response, line, deadline)
                plain, fits = decompress(body, header(headers, "content-encoding"), MAX_MESSAGE_BYTES)
                if is_stream and not has_ended:
                    plain = _first_events(plain, b"\n\n" if has_events else b"\n")
                elif not fits or len(body) > MAX_MESSAGE_BYTES:
                    plain = TOO_LARGE
                elif not has_ended:
                    plain = ENDLESS
                return HttpReply(response.status, headers, plain)
    except (OSError, ValueError, http.client.HTTPException):
        return None


def _read(response: http.client.HTTPResponse, line: socket.socket, deadline: float) -> tuple[bytes, bool]:
    """Give the body as far as the limits allow, and whether that is all of it."""
    body = bytearray()
    with suppress(TimeoutError):
        while len(body) <= MAX_MESSAGE_BYTES and (left := deadline - time.monotonic()) > 0:
            if not response.isclosed():
                line.settimeout(left)
            if not (more := response.read1(1 << 16)):
                return bytes(body), True
            body += more
    return bytes(body), False


def _first_events(body: bytes, end: bytes) -> bytes:
    events = body.replace(b"\r\n", b"\n").split(end, STREAM_EVENTS)[:-1]
    return b"".join(each + end for each in events)


def _essence(request: HttpRequest) -> tuple[object, ...]:
    headers = sorted(each for each in request.headers if each[0] not in _SET_BY_THE_SENDER)
    return request.method, request.path, request.body, headers
