"""Perform one run that may ask a model, as the daemon's child, and send the daemon its events."""

from pydantic import TypeAdapter

from loopd.config.load import Settings
from loopd.daemon.runs import MendOrder
from loopd.fixers.llm import presets
from loopd.repo.git import Repo
from loopd.run.providers import why_unreachable
from loopd.run.request import Request
from loopd.run.session import execute
from loopd.state.events import Event, Noted
from loopd.system.children import Message, Send, serve_parent


def _mend(message: Message, send: Send) -> None:
    order = TypeAdapter(MendOrder).validate_python(message)
    settings = order.settings

    def emit(event: Event) -> None:
        send({"event": type(event).__name__, **event.model_dump(mode="json")})

    def worth_mending(_: object) -> bool:
        if order.ping_first and not _a_model_answers(settings):
            emit(Noted(topic="provider", text="Still no model answers. `loopd doctor` says why."))
            return False
        return True

    request = Request("run", order.selection, order.trigger, propose=order.propose, worth_mending=worth_mending)
    execute(request, Repo.around(settings.root), settings, [emit])


def _a_model_answers(settings: Settings) -> bool:
    endpoints = presets.resolve(settings.config, settings.environ, settings.dotenv)
    models = [each for each in endpoints if not isinstance(each, str)]
    return not models or any(why_unreachable(each, Repo.around(settings.root), settings) is None for each in models)


if __name__ == "__main__":
    serve_parent(_mend)
