"""Keep the daily budget, which the daemons of one repo share."""

from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta

from loopd.config.load import Settings
from loopd.config.schema import WatchConfig
from loopd.state.events import Event, ProviderTried
from loopd.state.notes import NoteFolder

NOTE = "watch-spending"
UNREPORTED_TOKENS = 12_000  # for an answer without usage: a prompt of the default size


@dataclass(frozen=True)
class DailySpending:
    tokens: int
    money: float

    def limit_reached(self, watch: WatchConfig) -> str | None:
        """Name the daily limit that has been reached, if any."""
        if self.tokens >= watch.daily_tokens:
            return f"watch.daily_tokens = {watch.daily_tokens}"
        if watch.daily_money is not None and self.money >= watch.daily_money:
            return f"watch.daily_money = {watch.daily_money:g}"
        return None

    def cap(self, settings: Settings) -> Settings:
        """Cut a run's own budget to what is left of today's."""
        config = settings.config
        watch, budget = config.watch, config.budget
        limits: dict[str, float] = {"tokens": min(budget.tokens, watch.daily_tokens - self.tokens)}
        if watch.daily_money is not None:
            limits["money"] = min(budget.money or watch.daily_money, watch.daily_money - self.money)
        return replace(settings, config=config.model_copy(update={"budget": budget.model_copy(update=limits)}))


def spent_today(notes: NoteFolder) -> DailySpending:
    note = notes.get(NOTE) or {}
    is_todays = note.get("day") == date.today().isoformat()
    return DailySpending(note["tokens"], note["money"]) if is_todays else DailySpending(0, 0)


def charge(notes: NoteFolder, event: Event) -> None:
    """Store what a model's answer cost at once, so that a crash forgets nothing."""
    if isinstance(event, ProviderTried) and was_answered(event):
        spent = spent_today(notes)
        tokens = spent.tokens + (event.input_tokens + event.output_tokens or UNREPORTED_TOKENS)
        notes.put(NOTE, {"day": date.today().isoformat(), "tokens": tokens, "money": spent.money + (event.cost or 0)})


def was_answered(call: ProviderTried) -> bool:
    """Tell whether a model answered, usably or not. An answer that was cut off is an error, but is paid for."""
    return bool(call.model) and (call.result not in ("error", "retry") or call.input_tokens + call.output_tokens > 0)


def seconds_until_tomorrow() -> float:
    return datetime.combine(date.today() + timedelta(days=1), time()).timestamp() - datetime.now().timestamp()
