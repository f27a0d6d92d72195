"""The daemon waits for a trigger, verifies, mends what is worth mending, and tells of what changed."""

import gc
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import asdict, replace

from loopd.config.schema import Config
from loopd.daemon import attempts, daily_budget, notices
from loopd.daemon.attempts import AttemptNote, PastAttempts, landed_commits, patched_files
from loopd.daemon.configuration import Configuration
from loopd.daemon.problems import StandingProblems
from loopd.daemon.runs import MendOrder, Runs, holds_too_much_memory
from loopd.daemon.saves import SaveTracker
from loopd.daemon.stop import Stop
from loopd.daemon.triggers import WHOLE_SUITE, Trigger, Triggers
from loopd.daemon.upstream import CannotFastForward, fast_forward
from loopd.daemon.watcher import Watcher
from loopd.daemon.webhook import WebhookSender
from loopd.errors import Busy, Interrupted, UserError
from loopd.repo.git import Repo
from loopd.reports import log
from loopd.results import Selection
from loopd.run.request import Request
from loopd.run.status import status_of
from loopd.state.events import Event
from loopd.state.record import Record

BUSY_SECONDS = 2
BACK_OFF_SECONDS = (5, 20, 60, 300, 900, 3600)
IDLE_AFTER_SECONDS = 20


def watch(
    repo: Repo,
    configuration: Configuration,
    propose: bool,
    dashboard: AbstractContextManager[str | None],
    conclude: Callable[[Record], None],
) -> None:
    """Run the daemon until a stop signal. `conclude` is shown each run that has ended."""
    stop = Stop()
    # watchfiles turns whatever a signal handler raises into KeyboardInterrupt.
    with stop.listening(), suppress(Interrupted, KeyboardInterrupt), ExitStack() as stack:
        if url := stack.enter_context(dashboard):
            log.say("dashboard", f"The dashboard is at {url}")
        daemon = Daemon(repo, configuration, propose, conclude, stop, stack)
        log.say("watch", f"Watching {configuration.settings.project}")
        while True:
            stop.check()
            daemon.step()
    log.say("watch", "Stopped.")


class Daemon:
    def __init__(
        self,
        repo: Repo,
        configuration: Configuration,
        propose: bool,
        conclude: Callable[[Record], None],
        stop: Stop,
        stack: ExitStack,
    ) -> None:
        self.repo, self.configuration, self.propose = repo, configuration, propose
        self.conclude, self.stop = conclude, stop
        self.problems = StandingProblems()
        self.saves = SaveTracker(repo)
        self.webhook = stack.enter_context(closing(WebhookSender()))
        self.runs = stack.enter_context(closing(Runs(repo, stop)))
        self.triggers = Triggers(repo, stack.enter_context(closing(Watcher(repo))), self.saves)
        self._outages = Counter[str]()  # runs in a row that could not judge, for each tier
        self._mend_at = 0.0
        self._idle_at = float("inf")

    @property
    def config(self) -> Config:
        return self.configuration.config

    def step(self) -> None:
        """Wait a moment for a trigger, and answer it."""
        trigger = None
        try:
            trigger = self.triggers.next(self.config)
            self.configuration.refresh()
            if trigger:
                self._answer(trigger)
                gc.collect()  # at the threshold that the CLI sets for short runs, old cycles would pile up
                self.problems.clear("trouble")
                self._idle_at = time.monotonic() + IDLE_AFTER_SECONDS
            elif time.monotonic() > self._idle_at:
                self._idle_at = float("inf")
                if holds_too_much_memory():  # as when the suite imports large libraries
                    self.runs.close()
                    self.problems.report("memory", "To save memory, pytest is kept warm only while runs keep coming.")
        except (UserError, OSError) as error:  # a busy repo, a full disk, git in a bad way
            self.problems.report("trouble", f"Waiting to try again. {getattr(error, 'problem', error)}")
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
        if trigger.name in ("start", "schedule") and self.config.watch.fast_forward:
            self._fast_forward()
        self.triggers.cover_head(trigger.tier)

        # `run` starts commands.after and moves the ratchet on, so while the state stays bad we only check.
        outcomes = self.configuration.recall("outcomes").get("tiers", {})
        known = outcomes.get(trigger.tier, "green")
        record = self._verify(request if known == "green" else replace(request, command="check"))
        past = self._past_attempts(record)
        if known not in ("green", _state(record)) and not past.untried(record):
            record = self._verify(request)
            past = self._past_attempts(record)
        if past.untried(record):
            record = self._mend(request, trigger, past, record) or record

        self.configuration.remember("outcomes", {"tiers": {**outcomes, trigger.tier: _state(record)}})
        self._notify(record, trigger, past.given_up(record))
        self._follow_outage(record, trigger)

    def _verify(self, request: Request) -> Record:
        # Each warm pytest takes tens of megabytes, and nobody waits for another tier's schedule.
        warm = (request.selection.tier or WHOLE_SUITE) == self.triggers.everyday_tier
        return self._perform(lambda: self.runs.verify(request, self.configuration.settings, warm))

    def _past_attempts(self, verified: Record) -> PastAttempts:
        fixers = self.configuration.fixers
        fix_timeouts = any(suite.fix_timeouts for suite in self.config.all_suites.values())
        note = AttemptNote(fixers=fixers)
        if attempts.fixable(verified, fix_timeouts) or any(each.intermittent for each in verified.end.findings):
            stored = self.configuration.recall(attempts.NOTE)
            note = attempts.current_note(stored, verified.start.head, fixers, self.repo, self.saves)
        past = PastAttempts(note, fix_timeouts)
        if past.give_up_intermittent(verified):
            self._remember_attempts(note, verified.start.head or "")
        return past

    def _remember_attempts(self, note: AttemptNote, head: str) -> None:
        note.head, note.files = head, self.saves.verified
        self.configuration.remember(attempts.NOTE, asdict(note))

    def _mend(self, request: Request, trigger: Trigger, past: PastAttempts, verified: Record) -> Record | None:
        """Have the worker mend what is untried, if the budget and the back-off allow, and plan a retry for the rest."""
        notes, note, record = self.configuration.shared_notes, past.note, None

        def view(event: Event) -> None:
            daily_budget.charge(notes, event)
            log.event(event)

        spent = daily_budget.spent_today(notes)
        limit = spent.limit_reached(self.config.watch)
        if not limit and (not note.setbacks or time.monotonic() >= self._mend_at):
            self.problems.clear("budget")
            settings = spent.cap(self.configuration.settings)
            order = MendOrder(settings, request.selection, trigger.name, self.propose, ping_first=note.setbacks > 0)
            record = self._perform(lambda: self.runs.mend(order, view))
            limit = daily_budget.spent_today(notes).limit_reached(self.config.watch)
            past.learn(verified, record, out_of_daily_budget=bool(limit))
            self._remember_attempts(note, attempts.head_after(self.repo, verified, record))
            if not past.untried(record):
                return record
            self._mend_at = time.monotonic() + _back_off(note.setbacks)
        if limit:
            seconds = daily_budget.seconds_until_tomorrow()
            self.problems.report("budget", f"The daily budget is spent ({limit}). Until tomorrow, loopd only verifies.")
        else:
            seconds = self._mend_at - time.monotonic()
            if record:
                log.say("retry", f"The fixers could not all be tried. Trying again in {seconds:.0f} s.")
        self.triggers.add(Trigger("retry", trigger.tier), seconds)
        return record

    def _perform(self, run: Callable[[], Record]) -> Record:
        self.stop.check()
        verified = self.saves.verified
        self.saves.before_run()
        record = run()
        if record.end.outcome == "busy":
            self.saves.verified = verified  # so that a save still counts when it is tried again
            raise Busy(record.end.message.partition("\n")[0], "")
        self.conclude(record)
        if record.end.outcome in ("interrupted", "error"):
            self.stop.check()
        self.saves.after_run(patched_files(record))
        self.triggers.look_for_commits(landed_commits(record))
        return record

    def _fast_forward(self) -> None:
        try:
            if commit := fast_forward(self.repo, self.config.loop.git_timeout):
                log.say("upstream", f"Fast-forwarded to {commit[:12]}.")
                self.configuration.refresh()
            self.problems.clear("upstream")
        except CannotFastForward as error:
            self.problems.report("upstream", str(error))

    def _notify(self, record: Record, trigger: Trigger, given_up: set[str]) -> None:
        configuration, settings = self.configuration, self.configuration.settings
        kind, state = notices.advance(configuration.recall("notices"), record, trigger.tier, given_up)
        configuration.remember("notices", state)
        if kind and configuration.webhook:
            steps = status_of(self.repo, settings).next if kind in ("proposed", "gave_up") else ()
            project = configuration.redactor.text(settings.project.name)
            body = notices.as_json(kind, record, project, trigger.tier, steps)
            slack = self.config.watch.webhook_format == "slack"
            self.webhook.send(configuration.webhook, notices.as_slack(body) if slack else body)
        if kind == "gave_up":
            log.say("gave_up", "loopd will not try this again until the code or the failure changes.")

    def _follow_outage(self, record: Record, trigger: Trigger) -> None:
        """Plan a retry, since an outage ends without a commit, and a deployment may only be late."""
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
