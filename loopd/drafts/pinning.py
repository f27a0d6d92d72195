"""`loopd diff --keep`: draft an invariant for a changed reply. It must pass on one version, and fail on the other."""

import base64
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from loopd import hidden
from loopd.config.load import Settings
from loopd.drafts.pinned_source import RequestWriter, assertions
from loopd.drafts.source import Draft, function, literal, render, snake_case
from loopd.drafts.suite_files import suite_folder, write_new
from loopd.drafts.trial import trial_runner
from loopd.errors import SuiteBroken
from loopd.redaction import Redactor, secret_values
from loopd.reports import words
from loopd.run.context import Context
from loopd.run.diff import USERS_REQUEST
from loopd.state.events import Progress
from loopd.steps.comparison import ChangedRequest, Comparison, grouped
from loopd.steps.exchanges import secrets_in
from loopd.text import count, one_line
from loopd.traffic.compare import Sample
from loopd.traffic.confirming import NEW, OLD
from loopd.traffic.replay import Step

MAX_KEPT = 10
MAX_WRITES = 15  # earlier extra requests that a draft sends first
MAX_BODY_BYTES = 20_000
FILE = "test_pinned.py"


class Pinner:
    def __init__(self, settings: Settings, version: str) -> None:
        """Raise UserError if the suite has no place for a draft. `version` is "old" or "new"."""
        self._folder, self._side = suite_folder(settings), OLD if version == "old" else NEW

    def keep(self, context: Context, found: Comparison) -> tuple[list[str], list[str]]:
        """Write a draft for each change, or for those of the user's own requests. Give the files, and any notes."""
        leaders = [group[0] for group in grouped(hidden.visible(found.changed))]
        if any(step.source == USERS_REQUEST for step in found.extras.steps):
            leaders = [each for each in hidden.visible(found.changed) if each.source == USERS_REQUEST]
        drafts: list[Draft] = []
        notes = [f"Only the first {MAX_KEPT} changes were tried. Name others with --request."] * bool(
            leaders[MAX_KEPT:]
        )
        for each in leaders[:MAX_KEPT]:
            name = one_line(words.request(each.row), 120)
            context.journal.emit(Progress(text=f"Trying a draft for {name}"))
            if isinstance(draft := self._proved(context, found, each, drafts), Draft):
                drafts.append(draft)
            else:
                notes.append(f"No invariant was kept for {name}: {draft}.")
        if not drafts:
            return [], notes or ["No invariant was kept, since no such reply changed."]
        file = write_new(self._folder, FILE, render(drafts, {}))
        if self._side == OLD:
            notes.append(f"The working tree fails the {count(len(drafts), 'kept invariant')}, until it is mended.")
        return [os.path.relpath(file, context.settings.project)], notes

    def _proved(
        self, context: Context, found: Comparison, changed: ChangedRequest, kept: Sequence[Draft]
    ) -> Draft | str:
        """Give the shortest draft that tells the two versions apart, or the reason why there is none."""
        why = ""
        for steps in dict.fromkeys(_sequences(found, changed.step)):
            samples = _one_start(found, self._side, steps)
            if not samples[-1].reply:
                return "that version gave no reply"
            if any(len(each.request.body) > MAX_BODY_BYTES or b"\0" in each.request.body for each in samples):
                return "it needs an upload that is too large, or not text"
            draft = self._draft(context, changed, samples, kept)
            if _holds_a_secret(context, found, draft.source, samples):
                return "the file would hold a secret"
            if not (why := self._fault_of(context, found, draft)):
                return draft
        return why

    def _draft(self, context: Context, changed: ChangedRequest, samples: list[Sample], kept: Sequence[Draft]) -> Draft:
        settings = context.settings
        secrets, variables = secret_values(settings.environ, settings.dotenv), {**settings.dotenv, **settings.environ}
        given = {value: f"os.environ[{literal(name)}]" for name, value in variables.items() if value in secrets}
        writer = RequestWriter(given)
        for number, sample in enumerate(samples, 1):
            writer.send(sample, "reply" if number == len(samples) else f"reply{number}")
        lines = writer.lines(assertions(samples[-1], changed.fields, ("before", "after")[self._side]))
        name = f"test_{snake_case(changed.step.route.replace('{id}', ''))}"
        name += f"_{len(kept) + 1}" * any(each.name == name for each in kept)
        return Draft("pinned", name, function(name, ["api"], lines), (changed.step.route,), "")

    def _fault_of(self, context: Context, found: Comparison, draft: Draft) -> str:
        files = {FILE: render([draft], {})}
        try:
            # Twice on one service, since it will share one with the rest of the suite.
            with trial_runner(context, files, ("forward", "backward")) as runner:
                if not runner.run(found.codes[self._side]).having("passed"):
                    return "alone on a fresh service, the request is answered otherwise"
            with trial_runner(context, files) as runner:
                if not runner.run(found.codes[1 - self._side]).having("failed", "timeout", "infra"):
                    return "alone on a fresh service, both versions pass its draft"
        except SuiteBroken as error:
            return one_line(error.problem).rstrip(".")
        return ""


def _holds_a_secret(context: Context, found: Comparison, source: str, samples: Sequence[Sample]) -> bool:
    """A test's own password is no secret, so a credential may be written out if the repo has it already."""
    if context.journal.redactor.text(source) != Redactor().text(source):
        return True
    headers = [value for each in samples for _, value in each.request.headers]
    for secret in (secret for each in samples for secret in secrets_in(each.request, each.reply) if secret in source):
        spelt = secret.encode(errors="replace")
        if f"Basic {secret}" in headers:
            with suppress(ValueError):
                spelt = base64.b64decode(spelt).partition(b":")[2]
        if not context.repo.attempt("grep", "-qF", "-f", "-", found.codes[NEW].commit or "", stdin=spelt).ok:
            return True
    return False


def _sequences(found: Comparison, step: Step) -> Iterator[tuple[Step, ...]]:
    """Give what may have to be sent to get a step's reply, the shortest guess first."""
    script = found.script
    if step.role != "extra":
        yield *(script.steps[each.call] if step.role == "call" else each for each in script.leading_to(step)), step
        return
    earlier = found.extras.steps[: found.extras.steps.index(step)]
    for own in ([step], [*[each for each in earlier if each.writes][-MAX_WRITES:], step]):
        extras = {each for it in own for each in (*script.leading_to(it), it)}
        givers = {call for each in extras for call in script.origins.givers_of(each.request)}
        calls = givers | {each.call for call in givers for each in script.setup(call, 0)}
        yield *(script.steps[call] for call in sorted(calls)), *(each for each in (*earlier, step) if each in extras)


def _one_start(found: Comparison, side: int, steps: Sequence[Step]) -> list[Sample]:
    """Give these steps' samples from the first start of a version that was sent the last of them."""
    last = found.confirmation.samples(side, steps[-1])[0]
    before = ([each for each in found.confirmation.samples(side, step) if each.at <= last.at] for step in steps)
    return [samples[-1] for samples in before if samples]
