"""Match the calls of several passes of one suite, so that their replies can be compared without sending any more."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from loopd.traffic.calls import Call
from loopd.traffic.compare import Sample
from loopd.traffic.replay import recorded_samples
from loopd.traffic.slots import Routes


def replies_to(calls: Sequence[Call], passes: Sequence[Sequence[Call]], folders: Sequence[str]) -> list[list[Sample]]:
    """Give, for each of these calls, the reply that it got in each pass that made it."""
    routes = Routes([*calls, *(call for each in passes for call in each)])
    # Ids differ between passes, and shift once a mended invariant makes more things, so an invariant's calls are
    # matched in order, by route. Where the runner cannot tell whose a call is, equal requests are matched first.
    keys: tuple[Callable[[Call], Hashable | None], ...] = (
        lambda call: None if call.invariant else (call.request.method, call.request.path, call.request.body),
        lambda call: (call.invariant, routes.of(call.request)),
    )
    found: list[list[Sample]] = [[] for _ in calls]
    for other in passes:
        unmatched, spare = list(enumerate(calls)), dict(enumerate(recorded_samples(other, folders)))
        for key in keys:
            alike = defaultdict(list)
            for place in reversed(spare):
                alike[key(other[place])].append(place)
            alike.pop(None, None)
            left = []
            for number, call in unmatched:
                if places := alike[key(call)]:
                    found[number].append(spare.pop(places.pop()))
                else:
                    left.append((number, call))
            unmatched = left
    return found
