"""What is sent to a model, and what comes back, whichever SDK carries it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

Schema = Mapping[str, object]
TokenCount = Annotated[int, Field(ge=0, le=10**9)]
Cause = Literal[
    "transient",  # the same request may work in a moment
    "final",  # nothing will work in this run
    "overflow",  # the prompt is too long
    "rejected",  # something in the request is not supported, most likely the schema
    "other",
]


@dataclass(frozen=True)
class Question:
    system: str
    turns: tuple[str, ...]  # the user's and the model's in turn; the user's is first and last
    schema: Schema | None

    @property
    def chars(self) -> int:
        return len(self.system) + sum(map(len, self.turns))


@dataclass(frozen=True)
class Answer:
    text: str
    model: str
    input_tokens: int
    output_tokens: int
    unfinished: str = ""  # why the text must not be used


class Failure(Exception):
    """The server gave no completion."""

    def __init__(self, cause: Cause, problem: str, remedy: str = "", wait_seconds: float | None = None) -> None:
        super().__init__(problem)
        self.cause = cause
        self.problem = problem  # may quote the server, so it is not yet safe to store
        self.remedy = remedy
        self.wait_seconds = wait_seconds


def cut_off(max_output_tokens: int) -> str:
    return f"The reply was cut off. Raise max_output_tokens (now {max_output_tokens}), or the server's context."
