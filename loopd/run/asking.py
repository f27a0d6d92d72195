"""`loopd diff --ask`: a provider reads the change and names requests, and is asked again about lines that none ran."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Annotated, Any

from pydantic import BaseModel, WithJsonSchema

from loopd import extra_requests
from loopd.errors import OverBudget
from loopd.extra_requests import BadRequest, ExtraRequest
from loopd.languages import role_of
from loopd.languages.language import text_of
from loopd.languages.routes import declared_routes
from loopd.redaction import Redactor, is_secret_file
from loopd.reports import request_prompt, words
from loopd.reports.quoting import Quote, QuotedCode
from loopd.run.context import Context
from loopd.run.questions import Questions
from loopd.state.events import FileLines, Progress
from loopd.steps.comparison import Comparison
from loopd.steps.exchanges import secrets_in
from loopd.steps.unreached import united
from loopd.text import one_line
from loopd.traffic.calls import Headers
from loopd.traffic.compare import Sample
from loopd.traffic.confirming import NEW
from loopd.traffic.neighbours import in_turns
from loopd.traffic.replay import Step
from loopd.traffic.slots import FIXED_HEADERS

MAX_QUESTIONS = 3
MAX_ROUTE_FILES = 200
DIFF_CONTEXTS = (60, 25, 8, 3)  # lines; the widest that fits is shown
BODY_BYTES = 20_000  # that are redacted, of which a part is shown
LINES_AROUND = 6
_SHOWN_REPLY_HEADERS = ("content-type", "location", "etag")


class ChosenRequests(BaseModel):
    requests: Annotated[list[Any], WithJsonSchema(dict(extra_requests.SCHEMA))]


class Asker:
    def __init__(self, context: Context, mask: Callable[[str], str]) -> None:
        """Raise UserError if there is no provider. `mask` takes out what only hidden invariants have sent."""
        self._context, self._mask = context, mask
        self._questions = Questions(context, "`diff --ask`")
        self._redactor: Redactor = context.journal.redactor
        self._turns: list[str] = []
        self._last: Sequence[ExtraRequest] = ()
        self._told = 0  # extras whose replies it has been given, or that are not its own
        self.notes: list[str] = []
        self.doubts: list[str] = []  # why it gave no request at all

    def ask(self, found: Comparison) -> tuple[Sequence[ExtraRequest], str]:
        """Give the next requests and their source, or none if there is nothing more to ask."""
        if not found.files or (self._turns and not self._missed(found)) or len(self._turns) >= 2 * MAX_QUESTIONS:
            return (), ""
        samples = [*found.script.recorded, *found.first_replies.values()]
        self._redactor = self._redactor.also({each for it in samples for each in secrets_in(it.request, it.reply)})
        question = self._again(found) if self._turns else self._first(found)
        self._told = len(found.extras.steps)
        answer = self._answer(question)
        requests = list(self._valid(answer.requests)) if answer else []
        if answer and answer.requests and not requests and not self._turns:
            self.doubts.append("Every request that the provider gave was refused.")
        if not answer or requests == self._last:
            return (), ""
        self._turns += [question, answer.model_dump_json()]
        self._last = requests
        return requests, f"{self._questions.last_try.provider if self._questions.last_try else 'a provider'}'s requests"

    def _missed(self, found: Comparison) -> Sequence[FileLines]:
        """Give the changed lines that no request has run, or all of them if only the suite's calls have run any."""
        if found.unreached or any(found.distances.get(step) == 0 for step in found.extras.steps):
            return found.unreached
        ran = united(lines for each in found.coverage.values() for lines in each.lines.values())
        return [FileLines(file=file, lines=tuple(rows)) for file, rows in found.views[NEW].cause(ran).items()]

    def _answer(self, question: str) -> ChosenRequests | None:
        about = "the lines that no request ran" if self._turns else "the change"
        self._context.journal.emit(Progress(text=f"Asking a provider about {about}"))
        try:
            answer = self._questions.ask(ChosenRequests, request_prompt.SYSTEM, *self._turns, question)
            why = self._questions.why_unanswered()
        except OverBudget as spent:
            self._context.budget.seconds_left()  # without tokens the comparison can go on, but not without time
            answer, why = None, str(spent)
        self._context.journal.emit(Progress(text="Comparing the replies"))
        if answer is None:
            told = f"No provider answered about {about}: {one_line(why, 1000).rstrip('.')}."
            (self.notes if self._turns else self.doubts).append(told)
        return answer

    def _valid(self, items: Sequence[object]) -> Iterator[ExtraRequest]:
        for item in items[: 5 * request_prompt.MAX_REQUESTS]:
            try:
                yield extra_requests.one_from_json(item)
            except BadRequest as error:
                self.notes.append(f"A provider's request was refused: it {error}.")

    def _first(self, found: Comparison) -> str:
        old, new = (code.commit or "" for code in found.codes)
        files = [file for file in found.files if not is_secret_file(file)]
        for lines in DIFF_CONTEXTS:
            if len(diff := self._context.repo.diff(old, new, files, lines)) < request_prompt.DIFF_CHARS:
                break
        callers = (self._code(found, file, rows[0], rows[-1]) for file, rows in found.views[NEW].callers() if rows)
        routes = [self._mask(self._redactor.text(each)) for each in self._routes(found)]
        return request_prompt.first(self._redactor.text(diff), callers, routes, self._calls(found))

    def _again(self, found: Comparison) -> str:
        sent = (step for step in found.extras.steps[self._told :] if step in found.first_replies)
        replies = (Quote("You sent", self._exchange(found, step, found.first_replies[step], False)) for step in sent)
        unreached = (
            self._code(found, each.file, first - LINES_AROUND, last + LINES_AROUND, f"not run: {first} to {last}")
            for each in self._missed(found)
            if not is_secret_file(each.file)
            for first, last in words.line_runs(each.lines)
        )
        return request_prompt.again(replies, unreached)

    def _source(self, found: Comparison, file: str) -> str:
        return text_of(self._context.repo.file(found.codes[NEW].commit or "", file) or b"")

    def _code(
        self, found: Comparison, file: str, first: int, last: int, note: str = "uses the changed code"
    ) -> QuotedCode:
        lines, first = self._redactor.text(self._source(found, file)).split("\n"), max(first, 1)
        return QuotedCode(file, first, "\n".join(lines[first - 1 : last]), note=note)

    def _routes(self, found: Comparison) -> list[str]:
        loaded = sorted(file for each in found.coverage.values() for file in each.startup)
        files = [file for file in dict.fromkeys([*found.files, *loaded]) if role_of(file) == "code"]
        declared = (each for file in files[:MAX_ROUTE_FILES] for each in declared_routes(self._source(found, file)))
        called = (step.route for step in found.script.steps)
        return list(dict.fromkeys(chain(called, (f"{each.method} {each.path}" for each in declared))))

    def _calls(self, found: Comparison) -> Iterator[Quote]:
        """Give the calls nearest to the change first, one of each route in turn, after the writes that they rest on."""
        script, by_route = found.script, dict[tuple[int, str], list[Step]]()
        for step in script.steps:
            by_route.setdefault((found.distances.get(step, 2), step.route), []).append(step)
        nearest = list(in_turns(steps for (distance, _), steps in by_route.items() if distance < 2))
        nearest.sort(key=found.distances.__getitem__)
        first = [each.call for step in nearest[:3] for each in (*script.leading_to(step)[-3:], step)]
        others = (step.call for step in in_turns(by_route.values()))
        for call in dict.fromkeys(chain(first, others)):
            step = script.steps[call]
            ran = ", which ran changed lines" * (found.distances.get(step) == 0)
            yield Quote(f"The suite's call {call + 1}{ran}", self._exchange(found, step, script.recorded[call], True))

    def _exchange(self, found: Comparison, step: Step, sample: Sample, is_whole: bool) -> str:
        """Show a request with its reply. The provider knows the headers and body of one that it wrote."""
        request, reply = sample.request, sample.reply
        login = found.extras.number_of(step.request)
        lines = [f"{request.method} {self._redactor.body(request.path)}" + f" (login {login})" * bool(login)]
        if is_whole:
            own = tuple(each for each in request.headers if each[0] not in FIXED_HEADERS and each[1] != "*/*")
            lines += [*self._headers(own), self._body(request.body, request_prompt.CALL_CHARS // 2)]
        lines.append(f"=> {reply.status if reply else sample.unsent or 'no reply'}")
        if reply:
            shown = tuple(each for each in reply.headers if each[0] in _SHOWN_REPLY_HEADERS and is_whole)
            lines += [*self._headers(shown), self._body(reply.body, request_prompt.CALL_CHARS // 2)]
        return self._mask("\n".join(filter(None, lines)))

    def _headers(self, headers: Headers) -> list[str]:
        return [f"{name}: {self._redactor.field(name, value)}" for name, value in headers]

    def _body(self, body: bytes, most: int) -> str:
        if b"\0" in body[:BODY_BYTES]:
            return f"({len(body):,} bytes that are not text)"
        text = self._redactor.body(body[:BODY_BYTES].decode(errors="replace"))
        return text if len(text) <= most else f"{text[:most]} ... ({len(body):,} bytes in all)"
