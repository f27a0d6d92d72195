"""One run's events, arranged for reading: in chapters, and along a time line."""

from dataclasses import dataclass, field

from loopd.state import events as e
from loopd.state.record import Record

_LANES = {
    e.Verified: "Verifying",
    e.CulpritFound: "Bisecting",
    e.BundleBuilt: "Gathering evidence",
    e.ProviderTried: "Finding patches",
}
_REST = "Git, ranking and the rest"


@dataclass
class Chapter:
    title: str
    events: list[e.Event] = field(default_factory=list)


@dataclass
class Lane:
    name: str
    seconds: float = 0
    spans: list[tuple[float, float]] = field(default_factory=list)  # start and width, in percent of the run


def chapters(record: Record) -> list[Chapter]:
    told, culprits = [Chapter("Verdicts")], []
    for event in record.events:
        match event:
            case e.RunStarted() | e.RunEnded():
                continue
            case e.CulpritFound():
                culprits.append(event)  # found while the next bundle is being built
                continue
            case e.BundleBuilt():
                told.append(Chapter(f"Iteration {event.iteration}" if event.iteration else "Evidence"))
            case e.PatchSettled(status="landed" | "proposed" | "applied") | e.Verified(stage="landing"):
                if told[-1].title != "Landing":
                    told.append(Chapter("Landing"))
        told[-1].events += [*culprits, event]
        culprits.clear()
    told[-1].events += culprits
    return [chapter for chapter in told if chapter.events]


def lanes(record: Record) -> list[Lane]:
    """Each moment is in one lane, so that they add up to the run."""
    began, whole = record.start.at, record.seconds
    found = {name: Lane(name) for name in (*_LANES.values(), _REST)}
    reached = began

    def spend(name: str, until: float) -> None:
        nonlocal reached
        if whole > 0 and until > reached:
            found[name].seconds += until - reached
            found[name].spans.append((100 * (reached - began) / whole, 100 * (until - reached) / whole))
            reached = until

    for event in record.events:
        if isinstance(event, e.Verified | e.CulpritFound | e.BundleBuilt | e.ProviderTried):
            spend(_REST, event.at - event.seconds)
            spend(_LANES[type(event)], event.at)
    spend(_REST, began + whole)
    return [lane for lane in found.values() if lane.spans]
