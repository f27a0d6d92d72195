"""Say what a comparison left out, and why its finding no change may mean nothing."""

from collections.abc import Iterable, Iterator, Sequence

from loopd.steps.comparison import Comparison
from loopd.text import count, one_line
from loopd.traffic.calls import Call, HttpRequest
from loopd.traffic.compare import Sample
from loopd.traffic.proxy import MAX_MESSAGE_BYTES, MAX_PASS_BYTES
from loopd.traffic.replay import ENDLESS, STREAM_EVENTS, TOO_LARGE, Step

NAMED = 3
LIMIT = f"{MAX_MESSAGE_BYTES // 1_000_000} MB"
ONLY_SERVER_ERRORS = "Neither version answered any request without a server error. `loopd doctor` checks the target."


def doubts(found: Comparison) -> Iterator[str]:
    """Give the reasons for which this comparison cannot say that nothing changed."""
    confirmation = found.confirmation
    if failures := found.not_reproduced():
        step, why = next(iter(failures.items()))
        yield (
            f"The replay did not reproduce {count(len(failures), 'call')} of the suite. The first, "
            f"{_named(step.request)}, {why}. A value that the client computes, such as a signature, is sent as it was "
            "recorded. If data outlives a start, set data.reset."
        )
    if lost := [step for step in found.script.steps if step in confirmation.abandoned]:
        yield f"The service kept stopping, so {_listed(lost)} could not be compared."
    replies = {step: samples for step in confirmation.steps if (samples := confirmation.replayed(step))}
    if replies and all((each.status or 500) >= 500 for samples in replies.values() for each in samples):
        yield ONLY_SERVER_ERRORS
    for source in dict.fromkeys(step.source for step in found.extras.steps):
        own = [step for step in found.extras.steps if step.source == source and step in replies]
        if own and all(_is_turned_away(found, step, replies[step]) for step in own):
            yield f"Both versions turned the login away with 401, for {_listed(own)}. Set one in target.headers."


def not_recorded(calls: Iterable[Call]) -> Iterator[str]:
    if skipped := [call for call in calls if not call.replayable]:
        limits = f"past the limit of {LIMIT} for a message or {MAX_PASS_BYTES // 1_000_000} MB for the suite"
        yield f"Not compared, as a WebSocket or as {limits}: {_listed(skipped)}."


def left_out(found: Comparison) -> Iterator[str]:
    """Name the requests that were not compared, or only in part."""
    confirmation = found.confirmation
    replies = {
        step: samples
        for step in confirmation.steps
        if step.role != "setup" and (samples := confirmation.replayed(step))
    }

    def where(body: bytes) -> list[Step]:
        return [step for step, own in replies.items() if all(each.reply and each.reply.body == body for each in own)]

    if large := where(TOO_LARGE):
        yield f"Only the status and headers were compared, since the reply is over {LIMIT}: {_listed(large)}."
    if endless := where(ENDLESS):
        yield f"Only the status and headers were compared, since the reply did not end: {_listed(endless)}."
    if streams := [step for step in found.script.steps if step.is_stream]:
        yield f"Of a stream, at most the first {STREAM_EVENTS} events were compared: {_listed(streams)}."
    unsent = {step: own[0].unsent for step, own in replies.items() if all(each.unsent for each in own)}
    if unsent:
        yield f"Not sent, since {next(iter(unsent.values()))}: {_listed(unsent)}."
    silent = [step for step, own in replies.items() if not any(each.reply or each.unsent for each in own)]
    if silent := silent + [step for step in confirmation.abandoned if step not in replies and step.role != "call"]:
        yield f"Not compared, since the service hung or stopped: {_listed(silent)}."


def _is_turned_away(found: Comparison, step: Step, samples: Sequence[Sample]) -> bool:
    return bool(found.extras.number_of(step.request)) and all(each.status == 401 for each in samples)


def _named(request: HttpRequest) -> str:
    """Leave the query out, since a secret there could not be recognised once it is cut."""
    return one_line(f"{request.method} {request.path.partition('?')[0]}", 300)


def _listed(sent: Iterable[Step | Call]) -> str:
    names = list(dict.fromkeys(_named(each.request) for each in sent))
    return ", ".join(names[:NAMED]) + f" and {len(names) - NAMED} more" * (len(names) > NAMED)
