"""Compare the replies that the suite itself got from two versions. No other request is sent, so any data is safe."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field

from loopd.redaction import Redactor
from loopd.steps.comparison import ChangedRequest, Replies
from loopd.steps.runner import Runner
from loopd.steps.verdicts import Verdicts
from loopd.targets.target import Code
from loopd.traffic import access
from loopd.traffic.calls import Call
from loopd.traffic.compare import changed_fields
from loopd.traffic.confirming import likeness
from loopd.traffic.matching import replies_to
from loopd.traffic.replay import THE_SUITE, Step, recorded_samples
from loopd.traffic.slots import Routes

PASSES_TO_SEE_NOISE = 3

Passes = list[tuple[Call, ...]]


@dataclass
class RecordedReplies:
    runner: Runner
    redactor: Redactor
    folders: Callable[[], Sequence[str]]  # whose paths may show in a reply
    _made: dict[tuple[str, bool], Passes] = field(default_factory=dict)  # passes made only for their calls

    def passes(self, verdicts: Verdicts, least: int) -> Passes:
        """Give the calls of each recorded pass on this code, and make more passes if there are too few."""
        recorded = [calls for each in (verdicts.calls, *verdicts.later_calls) if (calls := each())]
        return recorded + self._more(verdicts.commit or "", least - len(recorded))

    def changes(self, before: Verdicts, after: Verdicts, most_passes: int) -> tuple[ChangedRequest, ...]:
        """Compare the passes that there are. If they differ, and are too few to show the noise, make more."""
        olds, news = self.passes(before, 1), self.passes(after, 1)
        if (changed := self.compare(olds, news)) and min(len(olds), len(news)) < most_passes:
            return self.compare(self.passes(before, most_passes), self.passes(after, most_passes))
        return changed

    def compare(self, olds: Passes, news: Passes) -> tuple[ChangedRequest, ...]:
        """Find the calls of the first new pass that the two versions answer differently."""
        calls, folders = news[0], self.folders()
        routes, found = Routes(calls), []
        groups: dict[Hashable, int] = {}
        sides = (
            recorded_samples(calls, folders),
            replies_to(calls, olds, folders),
            replies_to(calls, news[1:], folders),
        )
        for number, (call, first, before, later) in enumerate(zip(calls, *sides, strict=True)):
            replies = Replies(before, [first, *later])
            if before and ((fields := changed_fields(*replies)) or access.reopened(*replies)):
                step = Step(first.request, number, routes.of(first.request))
                group = groups.setdefault(likeness(step, fields), len(groups))
                source = call.invariant or THE_SUITE
                found.append(ChangedRequest(step, source, fields, group, replies, self.redactor, hidden=call.hidden))
        return tuple(found)

    def against(
        self, third: str, calls: Sequence[Call], among: Collection[ChangedRequest]
    ) -> dict[ChangedRequest, Replies]:
        """Give a third commit's replies to some of these calls, beside the new version's."""
        replies = replies_to(calls, self._more(third, 1, todays_suite=True), self.folders())
        return {each: Replies(replies[each.step.call], each.replies.news) for each in among}

    def _more(self, commit: str, least: int, todays_suite: bool = False) -> Passes:
        made = self._made.setdefault((commit, todays_suite), [])
        while len(made) < least:
            made.append(self.runner.record(Code(commit), todays_suite=todays_suite).calls())
        return made
