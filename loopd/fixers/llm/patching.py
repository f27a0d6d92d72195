"""Let a model read and try until it gives a patch for one case, gives up, or gets nowhere."""

from collections.abc import Hashable
from dataclasses import replace

from loopd.errors import Interrupted, OverBudget, UserError
from loopd.fixers.llm import reply
from loopd.fixers.llm.client import ModelClient
from loopd.fixers.llm.conversation import Conversation
from loopd.fixers.provider import Case, StaleInvariant
from loopd.patch.values import Patch, Proposal, Refused
from loopd.reports.trial import TrialReport

MAX_REPLIES = 100  # for one patch, since a server may report far fewer tokens than it uses
MAX_IDLE_REPLIES = 4  # in a row, each refused or asking for nothing new
ONLY_TRIED = "it passed in a trial, but the model never gave it as its answer"


class Patching:
    """It lasts for as long as the model is asked about the same failure in the same code."""

    def __init__(self, client: ModelClient, case: Case) -> None:
        self._client = client
        self._conversation = Conversation(case, client.redactor)
        self._said = ""  # the latest reply
        self._gave_a_patch = False
        self._asked: set[Hashable] = set()
        self._reports: dict[Hashable, TrialReport] = {}
        self._tried: Patch | None = None  # in the latest trial
        self._passed: Patch | None = None  # in the latest trial that passed
        self._idle = 0

    def goes_on_with(self, case: Case) -> bool:
        """Take up a later iteration's case, if the model only needs to hear what became of its patch."""
        if not (self._gave_a_patch and self._conversation.can_go_on_with(case)):
            return False
        self._conversation.go_on(self._said, case)
        self._gave_a_patch, self._passed, self._idle = False, None, 0
        return True

    def propose(self) -> Proposal | None:
        try:
            answer = self._converse()
        except OverBudget:
            if not (answer := self._what_passed()):
                raise
        if isinstance(answer, reply.CannotFix):
            return None
        return answer or self._what_passed()

    def _converse(self) -> Proposal | reply.CannotFix | None:
        client, conversation, refused = self._client, self._conversation, set()
        for left in range(MAX_REPLIES, 0, -1):
            if left <= 2 or client.is_nearly_spent(conversation.unsent_chars):
                conversation.urge("The budget is nearly spent.")
            elif self._idle == MAX_IDLE_REPLIES - 1:
                conversation.urge("You are getting no further, so the next reply is your last.")
            if not (completion := client.ask(conversation, conversation.case.meanwhile)):
                break
            self._said = completion.text
            try:
                if answer := self._act(conversation.parse(self._said)):
                    return answer
            except Refused as refusal:
                client.record("refused", refusal.reason)
                if self._said in refused:
                    break
                refused.add(self._said)
                self._idle += 1
                conversation.refuse(self._said, refusal)
            if self._idle == MAX_IDLE_REPLIES:
                break
        return None

    def _act(self, said: reply.Reply) -> Proposal | reply.CannotFix | None:
        """Give the model's answer, or else add the turn that it asked for."""
        record = self._client.record
        match said:
            case reply.Read(names):
                self._note_asked(*names)
                self._conversation.show(self._said, names)
                record("asked", f"It asked to see {', '.join(names)}")
                return None
            case reply.Try(patch):
                report = self._try(patch)
                self._conversation.report(self._said, report)
                record("trial", report.summary)
                return None
            case reply.CannotFix(reason):
                record("declined", reason)
                return said
            case reply.Stale(reason):
                raise StaleInvariant(record("stale", reason).reason)
            case reply.Submit(message, reasoning):
                if not (tried := self._tried):
                    raise Refused("reply", "no patch has been tried, so there is none to submit")
                said = replace(
                    tried, commit_message=message or tried.commit_message, reasoning=reasoning or tried.reasoning
                )
        proposal = self._proposal(said)
        record("patch", "")
        self._gave_a_patch = True
        return proposal

    def _try(self, patch: Patch) -> TrialReport:
        case, self._tried = self._conversation.case, None
        if case.trial is None:
            raise Refused("trial", 'no trial can be run on this target: send the patch without "trial"')
        contents = case.screen(patch)
        key, self._tried = (frozenset(contents.items()), patch.requests), patch
        if key not in self._reports:
            try:
                self._reports[key] = case.trial(contents, patch.requests)
            except (OverBudget, UserError, Interrupted):
                self._client.record("trial", "it was cut short")  # or the request's tokens would be missing
                raise
        self._note_asked(key)
        if self._reports[key].passed:
            self._passed = patch
        return self._reports[key]

    def _note_asked(self, *things: Hashable) -> None:
        self._idle = self._idle + 1 if self._asked.issuperset(things) else 0
        self._asked.update(things)

    def _what_passed(self) -> Proposal | None:
        """Save the work of a model that stopped before its answer. It may hold debugging code, so it cannot land."""
        return replace(self._proposal(self._passed), hold=ONLY_TRIED) if self._passed else None

    def _proposal(self, patch: Patch) -> Proposal:
        message, reasoning = map(self._client.redactor.text, (patch.commit_message, patch.reasoning))
        patch = replace(patch, commit_message=message, reasoning=reasoning)
        return Proposal(patch, self._conversation.case.check(patch), self._client.endpoint.name)
