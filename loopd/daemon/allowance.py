"""The daily budget. Daemons on one repo share it."""

from dataclasses import replace
from datetime import date, datetime, time, timedelta

from loopd.config.load import Settings
from loopd.daemon.configuration import Configuration
from loopd.state.events import Event, ProviderTried

NOTE = "watch-spending"
UNREPORTED_TOKENS = 12_000  # for an answer without usage: a prompt of the default size


class Allowance:
    def __init__(self, configuration: Configuration) -> None:
        self.configuration = configuration

    def charge(self, event: Event) -> None:
        """At once, so that a crash forgets nothing."""
        if isinstance(event, ProviderTried) and was_answered(event):
            tokens, money = self._spent()
            tokens += event.input_tokens + event.output_tokens or UNREPORTED_TOKENS
            note = {"day": date.today().isoformat(), "tokens": tokens, "money": money + (event.cost or 0)}
            self.configuration.notes.put(NOTE, note)

    def exhausted(self) -> str | None:
        """The limit that has been reached, if any."""
        watch, (tokens, money) = self.configuration.settings.config.watch, self._spent()
        if tokens >= watch.daily_tokens:
            return f"watch.daily_tokens = {watch.daily_tokens}"
        if watch.daily_money is not None and money >= watch.daily_money:
            return f"watch.daily_money = {watch.daily_money:g}"
        return None

    def capped(self) -> Settings:
        """With a run's own budget cut to what is left of today's."""
        settings, (tokens, money) = self.configuration.settings, self._spent()
        watch, budget = settings.config.watch, settings.config.budget
        limits: dict[str, float] = {"tokens": min(budget.tokens, watch.daily_tokens - tokens)}
        if watch.daily_money is not None:
            limits["money"] = min(budget.money or watch.daily_money, watch.daily_money - money)
        return replace(settings, config=settings.config.model_copy(update={"budget": budget.model_copy(update=limits)}))

    def _spent(self) -> tuple[int, float]:
        note = self.configuration.notes.get(NOTE) or {}
        return (note["tokens"], note["money"]) if note.get("day") == date.today().isoformat() else (0, 0)


def was_answered(call: ProviderTried) -> bool:
    """By a model, usably or not. An answer that was cut off is an error, and is paid for all the same."""
    return bool(call.model) and (call.result not in ("error", "retry") or call.input_tokens + call.output_tokens > 0)


def seconds_until_tomorrow() -> float:
    return datetime.combine(date.today() + timedelta(days=1), time()).timestamp() - datetime.now().timestamp()
