"""Ask a command for a patch, or for JSON of a given shape."""

import json
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

from loopd import extra_requests
from loopd.budget import Budget
from loopd.config.load import Settings
from loopd.errors import OverBudget
from loopd.fixers.command import output
from loopd.fixers.command.checkout import Checkout
from loopd.fixers.command.checks import Checks
from loopd.fixers.command.confinement import Confinement, why_unconfined
from loopd.fixers.command.marker import checkout_prefix
from loopd.fixers.command.presets import Command
from loopd.fixers.llm import reply
from loopd.fixers.llm.client import CHARS_PER_TOKEN
from loopd.fixers.llm.form import Answer, Form
from loopd.fixers.provider import Case, StaleInvariant
from loopd.patch.values import Patch, Proposal, Refused
from loopd.redaction import Redactor
from loopd.repo.git import Repo
from loopd.reports.prompt import render
from loopd.state.events import Emit, Progress, ProviderTried
from loopd.system import orphans, process
from loopd.targets.environment import moved
from loopd.text import last_lines, one_line, printable

MAX_PROMPT_CHARS = 48_000
MAX_REPORT_CHARS = 12_000
PING_SECONDS = 120
_TAG = "LOOPD_CHECKOUT"
_NOT_RUNNABLE = (126, 127)  # a shell's exit statuses
_NO_LOGIN = re.compile(r"(?i)not logged in|please (?:log|sign) ?in|\b401\b|unauthori[sz]ed|authenticat|api.?key")

_TASK = """\
Invariants of this project fail. The current folder is a throwaway checkout of it. Edit its code so that they pass.

- Mend the cause for every input, and any other place with the same fault. Never special-case a test's values or \
weaken a check.
- To run the invariants on your edits, run {check} as it is, by itself. It also says if the change would be refused. \
Use it instead of starting the service, the tests or loopd yourself, whatever the project's notes say. Nobody can \
answer questions.
- Your changes become one patch of at most {lines} added and removed lines. It is refused if it adds or changes a \
test, a test runner's, CI's or loopd's config, or a manifest of dependencies, or if it deletes or renames a file. \
Add a file only if the fix needs one, and keep scratch files in $TMPDIR.
- End your last message with one JSON object. Its keys are commit_message, a short subject, and summary, a sentence \
on the cause. If no change to the code can help, change nothing and give the reason under cannot_fix. If the change \
that broke an invariant was made on purpose, change nothing and give the reason under stale.

"""
_ONLY_ANSWER = "The current folder is a copy of the project, which you may read. Change nothing."


@dataclass(frozen=True)
class _Place:
    """Where one start of the command works."""

    checkout: Checkout
    confinement: Confinement
    checks: Checks


@dataclass
class CommandProvider:
    """It lives for one run. `commit` gives the code that is being mended now."""

    command: Command
    repo: Repo
    settings: Settings
    commit: Callable[[], str]
    redactor: Redactor
    budget: Budget
    emit: Emit
    run_id: str = ""

    def __post_init__(self) -> None:
        self._unusable = why_unconfined(self.command)
        self._spent: dict[str, object] = {}  # by the latest start, until that is recorded

    def propose(self, case: Case) -> Proposal | None:
        with self._place() as place:
            if place is None:
                return None
            lines = self.settings.config.gate.max_changed_lines
            prompt = _TASK.format(check=place.checks.script, lines=lines)
            prompt += render(case.bundle, self.redactor, MAX_PROMPT_CHARS)
            prepare = cache(case.meanwhile)

            def meanwhile() -> None:
                prepare()
                place.checks.answer(lambda: self._check(case, place.checkout))

            if (said := self._run(place, prompt, meanwhile)) is None:
                return None
            try:
                return self._proposal(case, place.checkout, said)
            except Refused as refusal:
                self._record("refused", refusal.reason)
                return None

    def ask_for(self, shape: type[Answer], system: str, *turns: str) -> Answer | None:
        """Ask as `Model.ask_for` does. Each start gets the whole conversation, and what it edits is thrown away."""
        form = Form(shape, system, turns, self.redactor)
        for _ in range(2):  # it may correct one refused reply
            question, _ = form.question(MAX_PROMPT_CHARS, "schema")
            told = (f"You answered:\n{turn}" if index % 2 else turn for index, turn in enumerate(question.turns))
            wanted = f"End your last message with one JSON object of this schema: {json.dumps(question.schema)}"
            if (said := self._ask("\n\n".join([question.system, _ONLY_ANSWER, *told, wanted]))) is None:
                break
            try:
                answer = form.read(said)
            except Refused as refusal:
                self._record("refused", refusal.reason)
                form.refuse(said, refusal)
            else:
                self._record("patch", "")
                return answer
        return None

    def ping(self) -> None:
        """Put a tiny question to it, within the limits that a run gives it. Only a failure is recorded."""
        self.command = replace(self.command, timeout=min(self.command.timeout, PING_SECONDS))
        self._ask("This is a connection test. Change nothing, and reply with OK.")

    def _ask(self, prompt: str) -> str | None:
        with self._place() as place:
            nothing = False, "No invariants are run for this question."
            return self._run(place, prompt, lambda: place.checks.answer(lambda: nothing)) if place else None

    def _proposal(self, case: Case, checkout: Checkout, said: str) -> Proposal | None:
        said = self.redactor.text(said)
        last_words = one_line(last_lines(said, 10), 600)
        if (patch := checkout.patch()).edits:
            patch = _described(replace(patch, reasoning=last_words), said)
            proposal = Proposal(patch, case.check(patch), self.command.name)
            self._record("patch", "")
            return proposal
        with suppress(Refused):
            match reply.parse(said):
                case reply.Stale(reason):
                    raise StaleInvariant(self._record("stale", reason).reason)
                case reply.CannotFix(reason):
                    self._record("declined", reason)
                    return None
        self._record("nothing", f"It made no change. It said: {last_words}" if last_words else "It made no change.")
        return None

    def _check(self, case: Case, checkout: Checkout) -> tuple[bool, str]:
        """Run the invariants on the command's edits as on any patch: in the scratch worktree, and its sandbox."""
        try:
            patch = checkout.patch()
            contents = case.screen(patch) if patch.edits else {}
        except Refused as refusal:
            return False, self.redactor.text(f"This change would be refused, so it was not run. {refusal.reason}")
        if case.trial is None:
            return False, "The change is not refused, but this project cannot run it for you. Reason from the code."
        try:
            report = case.trial(contents)
        except (Refused, OverBudget) as why:
            return False, f"The change was not run: {why}"
        self.emit(ProviderTried(provider=self.command.name, result="trial", reason=report.summary))
        return report.passed, report.text(MAX_REPORT_CHARS)

    @contextmanager
    def _place(self) -> Iterator[_Place | None]:
        """Make a place to work in. If the command cannot be asked, record why and give None."""
        if self._unusable:
            self._record("error", self._unusable)
            yield None
            return
        self.budget.allow_request()
        self.emit(Progress(text=f"Asking {self.command.name}"))
        with tempfile.TemporaryDirectory(prefix=checkout_prefix(self.run_id), ignore_cleanup_errors=True) as name:
            folder = Path(name).resolve()
            checkout = Checkout(folder / "code" / self.repo.root.name, self.repo, self.settings, self.commit())
            confinement = Confinement(self.command, folder, checkout, self.repo, self.settings, self.redactor)
            yield _Place(checkout, confinement, Checks(folder, confinement.temp))

    def _run(self, place: _Place, prompt: str, meanwhile: Callable[[], None]) -> str | None:
        """Give the command's last message. If it fails, record why and give None."""
        root, budget = place.checkout.root, self.budget
        variables = place.confinement.variables | {
            "LOOPD_CHECK": str(place.checks.script),
            "PWD": str(root),
            _TAG: str(root),
            orphans.RUN_TAG: self.run_id,
        }
        if budget.limits.money is not None:
            variables["LOOPD_MONEY_LEFT"] = f"{max(budget.limits.money - budget.money, 0.0001):.4f}"
        seconds, began, leaders = min(self.command.timeout, budget.seconds_left()), time.monotonic(), list[int]()
        try:
            done = process.run(
                process.shell(moved(self.command.line, self.repo.root, root)),
                cwd=root,
                env=variables,
                seconds=seconds,
                stdin=prompt.encode(errors="replace"),
                started=leaders.append,
                meanwhile=meanwhile,
                limits=place.confinement.limits,
            )
        finally:
            with process.uninterrupted():
                orphans.end(_TAG, str(root), session=next(iter(leaders), None))
                place.confinement.keep_login()
        printed = output.read(done.stdout.decode(errors="replace").replace(prompt, ""))  # some echo their input
        self._spend(printed, prompt, time.monotonic() - began, done.timed_out)
        if done.ok and not printed.error:
            return printed.message
        self._record("error", self._failure(done, printed, prompt, seconds))
        return None

    def _failure(self, done: process.Finished, printed: output.Output, prompt: str, seconds: float) -> str:
        command, table = self.command, f"[providers.{self.command.name}]"
        if done.timed_out:
            setting = f"timeout in {table}" if seconds == command.timeout else "budget.seconds"
            return f"It timed out after {seconds:.0f} s, and was ended. To give it longer, raise {setting}."
        text = printed.error or done.stderr.decode(errors="replace").replace(prompt, "").strip() or printed.message
        said = one_line(last_lines(self.redactor.text(text), 4), 400).rstrip(".") or "it printed nothing"
        denied = ""
        if "permission denied" in text.lower() or "EACCES" in text:
            denied = f" If the sandbox kept it from a path that it needs, list that in readable or writable in {table}."
        if done.code in _NOT_RUNNABLE:
            problem = f"The program was not found, or cannot be run: {said}. {command.preset.how_to_install}{denied}"
        elif _NO_LOGIN.search(said):
            problem = f"It is not logged in: {said}. {command.preset.how_to_log_in}"
        else:
            how = f"was killed by signal {-done.code}" if done.code < 0 else f"exited {done.code}"
            return f"It {how}: {said}.{denied}"
        self._unusable = f"Not asked again in this run. {problem}"
        return problem

    def _spend(self, printed: output.Output, prompt: str, seconds: float, timed_out: bool) -> None:
        # A command that reports no usage must not escape the budget.
        read = printed.input_tokens or len(prompt) // CHARS_PER_TOKEN
        written = printed.output_tokens or len(printed.message) // CHARS_PER_TOKEN
        cost, prices = printed.cost, (self.command.table.input_price, self.command.table.output_price)
        if prices != (None, None):
            cost = (read * (prices[0] or 0) + written * (prices[1] or 0)) / 1_000_000
        self.budget.spend_tokens(read + written, cost)
        # One that timed out has spent, but reported nothing. The daemon must not take that for an outage.
        tokens = {"input_tokens": read if timed_out else printed.input_tokens, "output_tokens": printed.output_tokens}
        self._spent = {"seconds": seconds, "cost": cost, **tokens}

    def _record(
        self, result: Literal["patch", "refused", "declined", "stale", "nothing", "error"], reason: str
    ) -> ProviderTried:
        reason = one_line(self.redactor.text(reason), 1000)
        event = ProviderTried(provider=self.command.name, model=self.command.model, result=result, reason=reason)
        event, self._spent = event.model_copy(update=self._spent), {}
        self.emit(event)
        return event


def _described(patch: Patch, said: str) -> Patch:
    """Add what the JSON object at the end of the command's last message gives. The patch stands without it."""
    with suppress(Refused, extra_requests.BadRequest):
        fields = reply.last_object(said, ("commit_message", "summary", "requests"), "a summary")
        texts = {key: printable(value) for key, value in fields.items() if isinstance(value, str)}
        patch = Patch(patch.edits, texts.get("commit_message", ""), texts.get("summary") or patch.reasoning)
        patch = replace(patch, requests=extra_requests.from_json(fields.get("requests") or None))
    return patch
