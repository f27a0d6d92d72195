"""Put a plain question to the providers, for any purpose but a patch."""

from loopd.errors import UserError
from loopd.fixers.llm import presets
from loopd.fixers.llm.form import Answer
from loopd.run.context import Context
from loopd.run.providers import outside_providers
from loopd.state.events import Event, ProviderTried


class Questions:
    """Asks the first provider that answers, a model or a command, and stays with it for later questions."""

    def __init__(self, context: Context, purpose: str) -> None:
        """Raise if nobody could be asked. `purpose` begins that error's sentence."""
        settings = context.settings
        where = (settings.config, settings.environ, settings.dotenv)
        self._journal = context.journal
        self._providers = outside_providers(context, presets.resolve(*where), self._emit)
        if not self._providers:
            raise UserError(f"{purpose} needs a model.", presets.how_to_get_a_model(*where))
        self.last_try: ProviderTried | None = None  # who answered, or why the last one did not

    def ask(self, shape: type[Answer], system: str, *turns: str) -> Answer | None:
        """Ask for JSON of this shape. The turns are ours and the provider's in turn, and are redacted here."""
        for name, provider in list(self._providers.items()):
            if (answer := provider.ask_for(shape, system, *turns)) is not None:
                return answer
            if len(self._providers) > 1:
                del self._providers[name]
        return None

    def why_unanswered(self) -> str:
        return f"{self.last_try.provider}: {self.last_try.reason}" if self.last_try else ""

    def _emit(self, event: Event) -> None:
        if isinstance(event, ProviderTried):
            self.last_try = event
            if event.result == "patch":  # every report would call the answer a patch
                return
        self._journal.emit(event)
