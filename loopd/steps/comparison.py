"""What two versions of the service answered differently, and the rows that report it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, get_args

from loopd import hidden
from loopd.errors import Interrupted, OverBudget
from loopd.redaction import Redactor
from loopd.reports import changes
from loopd.state.events import ChangedField, ChangedReply, ChangeKind, FileLines, Unreached
from loopd.steps.unreached import find_unreached
from loopd.targets.target import Code
from loopd.trace.coverage import Coverage
from loopd.traffic import access
from loopd.traffic.calls import Call, HttpRequest
from loopd.traffic.changed_code import ChangedCode
from loopd.traffic.compare import Sample, changed_fields
from loopd.traffic.confirming import NEW, OLD, Cause, Confirmation, any_index, size
from loopd.traffic.extras import Extras
from loopd.traffic.operations import has_errors
from loopd.traffic.replay import Script, Step
from loopd.traffic.reproduction import failure_to_reproduce
from loopd.traffic.slots import operation_of, parsed_json

KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)  # the worst first


class Replies(NamedTuple):
    """What one request got from each of two versions, over several starts."""

    olds: Sequence[Sample]
    news: Sequence[Sample]


@dataclass(frozen=True, eq=False)
class ChangedRequest:
    """A changed request is one that the two versions answer differently. It is not redacted, but its row is."""

    step: Step
    source: str
    fields: tuple[ChangedField, ...]
    group: int  # shared by the requests that show the same change
    replies: Replies
    redactor: Redactor = field(repr=False)
    hidden: bool = False
    cause: Cause = field(default_factory=dict)  # of its group
    setup: Sequence[HttpRequest] = ()  # the requests whose replies it uses

    @property
    def request(self) -> HttpRequest:
        """Give it as the new version was sent it."""
        return self.replies.news[0].request

    @cached_property
    def kind(self) -> ChangeKind:
        old, new = self.replies.olds[0], self.replies.news[0]
        if _has_failed(new) and not _has_failed(old):
            return "crash"
        opened = access.reopened(*self.replies)
        is_new_route = "/status" in opened and old.status in (404, 405) and "{id}" not in self.step.route
        if (is_new_route and not access.credentials(self.request)) or access.lets_in(*self.replies):
            return "opened"
        if any(each.startswith("/body") for each in opened) and not _has_failed(old):
            return "exposed"
        return "value" if old.status == new.status else "status"

    @cached_property
    def row(self) -> ChangedReply:
        cause = (FileLines(file=self.redactor.text(file), lines=tuple(rows)) for file, rows in self.cause.items())
        setup = tuple(changes.curl(each, self.redactor) for each in self.setup)
        row = changes.row(self.request, self.source, self.fields, self.redactor)
        return row.model_copy(update={"kind": self.kind, "cause": tuple(cause), "setup": setup})

    def is_unlike(self, third: Replies) -> bool:
        """Tell whether a changed field is not, noise aside, as a third version gives it."""
        return not third.olds or _overlap(self.fields, changed_fields(*third))


@dataclass(frozen=True)
class Comparison:
    """Its confirmation and coverage fill as the versions run. The rest is derived from them."""

    codes: tuple[Code, Code]  # this and the next are indexed by OLD and NEW
    files: tuple[str, ...]  # that changed, and could be part of the service
    views: tuple[ChangedCode, ChangedCode]
    script: Script
    extras: Extras
    confirmation: Confirmation
    redactor: Redactor
    coverage: dict[int, Coverage] = field(default_factory=dict)
    first_replies: Mapping[Step, Sample] = field(default_factory=dict)  # while the first run is under way
    distances: Mapping[Step, int] = field(default_factory=dict)  # of its traced steps from the change
    stopped_by: OverBudget | Interrupted | None = None

    @cached_property
    def changed(self) -> tuple[ChangedRequest, ...]:
        confirmation, found = self.confirmation, []
        differing = confirmation.differing()
        for number, group in enumerate(confirmation.groups()):
            cause = next(filter(None, map(confirmation.causes.get, group)), {})
            for step in filter(confirmation.is_likely, group) if self.stopped_by else group:
                is_extra = step.role == "extra"
                earlier = self.script.leading_to(step) if is_extra else ()
                found.append(
                    ChangedRequest(
                        step,
                        self.script.source(step),
                        differing[step],
                        number,
                        Replies(confirmation.samples(OLD, step), confirmation.samples(NEW, step)),
                        self.redactor,
                        hidden=not is_extra and bool(hidden.only([self.script.calls[step.call]])),
                        cause=cause,
                        setup=[sample.request for each in earlier for sample in confirmation.samples(NEW, each)[:1]],
                    )
                )
        return tuple(found)

    @property
    def changes(self) -> tuple[ChangedReply, ...]:
        return rows(self.changed)

    @cached_property
    def reach(self) -> tuple[tuple[Unreached, ...], tuple[str, ...]]:
        """Give the changed rows that no request ran, and the changed files of which the tracer cannot tell."""
        return find_unreached(self.views, self.coverage) if self.coverage else ((), ())

    @property
    def unreached(self) -> tuple[Unreached, ...]:
        return self.reach[0]

    def not_reproduced(self) -> dict[Step, str]:
        """Find the suite's calls that neither version answered as the suite was answered, and say how."""
        pairs = zip(self.script.steps, self.script.recorded, strict=True)
        found = ((step, failure_to_reproduce(sample, self.confirmation.replayed(step))) for step, sample in pairs)
        return {step: why for step, why in found if why}

    def off_the_routes_of(self, calls: Iterable[Call]) -> tuple[ChangedRequest, ...]:
        """Pick the changed requests whose route none of these calls uses."""
        routes = {self.script.routes.of(call.request) for call in calls}
        return tuple(each for each in self.changed if each.step.route not in routes)


def grouped(changed: Iterable[ChangedRequest]) -> list[list[ChangedRequest]]:
    """Group the requests by route and cause, the worst group first. Each is led by the request that stands for it."""
    alike = defaultdict(list)
    for each in changed:
        alike[each.group].append(each)
    merged: dict[Hashable, list[list[ChangedRequest]]] = defaultdict(list)
    for group in sorted(alike.values(), key=lambda group: _precedence(group[0])):
        leader = group[0]
        statuses = [side[0].status for side in leader.replies]
        others = merged[leader.step.route, repr(leader.cause), leader.kind, repr(statuses)]
        # The same lines may alter two things that have nothing to do with each other.
        same = (other for other in others if leader.cause and _overlap(other[0].fields, leader.fields))
        if other := next(same, None):
            other += group
        else:
            others.append(group)

    def order(group: Sequence[ChangedRequest]) -> tuple[object, ...]:
        leader = group[0]
        return KINDS.index(leader.kind), not leader.cause, sorted(leader.cause.items()), size(leader.step)

    return sorted((group for groups in merged.values() for group in groups), key=order)


def rows(changed: Iterable[ChangedRequest]) -> tuple[ChangedReply, ...]:
    """Give one row for each group."""
    return tuple(group[0].row.model_copy(update={"similar": len(group) - 1}) for group in grouped(changed))


def _precedence(changed: ChangedRequest) -> tuple[object, ...]:
    return changed.step.role == "neighbour", changed.step.role != "extra", size(changed.step)


def _has_failed(sample: Sample) -> bool:
    if not sample.reply or sample.reply.status >= 500:
        return True
    return bool(operation_of(sample.request)) and has_errors(parsed_json(sample.reply.body))


def _overlap(changed: Sequence[ChangedField], others: Iterable[ChangedField]) -> bool:
    """Tell whether any of the other fields is one that changed, holds it or lies in it. A status holds them all."""
    ones, theirs = ({f"{any_index(each.at)}/" for each in side} for side in (changed, others))
    return any(
        one.startswith(other) or other.startswith(one) or other == "/status/" for one in ones for other in theirs
    )
