"""Read from the service's replies whether a proven patch must wait for a person."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from loopd import hidden
from loopd.config.schema import Config
from loopd.errors import OverBudget, SuiteBroken, UserError, WillNotStart
from loopd.reports import terminal, words
from loopd.results import START
from loopd.state.events import ChangedReply, Unreached
from loopd.state.record import WHAT_TO_DO
from loopd.state.store import Journal
from loopd.steps import client_replies
from loopd.steps.behaviour import Behaviour, Wanted
from loopd.steps.claim import Claim
from loopd.steps.comparison import ChangedRequest, Comparison, Replies, rows
from loopd.steps.recorded_replies import PASSES_TO_SEE_NOISE, RecordedReplies
from loopd.steps.runner import Runner
from loopd.steps.source_check import SourceCheck
from loopd.steps.verdicts import Verdicts
from loopd.targets.abilities import abilities
from loopd.targets.target import Code
from loopd.text import one_line
from loopd.traffic import access
from loopd.traffic.calls import Call
from loopd.traffic.slots import Routes

REPORT_NEIGHBOURS = 30
GATE_NEIGHBOURS = 80
CHANGES_TOLD = 3
THE_PATCH = "the patch's requests"

Changed = Collection[ChangedRequest]
AskCommit = Callable[[str, Changed], Mapping[ChangedRequest, Replies]]
Greens = Sequence[Mapping[ChangedRequest, Replies]]  # each last green commit's replies, beside the patch's


@dataclass(frozen=True)
class Review:
    hold: str = ""  # why the patch may only be proposed
    advice: str = ""  # what the fixer is told, if a narrower patch would be better
    changes: tuple[ChangedReply, ...] | None = None  # None if the replies were not compared
    unreached: tuple[Unreached, ...] = ()


@dataclass
class ReplyCheck:
    behaviour: Behaviour
    recorded: RecordedReplies
    source: SourceCheck
    runner: Runner
    config: Config
    journal: Journal
    last_green: Callable[[str], str | None]

    def gather(self, before: Verdicts) -> None:
        """Get the unpatched code's replies while a provider thinks."""
        if self.replays and before.commit:
            with suppress(Exception):  # the comparison meets it again
                self.behaviour.gather(Code(before.commit), hidden.visible(before.calls()))

    def review(self, claim: Claim) -> Review:
        """Never raises: whatever goes wrong here, the patch is proven, and at worst it is proposed."""
        try:
            special_case, review = self.source.special_casing(claim), self._review(claim)
            # A fixer that is asked again for a narrower patch has another chance at this too.
            return replace(review, hold=review.hold or self._hold_from_test_clients(claim) or special_case)
        except Exception as error:
            is_expected = isinstance(error, UserError | OverBudget)
            why = one_line((str(error) if is_expected else f"loopd met a bug of its own, {error!r}").partition("\n")[0])
            self.journal.note("compare", f"A patch's replies could not be compared: {why.rstrip('.')}.")
            return Review(f"its replies could not be compared: {why.rstrip('.')}")

    @property
    def replays(self) -> bool:
        return abilities(self.config.target).runs_many_versions and self.config.loop.compare != "off"

    def _review(self, claim: Claim) -> Review:
        if START in claim.mended:  # it gave no replies, and nobody means a broken start
            return Review(self.source.weakening(claim))
        calls = self.recorded.passes(claim.after, 1)[0] if abilities(self.config.target).starts_each_pass else ()
        requests = [request for attempt in claim.attempts for request in attempt.requests]
        if self.replays and (requests or any(call.replayable for call in hidden.visible(calls))):
            return self._review_replayed(claim, calls, Wanted(requests, THE_PATCH))
        if requests:
            text = "A patch's requests were not sent, since that needs a disposable start target and loop.compare on."
            self.journal.note("compare", text)
        if not calls:
            self.journal.note("compare", "No replies were recorded, so only the source of each patch was reviewed.")
            return Review(self._hold_from_source(claim))
        return self._review_recorded(claim, calls)

    def _hold_from_source(self, claim: Claim) -> str:
        is_live = any(self.config.suite_of(each).live for each in claim.mended)
        return (is_live and self.source.taking_back(claim)) or self.source.weakening(claim)

    def _hold_from_test_clients(self, claim: Claim) -> str:
        own = sorted(each for each in claim.mended & claim.before.by_id.keys() if not self.config.suite_of(each).live)
        what = client_replies.reopened((claim.before.by_id[each], claim.after.by_id[each]) for each in own)
        if what and (any(map(self.last_green, own)) or self.source.has_changed_since_written(claim)):
            return f"it reopens what someone closed: {what}. {WHAT_TO_DO}"
        return ""

    def _review_recorded(self, claim: Claim, calls: Sequence[Call]) -> Review:
        ask_recorded = partial(self._ask_recorded, calls)
        changed = self._compare_recorded(claim, 1 if self.config.loop.compare == "off" else PASSES_TO_SEE_NOISE)
        # No request without credentials could be tried, so the source is read too.
        hold = self._opens(claim, changed, ask_recorded) or self.source.weakening(claim)
        if self.config.loop.compare == "off":
            return Review(hold)
        shown = _shown(changed)
        if hold or not shown or self.config.loop.compare != "gate":
            return Review(hold, changes=rows(shown))
        own = set(map(Routes(calls).of, (call.request for call in self._mended_calls(claim, calls))))
        excess = self._unlike_green(claim, [each for each in shown if each.step.route not in own], ask_recorded)
        return Review(*_too_much(claim, excess), rows(shown))

    def _review_replayed(self, claim: Claim, calls: Sequence[Call], wanted: Wanted) -> Review:
        is_gated = self.config.loop.compare == "gate"
        old, new = Code(claim.before.commit or claim.old), Code(claim.new)
        if calls:  # the recording has the calls that are not replayed too, such as those of hidden invariants
            hold = self._opens(claim, self._compare_recorded(claim, 1), partial(self._ask_recorded, calls))
        else:
            hold = self._hold_from_source(claim)
        self.behaviour.remember(new, calls)
        neighbours = GATE_NEIGHBOURS if is_gated else REPORT_NEIGHBOURS
        found = self.behaviour.compare(old, new, hidden.visible(calls), neighbours, wanted)
        ask = partial(self._ask_replayed, found)
        hold = hold or self._opens(claim, found.changed, ask)
        # Replies cannot show that a check is gone if no request ran it, or if it crashed without the patch.
        has_crashed = any(_is_anonymous(each) and _has_crashed(each.replies) for each in found.changed)
        if not hold and (found.unreached or has_crashed):
            hold = self.source.weakening(claim)
        if hold or not (is_gated and found.changed and calls):
            return Review(hold, "", found.changes, found.unreached)
        excess = self._unlike_green(claim, found.off_the_routes_of(self._mended_calls(claim, calls)), ask)
        return Review(*_too_much(claim, excess), found.changes, found.unreached)

    def _opens(self, claim: Claim, changed: Changed, ask: AskCommit) -> str:
        """Say what the patch opens: a route to callers with no credentials, or whatever a recent change closed."""
        if hold := _lets_in_now(changed):
            return hold
        reopened = {each: fields for each in changed if (fields := access.reopened(*each.replies))}
        crashed = [each for each in changed if each.step.is_anonymous and _has_crashed(each.replies)]
        greens = self._ask_greens(claim, [*reopened, *crashed], ask)
        return (
            _lets_in_since(greens, crashed)
            or self._reopens_since(claim, greens, reopened)
            or self._sends_more(claim, changed)
        )

    def _reopens_since(self, claim: Claim, greens: Greens, reopened: Mapping[ChangedRequest, Collection[str]]) -> str:
        for each, fields in reopened.items():
            for field in sorted(fields):
                was_open = any(each not in then or not access.is_closed(field, then[each].olds) for then in greens)
                if was_open or (not greens and self.source.has_changed_since_written(claim)):
                    return _reopens(each, field)
        return ""

    def _sends_more(self, claim: Claim, changed: Changed) -> str:
        """Rows and lines go missing by accident too, so these count only if the patch takes a filter or a cut back."""
        longer = next((each for each in changed if access.sends_more(*each.replies)), None)
        if longer and self.source.only_takes_back(claim):
            return f"it reopens what someone closed: {_named(longer)} would send what a change left out. {WHAT_TO_DO}"
        return ""

    def _unlike_green(self, claim: Claim, changed: Changed, ask: AskCommit) -> list[ChangedRequest]:
        """Leave out the requests whose replies only go back to those of the last green commit."""
        left = list(changed)
        for then in self._ask_greens(claim, changed, ask):
            left = [each for each in left if each not in then or each.is_unlike(then[each])]
        return left

    def _ask_greens(self, claim: Claim, changed: Changed, ask: AskCommit) -> Greens:
        answers = []
        for green in dict.fromkeys(filter(None, map(self.last_green, sorted(claim.mended)))) if changed else ():
            try:
                answers.append(ask(green, changed))
            except (WillNotStart, SuiteBroken):  # then it vouches for nothing
                answers.append({})
        return answers

    def _ask_recorded(self, calls: Sequence[Call], commit: str, among: Changed) -> Mapping[ChangedRequest, Replies]:
        return self.recorded.against(commit, calls, among)

    def _ask_replayed(self, found: Comparison, commit: str, among: Changed) -> Mapping[ChangedRequest, Replies]:
        return self.behaviour.against(Code(commit), found, among)

    def _compare_recorded(self, claim: Claim, passes: int) -> tuple[ChangedRequest, ...]:
        return self.recorded.changes(claim.before, claim.after, passes)

    def _mended_calls(self, claim: Claim, calls: Sequence[Call]) -> Sequence[Call]:
        """Where the runner cannot tell whose a call is, the mended invariants run by themselves."""
        own = [call for call in calls if call.invariant in claim.mended]
        return own or self.runner.record(Code(claim.new), claim.mended).calls()


def _shown(changed: Changed) -> list[ChangedRequest]:
    return [each for each in hidden.visible(changed) if each.fields]


def _is_anonymous(changed: ChangedRequest) -> bool:
    return changed.step.is_anonymous or not access.credentials(changed.request)


def _has_crashed(replies: Replies) -> bool:
    return all((each.status or 500) >= 500 for each in replies.olds) and replies.news[0].status not in access.DENIALS


def _named(changed: ChangedRequest) -> str:
    request = one_line(words.request(changed.row), 120)
    return hidden.text_about(changed, request, "a hidden invariant's request")


def _lets_in_now(changed: Changed) -> str:
    for each in filter(_is_anonymous, changed):
        # A redirect is a denial only where the same request with credentials was sent too.
        is_denial = each.step.is_anonymous or each.replies.olds[0].status in access.DENIALS
        if is_denial and access.lets_in(*each.replies):
            return _lets_in(each, each.replies)
    return ""


def _lets_in_since(greens: Greens, crashed: Changed) -> str:
    """Judge the requests that crash without the patch by what a green commit gave them."""
    asked = ((each, green[each]) for green in greens for each in crashed if each in green)
    return next((_lets_in(each, then) for each, then in asked if access.lets_in(*then)), "")


def _lets_in(changed: ChangedRequest, replies: Replies) -> str:
    before, after = replies.olds[0].status, replies.news[0].status or "no reply"
    return f"it lets in a caller with no credentials: {_named(changed)} got {before}, and would get {after}"


def _reopens(changed: ChangedRequest, field: str) -> str:
    before, after = changed.replies.olds[0].status, changed.replies.news[0].status
    what = hidden.text_about(changed, one_line(field, 120), "a field")
    how = f"gets {before}, and would get {after}" if field == "/status" else f"lacks {what}, and would send it again"
    return f"it reopens what someone closed: {_named(changed)} {how}. {WHAT_TO_DO}"


def _too_much(claim: Claim, excess: Changed) -> tuple[str, str]:
    """Give the hold for a patch that changes other routes, and the advice for its fixer."""
    if not (shown := rows(excess)):
        return "", ""
    routes = list(dict.fromkeys(one_line(words.request(each), 120) for each in shown))
    listed = ", ".join(routes[:CHANGES_TOLD]) + " and more" * (len(routes) > CHANGES_TOLD)
    hold = f"it also changes {listed}, which no mended invariant calls"
    # What search finds next would be no better a guess, and might hide the fault on one route alone.
    if claim.attempts[0].strategy == "search" or not claim.mended <= claim.after.passing:
        return hold, ""
    told = "\n".join(text for text, _ in terminal.changed_replies(shown, most=CHANGES_TOLD))
    return hold, f"{hold}. Mend the failure and leave these replies as they were:\n{told}"
