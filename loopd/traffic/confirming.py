"""This decides which differences between two versions are real, and what must run again before it can tell.

Starts of the service are dear, and requests are cheap. So a request whose reply differs is also *repeated* within one
start. If it keeps its reply, chance is ruled out, and few starts are needed. Otherwise only more starts can tell.
"""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import takewhile

from loopd.state.events import ChangedField
from loopd.traffic.compare import TIME, Sample, changed_fields, is_opaque, words
from loopd.traffic.replay import Step

OLD, NEW = 0, 1
REPEATS = 12
# How many runs of each version must agree. A choice of two gets through n runs once in 4^n / 2 times.
QUICK_RUNS = 2
THOROUGH_RUNS = 4
UNSTEADY_RUNS = 6
CHANCE_RUNS = 9  # once the service has been seen to choose at random
WORTH_ISOLATING = 200  # requests that each run is spared

Fields = tuple[ChangedField, ...]
Cause = Mapping[str, Sequence[int]]  # the changed rows that a request ran, by file


class Confirmation:
    """This holds both versions' replies to some steps, and plans the runs that are still needed."""

    def __init__(self, steps: Iterable[Step], thorough: bool) -> None:
        self.steps: list[Step] = []
        self._asked: set[Step] = set()
        self.extend(steps)
        self._least = THOROUGH_RUNS if thorough else QUICK_RUNS
        self._samples: tuple[dict[Step, list[Sample]], ...] = (defaultdict(list), defaultdict(list))
        self._repeats: dict[Step, tuple[int, list[Sample]]] = {}
        self._fields: dict[Step, Fields] = {}  # where both versions have answered
        self._stale: set[Step] = set()
        self._varying: dict[Step, tuple[int, Fields]] = {}
        self._saw_chance = False
        self._saw_noise = False  # in what could not be a time or an id
        self._is_isolated = False
        self._has_extras_apart = False
        self.abandoned: set[Step] = set()
        self.causes: dict[Step, Cause] = {}  # of the steps that the new version was traced for

    def against_another(self, asked: set[Step]) -> "Confirmation":
        """Begin to compare the new version's replies to these steps with those of another old version."""
        other = Confirmation(self.steps, self._least == THOROUGH_RUNS)
        other._asked, other._is_isolated, other._has_extras_apart = asked, True, self._has_extras_apart
        other._samples[NEW].update({step: list(samples) for step, samples in self._samples[NEW].items()})
        return other

    def extend(self, steps: Iterable[Step]) -> None:
        self.steps = list(dict.fromkeys([*self.steps, *steps]))
        self._asked = {step for step in self.steps if step.role != "setup"}

    def add(self, side: int, samples: Mapping[Step, Sample]) -> None:
        for step, sample in samples.items():
            self._samples[side][step].append(sample)
            if sample.unsent:  # what it refers to shows the change, if there is one
                self.abandoned.add(step)
            if step in self._asked and self._fields.get(step, True):  # more samples can only show more noise
                self._stale.add(step)

    def add_repeats(self, side: int, step: Step, samples: list[Sample]) -> None:
        if samples:
            self._repeats[step] = side, samples

    @property
    def compared(self) -> int:
        return sum(bool(self.samples(OLD, each) and self.samples(NEW, each)) for each in self._asked - self.abandoned)

    def samples(self, side: int, step: Step) -> list[Sample]:
        return self._samples[side].get(step, [])

    def replayed(self, step: Step) -> list[Sample]:
        """Give both versions' replies to a step that loopd itself has had."""
        return [each for side in (OLD, NEW) for each in self.samples(side, step) if not each.is_recorded]

    def is_likely(self, step: Step) -> bool:
        """Until both versions have answered twice, a difference in an id or a time is most likely noise."""
        runs = min(len(self.samples(side, step)) for side in (OLD, NEW))
        return runs > 1 or any(map(_is_plain, self._fields[step]))

    def differing(self) -> dict[Step, Fields]:
        """Give the steps whose replies differ by all that is known so far."""
        for step in self._stale:
            olds, news = self.samples(OLD, step), self.samples(NEW, step)
            if olds and news:
                before, self._fields[step] = self._fields.get(step, ()), changed_fields(olds, news)
                gone = {field.at for field in before if _is_plain(field)} - {field.at for field in self._fields[step]}
                self._saw_noise |= bool(gone)
                self._saw_chance |= bool(gone) and len(olds) + len(news) > 2 * QUICK_RUNS
        self._stale = set()
        return {
            step: fields for step in self.steps if (fields := self._fields.get(step)) and step not in self.abandoned
        }

    def groups(self) -> list[list[Step]]:
        """Group the steps that show the same change. The shortest leads, of those that someone wrote."""
        groups = defaultdict(list)
        for step, fields in self.differing().items():
            groups[likeness(step, fields)].append(step)

        def rank(step: Step) -> tuple[object, ...]:
            return step.role == "neighbour", self._is_slow(step), step.role != "extra", size(step)

        return [sorted(each, key=rank) for each in groups.values()]

    def without_a_cause(self) -> list[Step]:
        """Choose a step of each group that has not been traced."""
        return [group[0] for group in self.groups() if self.causes.keys().isdisjoint(group)]

    def to_repeat(self, side: int) -> list[Step]:
        """Choose one step of each group, to be repeated on this side before it stops."""
        chosen = []
        for group in self.groups():
            step = group[0]
            olds, news = self.samples(OLD, step), self.samples(NEW, step)
            # Until one version has answered twice, an id or a time is most likely noise, and not worth the requests.
            is_likely = len(olds) + len(news) > 2 or all(map(_is_plain, self._fields[step]))
            is_cheap = not step.is_stream and self.samples(side, step)[-1].reply and not self._is_slow(step)
            if is_likely and is_cheap and self._repeats.keys().isdisjoint(group):
                chosen.append(step)
        return chosen

    def next_run(self) -> tuple[int, list[Step], set[Step]] | None:
        """Give the side to run next, the steps to send, and those among them that are in question."""
        self._isolate()
        wanted: tuple[set[Step], set[Step]] = (set(), set())
        for step in self.steps:
            if step in self._asked and step not in self.abandoned:
                for side in (OLD, NEW):
                    if not self.samples(side, step):
                        wanted[side].add(step)
        unsure: set[Step] = set()
        if not any(wanted):
            noisy = self._noisy_places()
            for group in self.groups():
                runs = self._runs_needed(group, noisy)
                for step in (each for each in group if each is group[0] or not self._is_slow(each)):
                    # A run that reaches a whole group may have to replay the whole suite, and only its leader is shown.
                    only_follows = step is not group[0] and self._least == THOROUGH_RUNS and not self._saw_chance
                    if (needed := self._side_needed(step, QUICK_RUNS if only_follows else runs)) is not None:
                        wanted[needed].add(step)
                        unsure.add(step)
        if not any(wanted):
            return None
        side = OLD if len(wanted[OLD]) >= len(wanted[NEW]) else NEW
        along = wanted[side] | unsure
        if self._has_extras_apart:
            other = "neighbour" if any(step.role == "extra" for step in wanted[side]) else "extra"
            along = {step for step in along if step.role != other}
        return side, self.leading_to(along), wanted[side] & along

    def _is_slow(self, step: Step) -> bool:
        sides = (self.samples(side, step) for side in (OLD, NEW))
        return any(samples and all(map(step.is_slow, samples)) for samples in sides)

    def leading_to(self, wanted: set[Step]) -> list[Step]:
        """List these steps, with all before them that could change the service's state."""
        last = max(number for number, step in enumerate(self.steps) if step in wanted)

        def was_answered(step: Step) -> bool:
            replies = [each.reply for side in (OLD, NEW) for each in self.samples(side, step)]
            return all(replies) and not self._is_slow(step)

        without_extras = self._has_extras_apart and all(step.role != "extra" for step in wanted)
        earlier = (step for step in self.steps[: last + 1] if not (without_extras and step.role == "extra"))
        return [step for step in earlier if step in wanted or (step.may_matter_later and was_answered(step))]

    def _isolate(self) -> None:
        """Send the neighbours that differ apart from the rest, once, and judge them by those runs alone.

        A write that only one version accepts leaves the two in different states, so it goes last. And where
        many runs are to come, short ones save more than the starts that this costs.
        """
        differing = [step for step in self.differing() if step.role == "neighbour"]
        is_thorough = self._least == THOROUGH_RUNS
        samples = [len(self.samples(OLD, step)) + len(self.samples(NEW, step)) for step in differing]
        may_be_noise = max(samples, default=0) < 3 and not all(map(self.is_likely, differing))
        if self._is_isolated or not differing or (is_thorough and may_be_noise):
            return
        diverging = {step.episode for step in differing if self._diverges(step)}
        self._has_extras_apart = any(step.role == "extra" and self._diverges(step) for step in self.differing())
        episodes = {0, *(step.episode for step in differing)}
        kept = [step for step in self.steps if step.episode in episodes]
        dropped = [step for step in self.leading_to(set(differing)) if step.episode not in episodes]
        if diverging or self._has_extras_apart or (is_thorough and len(dropped) > WORTH_ISOLATING):
            self._is_isolated = True
            unspoilt = set(takewhile(lambda step: step.episode in episodes - diverging or not step.writes, self.steps))
            for step in set(differing) - (set() if self._has_extras_apart else unspoilt):
                del self._fields[step], self._samples[OLD][step], self._samples[NEW][step]
                self._repeats.pop(step, None)
            self.steps = sorted(kept, key=lambda step: step.episode in diverging)

    def _diverges(self, step: Step) -> bool:
        return step.writes and len({(self.samples(side, step)[0].status or 500) < 400 for side in (OLD, NEW)}) == 2

    def _side_needed(self, step: Step, runs: int) -> int | None:
        olds, news = self.samples(OLD, step), self.samples(NEW, step)
        latest = OLD if olds[-1].at > news[-1].at else NEW
        if min(len(olds), len(news)) < runs:
            return 1 - latest if len(olds) == len(news) else OLD if len(olds) < len(news) else NEW
        if {each.is_recorded for each in olds}.isdisjoint(each.is_recorded for each in news):
            return OLD if olds[0].is_recorded else NEW  # the client may be what differs
        # If one version ran both before and after the other, a clock that told them apart has moved for it too.
        if runs > 1 and not (_surrounds(olds, news) or _surrounds(news, olds)):
            return None if all(map(_is_plain, self._fields[step])) else 1 - latest
        return None

    def _runs_needed(self, group: Sequence[Step], noisy: set[tuple[str, str]]) -> int:
        step = next((each for each in group if each in self._repeats), group[0])
        fields, olds, news = self._fields[step], self.samples(OLD, step), self.samples(NEW, step)
        is_near_noise = any((step.route, any_index(field.at)) in noisy for field in fields)
        if self._saw_chance:
            return CHANCE_RUNS
        if olds[0].reply is None or news[0].reply is None or self._is_slow(step):
            return 3
        if step not in self._repeats or any(map(_is_reordering, fields)):
            return CHANCE_RUNS if is_near_noise else UNSTEADY_RUNS
        side, repeats = self._repeats[step]
        others = self.samples(1 - side, step)
        per_request = {field.at for each in repeats for field in changed_fields(repeats[:1], [each])}
        if any(_is_plain(field) and field.at not in per_request for field in self._noise(step)):
            return CHANCE_RUNS  # something is chosen once for each start, which repeats cannot show
        kept = {field.at for field in changed_fields(others, self.samples(side, step) + repeats)}
        places = {field.at for field in changed_fields(others, self.samples(side, step))}
        if not all(_drifts(at, others[0], repeats) for at in places - kept):
            return CHANCE_RUNS if is_near_noise else UNSTEADY_RUNS
        is_simple = places <= kept and not is_near_noise and all(map(_is_plain, fields))
        if self._least == QUICK_RUNS:
            return 1 if is_simple and self._have_known_noise(group) else QUICK_RUNS
        # In a steady service, a steady reply from changed lines needs no more to explain it.
        is_explained = is_simple and not self._saw_noise and any(self.causes.get(each) for each in group)
        return QUICK_RUNS if is_explained else THOROUGH_RUNS

    def _have_known_noise(self, group: Sequence[Step]) -> bool:
        """Tell whether no neighbour wrote before these, and the suite's calls have shown their route's noise."""
        early = set(takewhile(lambda step: step.role != "neighbour" or not step.writes, self.steps))
        is_known = any(
            step.role == "call" and step.route == group[0].route and len(self.samples(OLD, step)) > 1 for step in early
        )
        return is_known and all(step in early for step in group)

    def _noise(self, step: Step) -> Fields:
        """Find the fields that differ between runs of one version."""
        sides = [self.samples(side, step) for side in (OLD, NEW)]
        if self._varying.get(step, (0,))[0] != sum(map(len, sides)):
            found = (field for side in sides for each in side[1:] for field in changed_fields(side[:1], [each]))
            self._varying[step] = sum(map(len, sides)), tuple(found)
        return self._varying[step][1]

    def _noisy_places(self) -> set[tuple[str, str]]:
        by_route = defaultdict(list)
        for step in self.steps:
            by_route[step.route].append(step)
        routes = {step.route for step in self.differing()}
        return {
            (route, any_index(field.at))
            for route in routes
            for step in by_route[route][:20]
            for field in self._noise(step)
        }


def size(step: Step) -> tuple[int, str]:
    return len(step.request.path) + len(step.request.body), step.request.path


def _surrounds(outer: Sequence[Sample], inner: Sequence[Sample]) -> bool:
    first, last = min(each.at for each in outer), max(each.at for each in outer)
    return any(first < each.at < last for each in inner)


def any_index(at: str) -> str:
    return re.sub(r"/\d+(?=/|$)", "/*", at)


def likeness(step: Step, fields: Fields) -> Hashable:
    """Give what two steps share if they show the same change. Only a change of headers is the same on any route."""
    if all(field.at.startswith("/headers/") and _is_plain(field) for field in fields):
        return repr(fields)
    statuses = [repr(field) for field in fields if field.at == "/status"]
    return step.route, statuses[0] if statuses else frozenset(any_index(field.at) for field in fields)


def _words(field: ChangedField) -> tuple[list[str], list[str]]:
    before, after = (each if isinstance(each, str) else json.dumps(each) for each in (field.before, field.after))
    return words(before[:10_000]), words(after[:10_000])


def _is_plain(field: ChangedField) -> bool:
    """Tell whether a field differs in more than what could be a time, an id or a hash of either."""
    before, after = map(set, _words(field))
    suspects = [
        {word for word in each if TIME.search(word) or _is_long(word)} for each in (before - after, after - before)
    ]
    return not all(suspects)


def _is_long(word: str) -> bool:
    return is_opaque(word) and not re.fullmatch(r"\d{1,7}\.\d+|[a-z_/-]+", word)


def _is_reordering(field: ChangedField) -> bool:
    before, after = _words(field)
    return len(before) > 1 and sorted(before) == sorted(after)


def _drifts(at: str, other: Sample, repeats: Sequence[Sample]) -> bool:
    """Tell whether a field takes a new value at each repeat, as a balance does. A choice among a few would not."""
    values = [repr(field.after) for each in repeats for field in changed_fields([other], [each]) if field.at == at]
    return len(set(values)) >= len(repeats) - 1 > 0 and len({each.status for each in repeats}) == 1
