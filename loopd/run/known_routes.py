"""Keep the routes that `loopd draft` found, and count how many of them a pass reaches. No run looks for them again."""

import re
from collections.abc import Collection, Iterable
from urllib.parse import unquote, urlsplit

from loopd.run.context import Context
from loopd.state.events import RouteCount
from loopd.state.notes import project_note
from loopd.steps.verdicts import Verdicts
from loopd.traffic.calls import Call

_PARAMETER = re.compile(r"\{[^{}/]*\}")


def remember(context: Context, routes: Iterable[str], is_total: bool, url: str) -> None:
    """Store routes such as `GET /orders/{id}`, with paths from `url`. `is_total` says that a framework listed them."""
    if not context.settings.other_target:
        note = {"routes": [*map(context.journal.redactor.text, routes)], "is_total": is_total}
        context.store.notes.put(_name(context), {**note, "prefix": urlsplit(url).path.rstrip("/")})


def route_count(context: Context, verdicts: Verdicts) -> RouteCount:
    note = context.store.notes.get(_name(context)) or {}
    if not (routes := note.get("routes")):
        return RouteCount()  # and the traffic stays unparsed
    calls = verdicts.calls()
    number = len(reached(routes, calls, note.get("prefix", ""))) if calls else None
    return RouteCount(reached=number, known=len(routes), is_total=bool(note.get("is_total")))


def reached(routes: Collection[str], calls: Iterable[Call], prefix: str = "") -> set[str]:
    """Give the routes that answered some call without an error. A literal segment wins over a parameter."""
    templates: dict[tuple[str, int], list[tuple[str, list[list[str]]]]] = {}
    for route in sorted(routes, key=lambda route: ["{" in part for part in route.split("/")]):
        method, _, path = route.partition(" ")
        parts = [_PARAMETER.split(part) for part in path.rstrip("/").split("/")]
        templates.setdefault((method, len(parts)), []).append((route, parts))
    answered = (call.request for call in calls if call.reply and call.reply.status < 400)
    found = set()
    for method, path in {(each.method, each.path.partition("?")[0].removeprefix(prefix)) for each in answered}:
        segments = [*map(unquote, path.rstrip("/").split("/"))]
        alike = templates.get((method, len(segments)), ())
        found.add(next((route for route, parts in alike if all(map(_fits, parts, segments))), ""))
    return found - {""}


def _fits(literals: list[str], segment: str) -> bool:
    """Match a segment against the text that stands around a template's parameters."""
    if len(literals) == 1:
        return segment == literals[0]
    return segment.startswith(literals[0]) and segment.endswith(literals[-1]) and len(segment) > len("".join(literals))


def _name(context: Context) -> str:
    return project_note("routes", context.settings.from_root())
