"""Send the requests with which a provider explores the service. They go to a start of loopd's own, and nowhere else."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from loopd import extra_requests
from loopd.drafts.caller import REFUSALS, SECONDS, Disrupted, Identity
from loopd.drafts.discovery import OpenService, opened
from loopd.extra_requests import ANONYMOUS, BadRequest, ExtraRequest
from loopd.redaction import Redactor, secrets_in_traffic
from loopd.reports.quoting import Quote, clip
from loopd.run import known_routes
from loopd.run.context import Context
from loopd.state.events import Progress
from loopd.traffic.calls import Call, HttpReply, HttpRequest, header
from loopd.traffic.extras import with_content_type
from loopd.traffic.references import Unresolved, resolved
from loopd.traffic.replay import Address, send

ADMIN = "2"
MAX_REQUESTS = 40  # of one reply
REPLY_CHARS = 1500
REDACTED_BYTES = 20_000
_SHOWN_HEADERS = ("location", "set-cookie", "retry-after")


class ModelRequests:
    """The service starts at the first request, and keeps its data until `close`."""

    def __init__(self, context: Context, avoided: Mapping[str, str]) -> None:
        """`avoided` are the routes that must not be called, each with the reason."""
        self._context, self._avoided = context, dict(avoided)
        self._stack = ExitStack()
        self._service: OpenService | None = None
        self._replies: dict[str, HttpReply | None] = {}

    def close(self) -> None:
        self._service, self._replies = None, {}
        self._stack.close()

    def send(self, items: Sequence[object]) -> Iterator[Quote]:
        for number, item in enumerate(items[:MAX_REQUESTS], 1):
            self._context.budget.seconds_left()
            try:
                told = self._send(extra_requests.one_from_json(item))
            except (BadRequest, Unresolved) as problem:
                told = f"Not sent: {self._context.journal.redactor.text(str(problem))}"
            yield Quote(f"Request {number}", told)
        if items[MAX_REQUESTS:]:
            yield Quote("Not sent", f"Only {MAX_REQUESTS} requests are sent at a time.")

    def _send(self, asked: ExtraRequest) -> str:
        service = self._service or self._start()
        caller = service.explorer.caller
        bare = HttpRequest(asked.method, asked.path, with_content_type(asked), asked.body.encode(errors="replace"))
        bare = resolved(bare, self._replies)
        for route in known_routes.reached(self._avoided, [Call(bare, HttpReply(200))]):
            return f"Not sent: {route} is left alone. {self._avoided[route]}"
        who = {ANONYMOUS: Identity(), ADMIN: caller.admin}.get(asked.login, caller.user)
        address = Address(caller.url)

        def call() -> Call:
            usual = {} if asked.login == ANONYMOUS else {**caller.headers, **who.headers}
            headers = {name.lower(): value for name, value in (*usual.items(), *bare.headers)}
            request = replace(bare, path=address.parts.path.rstrip("/") + bare.path, headers=tuple(headers.items()))
            return Call(request, send(address, request, SECONDS, is_stream=None))

        self._context.journal.emit(Progress(text="Sending the provider's requests"))
        done = call()
        if done.reply and done.reply.status in REFUSALS and (renewed := who.renew()):
            who.headers = renewed
            done = call()
        if asked.name:
            self._replies[asked.name] = done.reply
        told = exchange(replace(done, request=replace(done.request, path=bare.path)), self._context.journal.redactor)
        if not done.reply and service.live.death():
            self.close()
            return f"{told}\nThe service ended. The next request starts it afresh."
        return told

    def _start(self) -> OpenService:
        service = self._service = self._stack.enter_context(opened(self._context, avoided=self._avoided))
        with suppress(Disrupted):
            service.explorer.log_in(service.variables, service.own_login)
        return service


def exchange(call: Call, redactor: Redactor) -> str:
    """Show a request and its reply, without their credentials."""
    request, reply = call.request, call.reply or HttpReply(0)
    sent, got = (body[:REDACTED_BYTES].decode(errors="replace") for body in (request.body, reply.body))
    redactor = redactor.also(secrets_in_traffic(request.headers + reply.headers, [request.path, got]))
    shown = [f"{name}: {redactor.field(name, value)}" for name, value in reply.headers if name in _SHOWN_HEADERS]
    kind = header(reply.headers, "content-type")
    lines = [
        f"{request.method} {redactor.body(request.path)} {clip(redactor.body(sent), REPLY_CHARS // 3)}",
        f"{reply.status or 'No reply'} {'' if 'json' in kind else redactor.text(kind)}",
        *shown,
        clip(redactor.body(got), REPLY_CHARS, 0.8),
    ]
    return "\n".join(line.rstrip() for line in lines if line)
