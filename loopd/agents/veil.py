"""Of a hidden invariant, an agent learns only that one fails. Even its id is withheld, as that can hold its inputs."""

from loopd.config.load import Settings
from loopd.journal import events as e
from loopd.journal.record import Record
from loopd.suite.selecting import files_of, is_within

NAME = "a hidden invariant"


class Veil:
    def __init__(self, record: Record, settings: Settings) -> None:
        self.in_use = bool(settings.config.suite.hidden)
        places = files_of(settings.config.suite.hidden, settings.project)
        self.ids = {found.id for each in record.all(e.Verified) for found in each.findings if found.hidden}
        for slip in record.all(e.Ratcheted):
            # One that is gone has no finding to say what it was, and only pytest's ids name their file.
            unplaced = self.in_use and slip.change == "missing" and settings.config.suite.kind != "pytest"
            if unplaced or is_within(slip.id, places):
                self.ids.add(slip.id)

    def name(self, invariant: str) -> str:
        return NAME if invariant in self.ids else invariant

    def reason(self, text: str) -> str:
        """loopd's own words come first. The lines after them quote output, which could be about any invariant."""
        if not self.in_use:
            return text
        for invariant in sorted(self.ids, key=len, reverse=True):
            text = text.replace(invariant, NAME)
        return text.strip().partition("\n")[0]

    def ending(self, end: e.RunEnded) -> str:
        """An error's last line is its remedy."""
        _, many, remedy = end.message.strip().rpartition("\n")
        return self.reason(end.message) + (f"\n{self.reason(remedy)}" if self.in_use and many else "")
