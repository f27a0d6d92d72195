"""The providers of a run, in the order in which they are asked, and what to tell the user when none gives a patch."""

from collections.abc import Sequence

from loopd.fixers.chain import Chain
from loopd.fixers.llm import presets
from loopd.fixers.llm.model import Model
from loopd.fixers.provider import Case, Provider
from loopd.fixers.search.search import Search
from loopd.fixers.trials import TrialRunner
from loopd.fixers.undo.undo import Undo
from loopd.run.context import Context
from loopd.state.events import BundleBuilt, Emit, ProviderTried
from loopd.text import one_line

SEARCH_HOLD = "builtin found it by search, and such an edit is only ever proposed"


def outside_providers(context: Context, endpoints: Sequence[presets.Endpoint | str], emit: Emit) -> dict[str, Model]:
    """Make every provider but builtin, by name."""
    redactor, budget = context.journal.redactor, context.budget
    return {each.name: Model(each, redactor, budget, emit) for each in endpoints if not isinstance(each, str)}


class Providers:
    def __init__(self, context: Context, endpoints: Sequence[presets.Endpoint | str]) -> None:
        self._context, self._endpoints, self._journal = context, endpoints, context.journal
        self._models = outside_providers(context, endpoints, context.journal.emit)

    def warm(self) -> None:
        """Have the first SDK import while the failure is being confirmed."""
        for model in list(self._models.values())[:1]:
            model.warm()

    def chain(self, trials: TrialRunner | None) -> Chain:
        """Without `trials`, builtin is left out, since it finds its patches by trying them."""
        fixer, budget, emit = self._context.config.fixer, self._context.budget, self._journal.emit
        providers: list[Provider] = []
        for endpoint in self._endpoints:
            if isinstance(endpoint, presets.Endpoint):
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
