"""A form asks a model for JSON of a given shape, for any purpose but a patch."""

import json
from collections.abc import Sequence
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from loopd.fixers.llm import reply
from loopd.fixers.llm.messages import Constraint, Question
from loopd.patch.values import Refused
from loopd.redaction import Redactor
from loopd.reports.quoting import clip

Answer = TypeVar("Answer", bound=BaseModel)


class Form(Generic[Answer]):
    """The shape's fields are of plain types. Their bounds are checked here, since strict modes turn them down."""

    def __init__(self, shape: type[Answer], system: str, turns: Sequence[str], redactor: Redactor) -> None:
        self._shape, self._redactor = shape, redactor
        self._system, *self._turns = map(self._sendable, (system, *turns))
        fields = shape.model_json_schema()["properties"]
        self._keys = list(fields)
        kept = ("type", "items", "enum", "description")
        self._schema = reply.strict_object(
            {name: {key: field[key] for key in kept if key in field} for name, field in fields.items()}
        )

    def question(self, max_chars: int, constraint: Constraint) -> tuple[Question, Constraint]:
        """Cut the longest turns in the middle, until all fit."""
        schema = None if constraint == "none" else self._schema
        left = max_chars - len(self._system) - len(json.dumps(schema))
        turns = dict(enumerate(self._turns))
        for done, index in enumerate(sorted(turns, key=lambda index: len(turns[index]))):
            turns[index] = clip(turns[index], left // (len(turns) - done)) or "..."
            left -= len(turns[index])
        return Question(self._system, tuple(turns.values()), schema), "schema" if schema else "none"

    def read(self, text: str) -> Answer:
        """Read the answer out of a reply, or raise Refused."""
        fields = reply.last_object(text, self._keys, " and ".join(self._keys))
        try:
            return self._shape.model_validate_json(json.dumps(fields))  # which turns down half of a surrogate pair
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc'])) or 'the reply'}: {each['msg']}" for each in error.errors())
            raise Refused("reply", "; ".join(problems)) from None

    def refuse(self, said: str, refusal: Refused) -> None:
        request = f"Your reply was refused ({refusal.reason}). Send a corrected JSON object."
        self._turns += map(self._sendable, (said.rpartition("</think>")[2].strip(), request))

    def _sendable(self, text: str) -> str:
        return self._redactor.text(text.encode(errors="replace").decode())
