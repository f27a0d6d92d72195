"""A problem that lasts is logged once, and not at every turn of the daemon."""

from loopd.reports import log


class StandingProblems:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def report(self, topic: str, text: str) -> None:
        """Log the text, unless it is what stands for this topic already."""
        if self._texts.get(topic) != text:
            self._texts[topic] = text
            log.say(topic, text)

    def clear(self, topic: str) -> bool:
        """Forget this topic's problem, and tell whether there was one."""
        return self._texts.pop(topic, None) is not None
