"""Requests are sent here, to the one address that is given. No redirect or link is ever followed from here."""

import http.client
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal
from urllib.parse import urlsplit

from loopd.traffic.calls import Call, Headers, HttpReply, HttpRequest, header
from loopd.traffic.compare import OWN_HOST, OWN_URL, Sample
from loopd.traffic.dynamic_values import DynamicValues, Origins
from loopd.traffic.parsing import decompress
from loopd.traffic.slots import READS, Routes

MAX_REPLY_BYTES = 20_000_000
MAX_SETUP = 10
CALL_SECONDS = 30.0
UNANSWERED_CALL_SECONDS = 3.0
ENDLESS = b"(a body that does not end)"
THE_SUITE = "the suite"
_SET_BY_THE_SENDER = {"connection", "content-length", "transfer-encoding", "expect", "keep-alive", "accept-encoding"}


@dataclass(frozen=True, eq=False)
class Step:
    """A step is a request with the recording's values in it. Each start of the service puts its own in their place."""

    request: HttpRequest
    call: int  # the number of the call that it is, or is a neighbour of
    route: str
    role: Literal["call", "neighbour", "setup"] = "call"  # a setup makes a call again, for the neighbours after it
    episode: int = 0  # shared by a setup and its neighbours; 0 for the suite's own calls
    setup: tuple["Step", ...] = ()
    seconds: float = CALL_SECONDS
    is_anonymous: bool = False  # a neighbour whose credentials are dropped or spoiled

    @property
    def writes(self) -> bool:
        return self.request.method not in READS

    def is_slow(self, sample: Sample) -> bool:
        """Tell whether a neighbour took far longer than its call."""
        return self.role == "neighbour" and sample.seconds > self.seconds / 2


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
        return tuple((name, self._out(value)) for name, value in headers), cleaned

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
            )
            for number, each in enumerate(self.recorded)
        ]

    @cached_property
    def origins(self) -> Origins:
        return Origins(self.recorded)

    def invariant(self, step: Step) -> str:
        return self.calls[step.call].invariant

    def source(self, step: Step) -> str:
        name = self.invariant(step) or THE_SUITE
        return name if step.role == "call" else f"a neighbour of {name}"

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
        return self.setup(step.call, 0) if step.role == "call" else step.setup

    def align(self, samples: Sequence[Sample]) -> dict[Step, Sample]:
        """Take another pass's replies for as long as it made the same requests, and so had the same state."""
        carried, aligned = DynamicValues(self.origins), {}
        for step, sample in zip(self.steps, samples, strict=False):
            if _essence(carried.into(step.request, self.invariant(step))) != _essence(sample.request):
                break
            carried.learn(step.call, sample, self.invariant(step))
            aligned[step] = sample
        return aligned


class Replay:
    """A replay sends a script's steps to one start of the service."""

    def __init__(self, script: Script, address: Address) -> None:
        self._script, self._address = script, address
        self._carried = DynamicValues(script.origins)

    def send(self, step: Step, most_seconds: float, again: int = 0) -> Sample:
        """Send a step. `again` counts the repeats of one that this start has had already."""
        script, invariant = self._script, self._script.invariant(step)
        if step.writes and (step.episode or again):
            for name in script.origins.made_up(step.call):
                self._carried.rename(name, (step.episode, again))
        request = self._address.into(self._carried.into(step.request, invariant))
        began = time.monotonic()
        reply = send(self._address, request, min(step.seconds, most_seconds))
        sample = replace(self._address.sample(request, reply, time.time()), seconds=time.monotonic() - began)
        if step.role != "neighbour" or (step.writes and step.route == script.steps[step.call].route):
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


def send(address: Address, request: HttpRequest, seconds: float) -> HttpReply | None:
    """Send a request as it is, on a connection of its own. Give None if no reply comes in time."""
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
            with connection.getresponse() as response:
                headers = tuple((name.lower(), value) for name, value in response.getheaders())
                encoding = header(headers, "content-encoding").lower()
                body, _ = decompress(_read(response, deadline), encoding, MAX_REPLY_BYTES)
                return HttpReply(response.status, headers, body)
    except (OSError, ValueError, http.client.HTTPException):
        return None


def _read(response: http.client.HTTPResponse, deadline: float) -> bytes:
    body = bytearray()
    with suppress(TimeoutError):
        while len(body) <= MAX_REPLY_BYTES and time.monotonic() < deadline:
            if not (more := response.read1(1 << 16)):
                return bytes(body)
            body += more
    return ENDLESS


def _essence(request: HttpRequest) -> tuple[object, ...]:
    headers = sorted(each for each in request.headers if each[0] not in _SET_BY_THE_SENDER)
    return request.method, request.path, request.body, headers
