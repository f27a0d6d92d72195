"""Divide a run's time among the kinds of work in it."""

from dataclasses import dataclass, field

from loopd.reports import view
from loopd.reports.event_view import BundleView, PassView, ProviderCallView
from loopd.state import events as e

_LANES = {
    PassView: "Verifying",
    e.CulpritFound: "Bisecting",
    BundleView: "Gathering evidence",
    ProviderCallView: "Finding patches",
}
_REST = "Git, ranking and the rest"


@dataclass
class Lane:
    name: str
    seconds: float = 0
    spans: list[tuple[float, float]] = field(default_factory=list)  # start and width, in percent of the run


def lanes(run: view.RunView) -> list[Lane]:
    """Put each moment in exactly one lane, so that the lanes add up to the run."""
    began, whole = run.start.at, run.seconds
    found = {name: Lane(name) for name in (*_LANES.values(), _REST)}
    reached = began

    def spend(name: str, until: float) -> None:
        nonlocal reached
        if whole > 0 and until > reached:
            found[name].seconds += until - reached
            found[name].spans.append((100 * (reached - began) / whole, 100 * (until - reached) / whole))
            reached = until

    for at, _, event in run.steps:
        if isinstance(event, PassView | e.CulpritFound | BundleView | ProviderCallView):
            spend(_REST, at - event.seconds)
            spend(_LANES[type(event)], at)
    spend(_REST, began + whole)
    return [lane for lane in found.values() if lane.spans]
