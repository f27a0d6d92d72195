"""Send one traced service the suite's calls and their neighbours. Every later start is sent the same steps."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count, groupby, islice

from loopd.traffic.access import has_credentials, without_credentials
from loopd.traffic.calls import HttpRequest
from loopd.traffic.changed_code import ChangedCode, RanLines
from loopd.traffic.compare import Sample
from loopd.traffic.neighbours import in_turns, neighbours
from loopd.traffic.replay import Script, Step
from loopd.traffic.slots import slots

TRACED_ALIKE = 3  # calls with one route and the same parameters
NEIGHBOUR_SECONDS = 1.0  # beyond a few times what its call took
MAX_HANGS = 4  # on one route
MAX_SECONDS = 120  # for all neighbours

Send = Callable[[Step, str], Sample | None]  # sends a step, traced under a label; None once the service is lost
Traces = Callable[[], Mapping[str, RanLines]]  # gives what has run so far, by label


class FirstRun:
    def __init__(self, script: Script, code: ChangedCode, send: Send, traces: Traces) -> None:
        self._script, self._code, self._send, self._traces = script, code, send, traces
        self.steps: list[Step] = []  # all that was sent
        self._took: dict[int, float] = {}
        self._hung: Counter[str] = Counter()
        self._episodes = count(1)

    def run(self, budget: int) -> None:
        """Send the calls, then up to this many neighbours, then each route's request without its credentials."""
        forms: Counter[object] = Counter()
        seeds = []
        for step in self._script.steps:
            form = (step.route, *((slot.place, slot.name) for slot in slots(step.request) if slot.place != "path"))
            forms[form] += 1
            is_seed = bool(budget) and forms[form] <= TRACED_ALIKE
            if (sample := self._try(step, str(step.call) if is_seed else "others")) and sample.reply:
                self._took[step.call] = sample.seconds
                seeds += [step] * is_seed
        if seeds:
            uncalled = list(self._uncalled_routes(seeds))
            self._send_all([*uncalled, *islice(self._neighbours(seeds, uncalled), budget)], MAX_SECONDS)
            self._send_all(self._anonymous(), float("inf"))

    def _neighbours(self, seeds: Sequence[Step], uncalled: Sequence[Step]) -> Iterator[Step]:
        """Vary first the calls that ran the changed lines, then those that ran their functions, then the rest."""
        traces, seen = self._traces(), {step.request for step in self._script.steps}
        distances = {seed: self._code.distance(traces.get(str(seed.call), {})) for seed in seeds}
        distances |= dict.fromkeys(uncalled, 0 if traces else min(distances.values()))

        def of(seed: Step) -> Iterator[Step]:
            if seed.writes:  # the same write, a second time
                yield self._neighbour(seed, seed.request)
            for request in neighbours(seed.request, seed.route, self._code.literals):
                if request not in seen:
                    seen.add(request)
                    yield self._neighbour(seed, request)

        ordered = sorted(distances, key=distances.__getitem__)
        return chain.from_iterable(in_turns(map(of, alike)) for _, alike in groupby(ordered, distances.__getitem__))

    def _uncalled_routes(self, seeds: Sequence[Step]) -> Iterator[Step]:
        """Read the routes that are declared near the change, with the suite's login."""
        seed = next((each for each in seeds if has_credentials(each.request)), seeds[0])
        headers = tuple(each for each in seed.request.headers if not each[0].startswith("content-"))
        called = {step.route for step in self._script.steps}
        for path in self._code.routes:
            request = HttpRequest("GET", re.sub(r"\{\w*\}", "1", path), headers)
            if (route := self._script.routes.of(request)) not in called:
                yield replace(self._neighbour(seed, request), route=route)

    def _anonymous(self) -> Iterator[Step]:
        # For each route, the first call that has credentials, or else its first call.
        ordered = sorted(self._script.steps, key=lambda step: (has_credentials(step.request), -step.call))
        for call in {step.route: step for step in ordered}.values():
            for request in without_credentials(call.request):
                yield replace(self._neighbour(call, request), is_anonymous=True)

    def _neighbour(self, seed: Step, request: HttpRequest) -> Step:
        seconds = NEIGHBOUR_SECONDS + 3 * self._took.get(seed.call, 0)
        return Step(request, seed.call, seed.route, "neighbour", seconds=seconds)

    def _send_all(self, steps: Iterable[Step], seconds: float) -> None:
        """Send reads first and deletes last. The reads of one call share a setup, and each write gets its own."""
        deadline = time.monotonic() + seconds

        def episode_of(numbered: tuple[int, Step]) -> tuple[bool, bool, int, int]:
            number, step = numbered
            return step.request.method == "DELETE", step.writes, step.call, number * step.writes

        for _, numbered in groupby(sorted(enumerate(steps), key=episode_of), key=episode_of):
            if time.monotonic() > deadline:
                break
            members, episode = [step for _, step in numbered], next(self._episodes)
            call = self._script.steps[members[0].call]
            setup = self._script.setup(call.call, episode)
            if members[0].request == call.request:
                setup += (replace(call, role="setup", episode=episode),)
            for step in setup:
                self._try(step)
            for step in members:
                if step.is_anonymous or self._hung[step.route] < MAX_HANGS:
                    sample = self._try(replace(step, episode=episode, setup=setup))
                    self._hung[step.route] += bool(sample and (sample.reply is None or step.is_slow(sample)))

    def _try(self, step: Step, label: str = "others") -> Sample | None:
        if (sample := self._send(step, label)) is not None:
            self.steps.append(step)
        return sample
