"""One run of one version of the service, in which it is sent a script's steps."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from loopd.budget import Budget
from loopd.steps.unreached import united
from loopd.targets import readiness
from loopd.targets.target import Live
from loopd.trace.coverage import Coverage
from loopd.traffic.compare import Sample
from loopd.traffic.confirming import REPEATS
from loopd.traffic.first_run import OTHERS
from loopd.traffic.replay import ENDLESS, Replay, Script, Step

MAX_RESTARTS = 8
MAX_REPEATED_BYTES = 1_000_000  # for one step
PROBE_SECONDS = 1.0
PROGRESS_SECONDS = 0.5


class ServedCode:
    """If a request stops the service, a fresh one is brought to the same state."""

    def __init__(
        self,
        start: Callable[[ExitStack], tuple[Live, Replay]],
        script: Script,
        budget: Budget,
        ready: str | None,
        report: Callable[[str], None],
    ) -> None:
        self._start, self._script, self._budget, self._ready, self._report = start, script, budget, ready, report
        self._stack = ExitStack()
        self._served: tuple[Live, Replay] | None = None
        self._label = ""
        self._restarts = -1
        self._earlier = Coverage()  # of the services that were lost
        self._latest: Coverage | None = None
        self._history: list[Step] = []
        self._of = ""  # how many steps there are to send, if that is known
        self._reported = 0.0
        self.samples: dict[Step, Sample] = {}

    def close(self) -> None:
        self._stack.close()

    def send_all(self, steps: Sequence[Step], labels: Mapping[Step, str]) -> None:
        self._of = f" of {len(steps):,}"
        for step in steps:
            self.send(step, labels.get(step, OTHERS))

    def send(self, step: Step, label: str) -> Sample | None:
        """Send a step, and trace it under this label. Give None once the service has been lost too often."""
        if not (served := self._served or self._bring_up()):
            return None
        live, replay = served
        if live.tracer and label != self._label:
            live.tracer.switch(label)
        self._label, self._latest = label, None
        self._tell(f"request {len(self.samples) + 1:,}{self._of}")
        sample = self.samples[step] = self._send(replay, step)
        if _may_be_stuck(sample) and not self._still_answers(live):
            self._earlier = self.coverage()
            self._served = None
            self._stack.close()
        elif sample.reply and step.may_matter_later:
            self._history.append(step)
        return sample

    def repeat(self, step: Step) -> list[Sample]:
        """Send a step again and again, each time after what leads up to it. Give nothing unless all are answered."""
        repeats: list[Sample] = []
        times = max(2, min(REPEATS, MAX_REPEATED_BYTES // (self.samples[step].size + 1)))
        while self._served and len(repeats) < times:
            replay = self._served[1]
            self._tell("a request again, to rule out chance")
            for each in (*self._script.leading_to(step), step):
                sample = self._send(replay, each, again=len(repeats) + 1)
                if _may_be_stuck(sample):
                    self._served = None  # it may be stuck, and then every further repeat would wait in vain
                    return []
            repeats.append(sample)
        return repeats

    def coverage(self) -> Coverage:
        if self._latest is None:
            tracer = self._served[0].tracer if self._served else None
            now = tracer.collect() if tracer else Coverage()
            lines = {**self._earlier.lines, **now.lines}
            if both := self._earlier.lines.get(OTHERS):
                lines[OTHERS] = united([both, lines[OTHERS]])
            self._latest = replace(now, lines=lines, startup=now.startup or self._earlier.startup)
        return self._latest

    def _send(self, replay: Replay, step: Step, again: int = 0) -> Sample:
        sample = replay.send(step, self._budget.seconds_left(), again)
        self._budget.seconds_left()  # a reply that the budget cut off is no sample
        return sample

    def _tell(self, what: str) -> None:
        if time.monotonic() > self._reported + PROGRESS_SECONDS:
            self._reported = time.monotonic()
            self._report(what)

    def _bring_up(self) -> tuple[Live, Replay] | None:
        if self._restarts == MAX_RESTARTS:
            return None
        self._restarts += 1
        self._served, self._label = self._start(self._stack), ""
        if self._history and (tracer := self._served[0].tracer):
            tracer.switch(OTHERS)
        for step in self._history:
            self._send(self._served[1], step)
        return self._served

    def _still_answers(self, live: Live) -> bool:
        path = None if "://" in (self._ready or "") else self._ready
        with suppress(readiness.NoAnswer):
            return bool(readiness.get(readiness.join(live.environment.url, path), {}, PROBE_SECONDS))
        return False


def _may_be_stuck(sample: Sample) -> bool:
    return sample.reply.body == ENDLESS if sample.reply else not sample.unsent
