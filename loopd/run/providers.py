"""The providers of a run, in the order in which they are asked, and what to tell the user when none gives a patch."""

from collections.abc import Sequence

from loopd.budget import Budget
from loopd.config.load import Settings
from loopd.errors import UserError
from loopd.fixers.chain import Chain
from loopd.fixers.command.presets import Command
from loopd.fixers.command.provider import CommandProvider
from loopd.fixers.llm import presets
from loopd.fixers.llm.model import Model, ping
from loopd.fixers.provider import Case, Provider
from loopd.fixers.search.search import Search
from loopd.fixers.trials import TrialRunner
from loopd.fixers.undo.undo import Undo
from loopd.repo import snapshot
from loopd.repo.git import Repo
from loopd.run.context import Context
from loopd.run.secrets import redactor_for
from loopd.state.events import BundleBuilt, Emit, Event, ProviderTried
from loopd.text import one_line

SEARCH_HOLD = "builtin found it by search, and such an edit is only ever proposed"


def outside_providers(
    context: Context, entries: Sequence[presets.Entry], emit: Emit
) -> dict[str, Model | CommandProvider]:
    """Make every provider but builtin, by name."""
    repo, settings, redactor, budget = context.repo, context.settings, context.journal.redactor, context.budget

    def provider(entry: presets.Endpoint | Command) -> Model | CommandProvider:
        if isinstance(entry, presets.Endpoint):
            return Model(entry, redactor, budget, emit)
        return CommandProvider(
            entry, repo, settings, lambda: context.workspace.tip, redactor, budget, emit, context.run_id
        )

    return {each.name: provider(each) for each in entries if not isinstance(each, str)}


def why_unreachable(entry: presets.Endpoint | Command, repo: Repo, settings: Settings) -> str | None:
    """Put a tiny question to a provider. Give the problem and its remedy, or None if it answers."""
    if isinstance(entry, presets.Endpoint):
        return ping(entry)
    events: list[Event] = []
    redactor, budget = redactor_for(settings), Budget(settings.config.budget)
    command = CommandProvider(
        entry, repo, settings, lambda: snapshot.take(repo).commit, redactor, budget, events.append
    )
    try:
        command.ping()
    except UserError as error:
        return str(error)
    return next((event.reason for event in events if isinstance(event, ProviderTried)), None)


class Providers:
    def __init__(self, context: Context, endpoints: Sequence[presets.Entry]) -> None:
        self._context, self._endpoints, self._journal = context, endpoints, context.journal
        self._models = outside_providers(context, endpoints, context.journal.emit)

    def warm(self) -> None:
        """Have the first SDK import while the failure is being confirmed."""
        for model in list(self._models.values())[:1]:
            if isinstance(model, Model):
                model.warm()

    def chain(self, trials: TrialRunner | None) -> Chain:
        """Without `trials`, builtin is left out, since it finds its patches by trying them."""
        fixer, budget, emit = self._context.config.fixer, self._context.budget, self._journal.emit
        providers: list[Provider] = []
        for endpoint in self._endpoints:
            if not isinstance(endpoint, str):
                providers.append(self._models[endpoint.name])
            elif trials and self._context.abilities.runs_many_versions:
                if fixer.undo != "off":  # it is free, so it goes before the models
                    providers.insert(0, Undo(trials, fixer.builtin_seconds, budget, emit))
                if fixer.search != "off":
                    providers.append(Search(trials, fixer.builtin_seconds, budget, emit, SEARCH_HOLD))
        return Chain(providers, self._advise, self._tell_stale)

    def _tell_stale(self, case: Case, reason: str) -> None:
        names = ", ".join(failure.id for failure in case.bundle.failures)
        text = f"A provider holds that {names} may be stale, so no patch was tried: {one_line(reason, 1000)}"
        self._journal.note("stale", f"{text}\nIf it is right, update the invariant. If not, mend the code.")

    def _advise(self) -> None:
        record, note, settings = self._journal.record, self._journal.note, self._context.settings
        if presets.BUILTIN in self._endpoints:
            if not self._context.abilities.runs_many_versions:
                text = "builtin was passed over: it runs many versions of the service, so it needs a start target"
                note("disposable", f"{text} and disposable = true.")
            elif settings.config.fixer.search == "off":
                note("search", 'builtin can also search for a small edit: set fixer.search = "propose".')
        calls = [call for call in record.all(ProviderTried) if call.provider in self._models]
        if not self._models:
            remedy = presets.how_to_get_a_model(settings.config, settings.environ, settings.dotenv)
            note("provider", f"No model could be asked. {remedy}")
        elif calls and all(call.result in ("error", "retry") for call in calls):
            reasons = {call.provider: f"{call.provider}: {call.reason}" for call in calls}  # each has its own remedy
            note("provider", f"No model gave an answer. {' '.join(reasons.values())}")
        bundle = record.all(BundleBuilt)[-1].path.removeprefix(f"{settings.root}/")
        note("bundle", f"No provider gave a usable patch. The evidence is in {bundle}")
