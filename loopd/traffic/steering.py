"""The budget of neighbours is spent here, in rounds, on the requests that came nearest to the changed lines."""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count, groupby

from loopd.traffic.access import has_credentials, without_credentials
from loopd.traffic.changed_code import ChangedCode, FileLine, RanLines
from loopd.traffic.compare import Sample
from loopd.traffic.neighbours import Neighbours, Variation
from loopd.traffic.replay import Script, Step
from loopd.traffic.slots import READS, slots

ROUNDS = 3  # of reads, and then of writes
MAX_SEEDS = 40
MAX_NEW_SEEDS = 8  # in each round
MAX_SETUP_SEEDS = 6  # calls whose earlier writes are varied too
SETUP_SHARE = 0.8
TRACED_ALIKE = 8  # calls of one form that are traced one by one
FAR = 0.03  # the nearness of a request that ran nothing near the change
NEIGHBOUR_SECONDS = 1.0  # beyond a few times what its call took
MAX_HANGS = 4  # slow replies on one route, or lost ones for one slot, where a slow one counts twice
MAX_SECONDS = 120  # for all neighbours
CHOICES_FOR_EACH = 6  # neighbour in the budget; the rest would never be reached

Send = Callable[[Step, str], Sample | None]  # sends a step, traced under a label; None once the service is lost
Traces = Callable[[], Mapping[str, RanLines]]  # gives what has run so far, by label


@dataclass(frozen=True, eq=False)
class _Choice:
    seed: Step
    variation: Variation
    weight: float
    then: Step | None = None  # a later call, nearer to the change, that works on what the seed writes


class Steering:
    """This explores one start of a traced service. What it sent becomes the script for all other starts."""

    def __init__(self, script: Script, neighbours: Neighbours, code: ChangedCode, send: Send, traces: Traces) -> None:
        self._script, self._neighbours, self._code, self._send, self._traces = script, neighbours, code, send, traces
        self.steps: list[Step] = []  # all that was sent
        self._fresh: dict[str, tuple[Step, Sample]] = {}  # by label, since the traces were last read
        self._choices: list[_Choice] = []
        self._covered: Counter[FileLine] = Counter()
        self._spent: Counter[object] = Counter()
        self._tried: set[object] = {(step.request, "whole", None) for step in script.steps}
        self._took: dict[int, float] = {}
        self._hung: Counter[object] = Counter()
        self._episodes = count(1)
        self._deadline = 0.0
        self._most_choices = 0

    def run(self, budget: int) -> None:
        """Send the suite's calls, and then this many neighbours. Reads come first, so that no write spoils them."""
        forms: Counter[object] = Counter()
        for step in self._script.steps:
            form = (step.route, *((slot.place, slot.name) for slot in slots(step.request) if slot.place != "path"))
            forms[form] += 1
            is_worth_tracing = forms[form] <= TRACED_ALIKE or len(self._script.steps) < 150
            if sample := self._try(step, is_traced=bool(budget) and is_worth_tracing):
                self._took[step.call] = sample.seconds if sample.reply else 0
        if not budget:
            return
        self._deadline, self._most_choices = time.monotonic() + MAX_SECONDS, CHOICES_FOR_EACH * budget + 200
        self._add_seeds(MAX_SEEDS)
        for number, variation in self._neighbours.guesses():
            self._choices.append(_Choice(self._script.steps[number], variation, variation.weight))
        likely = [each for each, _ in zip(self._best(lambda _: True, Counter()), range(budget), strict=False)]
        left = budget - sum(step.writes for _, step in likely)
        for writes in (False, True):
            for rounds_left in range(ROUNDS, 0, -1):
                # A neighbour that deletes may take away what the others need.
                def fits(method: str, writes: bool = writes, is_last: bool = rounds_left == 1) -> bool:
                    return method in READS if not writes else method not in READS and (is_last or method != "DELETE")

                spent = self._round(-(-left // rounds_left), fits)
                left, budget = left - spent, budget - spent
                if spent and budget:
                    self._add_seeds(MAX_NEW_SEEDS)
            left = budget
        self._send_without_credentials()

    def _send_without_credentials(self) -> None:
        """Try each route as a stranger would, whatever the budget. Those that delete go last."""
        calls = {step.route: step for step in reversed(self._script.steps) if has_credentials(step.request)}
        calls = {step.route: step for step in reversed(self._script.steps)} | calls
        for call in sorted(calls.values(), key=lambda step: (step.request.method == "DELETE", step.call)):
            for request in without_credentials(call.request):
                episode = next(self._episodes)
                setup = self._script.setup(call.call, episode)
                for step in setup:
                    self._try(step, is_traced=False)
                stranger = replace(call, request=request, role="neighbour", episode=episode, setup=setup)
                self._try(replace(stranger, seconds=self._seconds(call), is_anonymous=True), is_traced=False)

    def _try(self, step: Step, is_traced: bool = True) -> Sample | None:
        label = str(len(self.steps)) if is_traced else "others"
        if (sample := self._send(step, label)) is not None:
            self.steps.append(step)
            if is_traced and sample.reply:
                self._fresh[label] = step, sample
        return sample

    def _add_seeds(self, most: int) -> None:
        """Vary the calls that came nearest to the change, and the neighbours that first ran some row near it."""
        traces, nearness = self._traces(), self._code.nearness
        found = []
        for label, (step, sample) in self._fresh.items():
            rows = self._code.near_rows(traces.get(label, {}))
            is_new = any(row not in self._covered for row in rows)
            self._covered.update(rows)
            if step.role == "call" or is_new or (not traces and self._is_a_find(step, sample)):
                found.append((step, sample, rows))
        self._fresh = {}
        most_runs = max(self._covered.values(), default=1)
        weighed, alike = [], Counter[object]()
        for step, sample, rows in found:
            # A row that every request runs says less than one that few do.
            scores = [nearness[row] ** 2 * (1 - 0.4 * self._covered[row] / most_runs) for row in rows]
            weight = max(scores, default=0) + min(sum(scores), 10) / 30 + (FAR if traces else self._by_name(step))
            weighed.append((weight * 0.7 ** alike[step.route, rows], step, sample))
            alike[step.route, rows] += 1
        for weight, step, sample in sorted(weighed, key=lambda each: -each[0])[:most]:
            # Only the tokens of a recorded reply are carried to other starts.
            variations = self._neighbours.of(
                step.request, self._script.recorded[step.call] if step.role == "call" else sample, step.route
            )
            self._choices += [_Choice(step, each, weight * each.weight) for each in variations]
        # What such a call does also depends on the data that was written before it.
        calls = [(weight, step) for weight, step, _ in weighed if step.role == "call"]
        for weight, step in sorted(calls, key=lambda each: -each[0])[:MAX_SETUP_SEEDS]:
            for earlier in [each for each in self._script.setup(step.call, 0) if each.writes][-3:]:
                seed, reply = self._script.steps[earlier.call], self._script.recorded[earlier.call]
                for each in self._neighbours.of(seed.request, reply, seed.route):
                    if each.keeps_route and each.setup == "whole":
                        self._choices.append(_Choice(seed, each, SETUP_SHARE * weight * each.weight, step))

    def _is_a_find(self, step: Step, sample: Sample) -> bool:
        return step.route != self._script.steps[step.call].route and sample.status not in (404, 405, 501)

    def _by_name(self, step: Step) -> float:
        """Guess how near a request comes where nothing can be traced: by the words that it shares with the change."""
        hints = self._code.hints
        named = [slot.value if slot.place == "path" else slot.name for slot in slots(step.request)]
        routed = [weight for (_, path), weight in hints.routes.items() if step.request.path.startswith(path[:-1])]
        return 0.2 + max([0, *routed, *(hints.names.get(name, 0) for name in named)])

    def _best(self, fits: Callable[[str], bool], spent: Counter[object]) -> Iterator[tuple[_Choice, Step]]:
        """Give the choices in order. Each one that is taken makes those like it less worth trying."""

        def kinds(choice: _Choice) -> tuple[object, ...]:
            route, what = choice.seed.route, choice.variation.what
            return route, (route, what[:2]), (route, what)

        def worth(choice: _Choice) -> float:
            route, thing, same = (spent[each] for each in kinds(choice))
            return choice.weight / (1 + route / 150) / (1 + thing / 12) / (1 + same * 0.6)

        open_choices = [c for c in self._choices if not c.variation.keeps_route or fits(c.seed.request.method)]
        heap = heapq.nsmallest(self._most_choices, ((-worth(each), n, each) for n, each in enumerate(open_choices)))
        taken = set()
        while heap:
            was, number, choice = heapq.heappop(heap)
            if worth(choice) < -was * 0.85:
                heapq.heappush(heap, (-worth(choice), number, choice))
                continue
            seed, variation = choice.seed, choice.variation
            if self._hangs(choice):
                continue
            request = variation.make()
            key = self._key(choice, request)
            if fits(request.method) and key not in self._tried and key not in taken:
                taken.add(key)
                spent.update(kinds(choice))
                route = seed.route if variation.keeps_route else self._script.routes.of(request)
                yield choice, Step(request, seed.call, route, "neighbour", seconds=self._seconds(seed))

    def _key(self, choice: _Choice, request: object) -> tuple[object, ...]:
        """Give what makes a neighbour the same as one that was sent. Without a setup, the order cannot be varied."""
        setup = choice.variation.setup
        if setup == "less" and not self._script.setup(choice.seed.call, 0):
            setup = "whole"
        return request, setup, choice.then and choice.then.route

    def _hangs(self, choice: _Choice) -> bool:
        route = choice.seed.route
        return max(self._hung[route], self._hung[route, choice.variation.what[:2]]) >= MAX_HANGS

    def _round(self, most: int, fits: Callable[[str], bool]) -> int:
        chosen = [each for _, each in zip(range(most), self._best(fits, self._spent), strict=False)]
        used = {choice for choice, _ in chosen}
        self._choices = [each for each in self._choices if each not in used]
        self._tried |= {self._key(choice, step.request) for choice, step in chosen}

        def episode_of(each: tuple[int, tuple[_Choice, Step]]) -> tuple[bool, int, str, int]:
            """Reads of one call share a setup. Each write gets its own."""
            number, (choice, step) = each
            return step.request.method == "DELETE", step.call, choice.variation.setup, number if step.writes else 0

        for (_, call, kind, _), members in groupby(sorted(enumerate(chosen), key=episode_of), key=episode_of):
            if time.monotonic() > self._deadline:
                break
            episode = next(self._episodes)
            setup = self._script.setup(call, episode)
            if kind == "less":
                setup = setup[:-1]
            elif kind == "more" and self._script.steps[call].writes:
                setup += (replace(self._script.steps[call], role="setup", episode=episode),)
            for step in setup:
                self._try(step, is_traced=False)
            for _, (choice, step) in members:
                if not self._hangs(choice):
                    self._send_neighbour(choice, replace(step, episode=episode, setup=setup))
        return len(chosen)

    def _send_neighbour(self, choice: _Choice, step: Step) -> None:
        """Send a neighbour. If it writes, go on to the call that may show its effect."""
        sample = self._try(step)
        route, slot = choice.seed.route, choice.variation.what[:2]
        if sample and step.is_slow(sample):
            self._hung.update({route: 1, (route, slot): MAX_HANGS // 2})
        elif sample and sample.reply is None:
            self._hung[route, slot] += 1
        elif sample and step.writes and (sample.status or 0) < 400:
            look = choice.then or self._script.follow_up(step.call)
            if look:
                between = [each for each in self._script.setup(look.call, step.episode) if each.call > step.call]
                for each in between:
                    self._try(each, is_traced=False)
                setup, seconds = (*step.setup, step, *between), self._seconds(look)
                look = replace(look, role="neighbour", episode=step.episode, setup=setup, looks_after=step)
                self._try(replace(look, seconds=seconds), is_traced=False)

    def _seconds(self, step: Step) -> float:
        return NEIGHBOUR_SECONDS + 3 * self._took.get(step.call, 0)
