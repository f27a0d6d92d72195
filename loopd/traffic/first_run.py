"""Send one traced service the suite's calls, the extras and the neighbours. Every later start gets the same steps."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count, groupby, islice

from loopd.traffic.access import credentials, without_credentials
from loopd.traffic.calls import HttpRequest
from loopd.traffic.changed_code import ChangedCode, RanLines
from loopd.traffic.compare import Sample
from loopd.traffic.neighbours import in_turns, neighbours
from loopd.traffic.replay import Script, Step
from loopd.traffic.slots import slots

OTHERS = "others"  # the label of all steps that are not traced by themselves
TRACED_ALIKE = 3  # calls with one route and the same parameters
NEIGHBOUR_SECONDS = 1.0  # beyond a few times what its call took
MAX_HANGS = 4  # on one route
MAX_SECONDS = 40  # for all neighbours
MAX_BYTES = 12_000_000  # of their bodies, which every run's replies keep in memory
MAX_TRACED_EXTRAS = 200

Send = Callable[[Step, str], Sample | None]  # sends a step, traced under a label; None once the service is lost
Traces = Callable[[], Mapping[str, RanLines]]  # gives what has run so far, by label


class FirstRun:
    def __init__(self, script: Script, code: ChangedCode, send: Send, traces: Traces) -> None:
        self._script, self._code, self._send, self._traces = script, code, send, traces
        self.steps: list[Step] = []  # all that was sent
        self.labels: dict[Step, str] = {}  # of the steps that were traced by themselves
        self._seeds: list[Step] = []
        self._took: dict[int, float] = {}
        self._sizes: dict[int, int] = {}
        self._hung: Counter[str] = Counter()
        self._episodes = count(1)

    def send_calls(self) -> None:
        forms: Counter[object] = Counter()
        for step in self._script.steps:
            form = (step.route, *((slot.place, slot.name) for slot in slots(step.request) if slot.place != "path"))
            forms[form] += 1
            is_seed = forms[form] <= TRACED_ALIKE
            if (sample := self._try(step, is_seed)) and sample.reply:
                self._took[step.call], self._sizes[step.call] = sample.seconds, sample.size
                self._seeds += [step] * (is_seed and not step.is_stream)

    def send_extras(self, steps: Iterable[Step]) -> None:
        for number, step in enumerate(steps):
            self._try(step, is_traced=number < MAX_TRACED_EXTRAS)

    def send_neighbours(self, budget: int) -> None:
        """Send up to this many neighbours, and then each route's request without its credentials."""
        if budget and (seeds := self._seeds):
            uncalled = list(self._uncalled_routes(seeds))
            self._send_all([*uncalled, *islice(self._neighbours(seeds, uncalled), budget)])
            self._send_all(self._anonymous())

    def _neighbours(self, seeds: Sequence[Step], uncalled: Sequence[Step]) -> Iterator[Step]:
        """Vary first the calls that ran the changed lines, then those that ran their functions, then the rest."""
        traces, seen = self._traces(), {step.request for step in self._script.steps}
        distances = {seed: self._code.distance(traces.get(self.labels[seed], {})) for seed in seeds}
        distances |= dict.fromkeys(uncalled, 0 if traces else min(distances.values()))

        def few_of(seed: Step) -> Iterator[Step]:
            return islice(of(seed), MAX_BYTES // 2 // (self._sizes.get(seed.call, 0) + 1))

        def of(seed: Step) -> Iterator[Step]:
            if seed.writes:  # the same write, a second time
                yield self._neighbour(seed, seed.request)
            for request in neighbours(seed.request, seed.route, self._code.literals):
                if request not in seen:
                    seen.add(request)
                    yield self._neighbour(seed, request)

        ordered = sorted(distances, key=distances.__getitem__)
        return chain.from_iterable(in_turns(map(few_of, alike)) for _, alike in groupby(ordered, distances.__getitem__))

    def _uncalled_routes(self, seeds: Sequence[Step]) -> Iterator[Step]:
        """Read the routes that are declared near the change, with the suite's login."""
        seed = next((each for each in seeds if credentials(each.request)), seeds[0])
        headers = tuple(each for each in seed.request.headers if not each[0].startswith("content-"))
        called = {step.route for step in self._script.steps}
        for path in self._code.routes:
            request = HttpRequest("GET", re.sub(r"\{\w*\}", "1", path), headers)
            if (route := self._script.routes.of(request)) not in called:
                yield replace(self._neighbour(seed, request), route=route)

    def _anonymous(self) -> Iterator[Step]:
        # For each route, the first call that has credentials, or else its first call.
        ordered = sorted(self._script.steps, key=lambda step: (bool(credentials(step.request)), -step.call))
        for call in {step.route: step for step in ordered}.values():
            for request in without_credentials(call.request):
                yield replace(self._neighbour(call, request), is_anonymous=True)

    def _neighbour(self, seed: Step, request: HttpRequest) -> Step:
        seconds = NEIGHBOUR_SECONDS + 3 * self._took.get(seed.call, 0)
        return Step(request, seed.call, seed.route, "neighbour", seconds=seconds, is_stream=seed.is_stream)

    def _send_all(self, steps: Iterable[Step]) -> None:
        """Send reads first and deletes last. The reads of one call share a setup, and each write gets its own."""
        deadline, room = time.monotonic() + MAX_SECONDS, MAX_BYTES

        def is_over(step: Step) -> bool:
            return not step.is_anonymous and (time.monotonic() > deadline or room < 0)

        def episode_of(numbered: tuple[int, Step]) -> tuple[bool, bool, int, int]:
            number, step = numbered
            return step.request.method == "DELETE", step.writes, step.call, number * step.writes

        for _, numbered in groupby(sorted(enumerate(steps), key=episode_of), key=episode_of):
            members, episode = [step for _, step in numbered], next(self._episodes)
            if is_over(members[0]):
                break
            call = self._script.steps[members[0].call]
            setup = self._script.setup(call.call, episode)
            if members[0].request == call.request:
                setup += (replace(call, role="setup", episode=episode),)
            for step in setup:
                self._try(step)
            for step in members:
                if step.is_anonymous or (self._hung[step.route] < MAX_HANGS and not is_over(step)):
                    sample = self._try(replace(step, episode=episode, setup=setup))
                    room -= sample.size if sample else 0
                    self._hung[step.route] += bool(sample and (sample.reply is None or step.is_slow(sample)))

    def _try(self, step: Step, is_traced: bool = False) -> Sample | None:
        if is_traced:
            self.labels[step] = str(len(self.labels))
        if (sample := self._send(step, self.labels.get(step, OTHERS))) is not None:
            self.steps.append(step)
        return sample
