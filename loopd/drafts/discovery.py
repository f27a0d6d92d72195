"""Start the service, gather its routes from every source, and have them explored."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from loopd import hidden
from loopd.drafts import openapi, routes
from loopd.drafts.caller import Caller, Disrupted
from loopd.drafts.consent import Consent, DraftRequest
from loopd.drafts.explorer import Explorer
from loopd.drafts.findings import Findings
from loopd.drafts.login import OwnLogin
from loopd.drafts.maps import FieldNames
from loopd.drafts.names import under_present_names
from loopd.drafts.own_login import own_login
from loopd.drafts.source import MARK
from loopd.drafts.suite_files import suite_folder, suite_texts
from loopd.errors import CannotJudge, SuiteBroken
from loopd.languages import role_of
from loopd.results import BEFORE, Selection
from loopd.run import known_routes
from loopd.run.context import Context
from loopd.state.events import Noted, Progress
from loopd.suites.layout import is_named_as_test, is_test_folder
from loopd.targets.abilities import abilities
from loopd.targets.target import Code, Live
from loopd.text import decode
from loopd.traffic.calls import Call
from loopd.traffic.slots import Routes

MAX_SOURCES = 2000
MAX_SOURCE_BYTES = 200_000
MAX_STARTS = 8
MAX_REPEATED = 3  # of the suite's requests to one route


@dataclass(frozen=True)
class OpenService:
    """A running service, with what its explorer needs."""

    live: Live
    explorer: Explorer
    variables: Mapping[str, str]
    requests: Sequence[DraftRequest]  # GETs to draft just as they are
    own_login: OwnLogin | None


def explore(context: Context, given: Sequence[DraftRequest] = ()) -> Findings:
    """Find the routes, a real reply of each, and drafts that have not been tried yet."""
    calls = _suite_traffic(context)
    avoided: dict[str, str] = {}
    for _ in range(MAX_STARTS):
        try:
            with opened(context, given, calls, avoided) as service:
                findings = service.explorer.explore(service.variables, service.requests, service.own_login)
                drafts = under_present_names(findings.drafts, suite_texts(suite_folder(context.settings)))
                findings.drafts = [replace(each, is_vouched_for=not context.settings.takes_writes) for each in drafts]
                if death := service.live.death():
                    findings.problems.append(("The service", f"While it was explored, {death}."))
                routes_found = map(str, findings.operations)
                known_routes.remember(context, routes_found, bool(findings.framework), service.live.environment.url)
                return findings
        except Disrupted as disruption:
            route, what = disruption.args
            avoided[route] = what
    raise CannotJudge(
        f"The service or the login ended in each of {MAX_STARTS} starts, after {', '.join(avoided)}.",
        "`loopd doctor` tries the service.",
    )


@contextmanager
def opened(
    context: Context,
    given: Sequence[DraftRequest] = (),
    calls: Sequence[Call] = (),
    avoided: Mapping[str, str] | None = None,
) -> Iterator[OpenService]:
    """Start the service, and read its table of routes and its document."""
    context.journal.emit(Progress(text="Starting the service"))
    with context.target.serve(Code(lists_routes=True)) as live:
        live.wait(context.budget.deadline)
        before = context.settings.config.commands.before
        if before and not (done := context.shell.run(before, live.environment)).ok:
            raise CannotJudge(context.shell.failure(BEFORE, done), "Mend it, and draft again.")
        yield _service(context, live, calls, given, dict(avoided or {}))


def _service(
    context: Context, live: Live, calls: Sequence[Call], given: Sequence[DraftRequest], avoided: dict[str, str]
) -> OpenService:
    settings, environment = context.settings, live.environment
    files = context.repo.fields(
        "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", settings.from_root()
    )
    ready = path if (path := settings.config.target.ready or "").startswith("/") else ""
    headers = json.loads(environment.variables.get("LOOPD_HEADERS", "{}"))
    names = FieldNames(_sources(settings.root, files).values())
    consent, watched = (None, ready or "/") if settings.takes_writes else (Consent((), ()), ready)
    caller = Caller(environment.url, headers, consent, context.budget.deadline, names, avoided, watched)
    caller.progress = lambda text: context.journal.emit(Progress(text=text))
    caller.progress("Reading the service's routes")
    table = routes.from_tables(live.route_tables(), caller.url)
    caller.asks_fields = bool(table and re.search("Express|Flask|Django", table.source))
    document = routes.served_document(caller, table) or openapi.stored_api(settings.root, files, caller.url)
    exact = [DraftRequest.of("GET", ready)] if ready else []
    if not settings.takes_writes:
        exact += _repeatable(calls, caller.url, "\n".join(text for _, text in suite_texts(suite_folder(settings))))
        caller.consent = Consent(given, document.operations if document else (), exact)
    others = [*(each.operation for each in given), *routes.from_traffic(calls, caller.url)]
    others += [] if document else [each.operation for each in exact[:1] if ready]
    as_they_are = [each for each in given if each.method == "GET" and each.query and "{" not in each.path]
    as_they_are += [
        each for n, each in enumerate(exact) if each not in exact[:n] and not caller.may_call(each.operation)
    ]
    live.flush_log()
    log = None if document else "".join(text for _, text in live.log())
    explorer = Explorer(caller, document, others, context.journal.redactor, table, log)
    return OpenService(live, explorer, environment.variables, as_they_are, own_login(context, environment))


def _suite_traffic(context: Context) -> list[Call]:
    """Run the user's own invariants once, as `loopd check` would, and record what they ask."""
    settings = context.settings
    texts = suite_texts(suite_folder(settings))
    own = tuple(os.path.relpath(file, settings.project) for file, text in texts if MARK not in text[:100])
    if not (own and abilities(settings.config.target).starts_each_pass) or settings.other_url:
        return []
    try:
        with context.runner(Selection(own)) as runner:
            return list(hidden.visible(runner.run(Code()).calls()))
    except SuiteBroken as problem:
        context.journal.emit(Noted(topic="draft", text=f"The suite's own requests are not used. {problem.problem}"))
        return []


def _repeatable(calls: Sequence[Call], url: str, suite_source: str) -> Iterator[DraftRequest]:
    """Give some GETs of the suite that succeeded, but none with a value that it got at run time, which is real data."""
    templates, written = Routes(calls), set(re.findall(r"\w+", suite_source))
    by_route: dict[str, list[DraftRequest]] = {}
    for call in calls:
        target, route = call.request.path.removeprefix(urlsplit(url).path), templates.of(call.request)
        request = DraftRequest.of(call.request.method, target)
        values = " ".join([request.path, *(value for each in request.query.values() for value in each)])
        is_fixed = "{" not in route and written.issuperset(re.findall(r"\w+", values))
        if is_fixed and request.method == "GET" and call.reply and 200 <= call.reply.status < 300:
            by_route.setdefault(route, []).append(request)
    for requests in by_route.values():
        yield from requests[:MAX_REPEATED]


def _sources(root: Path, files: Sequence[str]) -> dict[str, str]:
    texts = {}
    for file in [each for each in files if role_of(each) == "code" and not is_named_as_test(each)][:MAX_SOURCES]:
        path = root / file
        if not is_test_folder(os.path.dirname(file)) and "node_modules/" not in file:
            with suppress(OSError):
                if path.is_file() and 0 < path.stat().st_size <= MAX_SOURCE_BYTES:
                    texts[file] = decode(path.read_bytes())[0]
    return texts
