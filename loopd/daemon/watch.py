"""The daemon: wait for a trigger, verify, mend what is worth mending, and tell of what changed."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import replace

from loopd.daemon import footprint, notices
from loopd.daemon.allowance import Allowance, seconds_until_tomorrow
from loopd.daemon.configuration import Configuration
from loopd.daemon.efforts import Efforts, landed_commits, patched_files
from loopd.daemon.runs import Runs
from loopd.daemon.stop import Stop
from loopd.daemon.tree import Tree
from loopd.daemon.triggers import WHOLE_SUITE, Trigger, Triggers
from loopd.daemon.upstream import Stuck, fast_forward
from loopd.daemon.watcher import Watcher
from loopd.daemon.webhook import Courier
from loopd.errors import Busy, Interrupted, UserError
from loopd.results import Selection
from loopd.run.request import Request
from loopd.state.events import Emit, Event
from loopd.state.record import Record

BUSY_SECONDS = 2
BACK_OFF_SECONDS = (5, 20, 60, 300, 900, 3600)
IDLE_AFTER_SECONDS = 20


def watch(configuration: Configuration, propose: bool, dashboard: AbstractContextManager[str | None]) -> None:
    """Until a stop signal."""
    stop, voice = Stop(), configuration.voice
    # watchfiles turns whatever a signal handler raises into KeyboardInterrupt.
    with stop.listening(), suppress(Interrupted, KeyboardInterrupt), ExitStack() as stack:
        if url := stack.enter_context(dashboard):
            voice.say("dashboard", f"The dashboard is at {url}")
        daemon = Daemon(configuration, propose, stop, stack)
        voice.say("watch", f"Watching {configuration.settings.project}")
        while True:
            stop.check()
            daemon.step()
    voice.say("watch", "Stopped.")


class Daemon:
    def __init__(self, configuration: Configuration, propose: bool, stop: Stop, stack: ExitStack) -> None:
        self.configuration, self.propose, self.stop = configuration, propose, stop
        self.repo, self.voice = configuration.repo, configuration.voice
        self.tree = Tree(self.repo)
        self.courier = stack.enter_context(closing(Courier(self.voice)))
        self.runs = stack.enter_context(closing(Runs(self.repo, stop)))
        self.triggers = Triggers(self.repo, stack.enter_context(closing(Watcher(self.repo, self.voice))), self.tree)
        self.allowance = Allowance(configuration)
        self._outages = Counter[str]()  # runs in a row that could not judge, for each tier
        self._mend_at = 0.0
        self._idle_at = float("inf")

    def step(self) -> None:
        trigger = None
        try:
            trigger = self.triggers.next(self.configuration.settings.config)
            self.configuration.refresh()
            if trigger:
                self._answer(trigger)
                self.voice.withdraw("trouble")
                footprint.shrink()
                self._idle_at = time.monotonic() + IDLE_AFTER_SECONDS
            elif time.monotonic() > self._idle_at:
                self._idle_at = float("inf")
                if footprint.is_too_large():  # as when the suite imports large libraries
                    self.runs.close()
                    self.voice.complain("memory", "To save memory, pytest is kept warm only while runs keep coming.")
        except (UserError, OSError) as error:  # a busy repo, a full disk, git in a bad way
            self.voice.complain("trouble", f"Waiting to try again. {getattr(error, 'problem', error)}")
            if trigger:
                self.triggers.add(trigger, BUSY_SECONDS if isinstance(error, Busy) else BACK_OFF_SECONDS[1])
            else:
                time.sleep(BUSY_SECONDS)

    def _answer(self, trigger: Trigger) -> None:
        selection = Selection(tier=None if trigger.tier == WHOLE_SUITE else trigger.tier)
        request = Request("run", selection, trigger.name, propose=self.propose)
        if not trigger.mends:
            self._verify(replace(request, command="check"))
            return
        if trigger.name in ("start", "schedule") and self.configuration.settings.config.watch.fast_forward:
            self._fast_forward()
        self.triggers.cover_head(trigger.tier)

        # `run` writes to LOOP.md whenever it is not green, so while trouble lasts we only check.
        outcomes = self.configuration.recall("outcomes").get("tiers", {})
        known = outcomes.get(trigger.tier, "green")
        record = self._verify(request if known == "green" else replace(request, command="check"))
        if known not in ("green", _state(record)) and not Efforts(self.configuration, self.tree, record).untried(
            record
        ):
            record = self._verify(request)
        efforts = Efforts(self.configuration, self.tree, record)
        if efforts.untried(record):
            record = self._mend(request, trigger, efforts) or record

        self.configuration.remember("outcomes", {"tiers": {**outcomes, trigger.tier: _state(record)}})
        self._notify(record, trigger, efforts.given_up(record))
        self._follow_outage(record, trigger)

    def _verify(self, request: Request) -> Record:
        # Each warm pytest takes tens of megabytes, and nobody waits for another tier's schedule.
        warm = (request.selection.tier or WHOLE_SUITE) == self.triggers.everyday_tier
        return self._perform(lambda view: self.runs.verify(request, self.configuration.settings, warm, view))

    def _mend(self, request: Request, trigger: Trigger, efforts: Efforts) -> Record | None:
        def run(view: Emit) -> Record:
            def charging(event: Event) -> None:
                self.allowance.charge(event)
                view(event)

            return self.runs.mend(request, self.allowance.capped(), efforts.setbacks > 0, charging)

        record = None
        if not self.allowance.exhausted() and (not efforts.setbacks or time.monotonic() >= self._mend_at):
            self.voice.withdraw("budget")
            record = self._perform(run)
            efforts.learn(record, bool(self.allowance.exhausted()))
            if not efforts.untried(record):
                return record
            self._mend_at = time.monotonic() + _back_off(efforts.setbacks)
        if limit := self.allowance.exhausted():
            seconds = seconds_until_tomorrow()
            self.voice.complain("budget", f"The daily budget is spent ({limit}). Until tomorrow, loopd only verifies.")
        else:
            seconds = self._mend_at - time.monotonic()
            if record:
                self.voice.say("retry", f"The fixers could not all be tried. Trying again in {seconds:.0f} s.")
        self.triggers.add(Trigger("retry", trigger.tier), seconds)
        return record

    def _perform(self, run: Callable[[Emit], Record]) -> Record:
        self.stop.check()
        verified = self.tree.verified
        self.tree.before_run()
        with self.voice.live() as view:
            record = run(view)
        if record.end.outcome == "busy":
            self.tree.verified = verified  # so that a save is still news when it is tried again
            raise Busy(record.end.message.partition("\n")[0], "")
        self.voice.conclude(record)
        if record.end.outcome in ("interrupted", "error"):
            self.stop.check()
        self.tree.after_run(patched_files(record))
        self.triggers.look_for_commits(landed_commits(record))
        return record

    def _fast_forward(self) -> None:
        try:
            if commit := fast_forward(self.repo, self.configuration.settings.config.loop.git_timeout):
                self.voice.say("upstream", f"Fast-forwarded to {commit[:12]}.")
                self.configuration.refresh()
            self.voice.withdraw("upstream")
        except Stuck as error:
            self.voice.complain("upstream", str(error))

    def _notify(self, record: Record, trigger: Trigger, given_up: set[str]) -> None:
        configuration, settings = self.configuration, self.configuration.settings
        kind, state = notices.advance(configuration.recall("notices"), record, trigger.tier, given_up)
        configuration.remember("notices", state)
        if kind and configuration.webhook:
            body = notices.as_json(kind, record, self.voice.redactor.text(settings.project.name), trigger.tier)
            slack = settings.config.watch.webhook_format == "slack"
            self.courier.send(configuration.webhook, notices.as_slack(body) if slack else body)
        if kind == "gave_up":
            self.voice.say("gave_up", "loopd will not try this again until the code or the failure changes.")

    def _follow_outage(self, record: Record, trigger: Trigger) -> None:
        """An outage ends without a commit, and a deployment may only be late."""
        end = record.end
        if end.outcome == "inconclusive" and (not end.findings or any(f.verdict == "infra" for f in end.findings)):
            self._outages[trigger.tier] += 1
            self.triggers.add(Trigger("retry", trigger.tier), _back_off(self._outages[trigger.tier]))
        else:
            self._outages.pop(trigger.tier, None)


def _state(record: Record) -> str:
    return {"fixed": "green", "proposed": "red"}.get(record.end.outcome, record.end.outcome)


def _back_off(failures: int) -> float:
    return BACK_OFF_SECONDS[max(0, min(failures, len(BACK_OFF_SECONDS)) - 1)]
