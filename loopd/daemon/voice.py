"""What the daemon says between runs."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from loopd.redaction import Redactor
from loopd.state.events import Emit
from loopd.state.record import Record


@dataclass
class Voice:
    write: Callable[[str, str], None]  # a topic for programs, and text
    live: Callable[[], AbstractContextManager[Emit]]  # the view of one run
    conclude: Callable[[Record], None]
    redactor: Redactor = field(default_factory=Redactor)
    _standing: dict[str, str] = field(default_factory=dict)

    def say(self, topic: str, text: str) -> None:
        self.write(topic, self.redactor.text(text))

    def complain(self, topic: str, text: str) -> None:
        """Once for as long as the trouble stays the same."""
        if self._standing.get(topic) != text:
            self._standing[topic] = text
            self.say(topic, text)

    def withdraw(self, topic: str) -> bool:
        """Whether there was a complaint."""
        return self._standing.pop(topic, None) is not None
