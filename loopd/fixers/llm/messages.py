"""These values are sent to a model and come back from it, whichever SDK carries them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol

from pydantic import Field

Schema = Mapping[str, object]
Constraint = Literal["anchors", "schema", "none"]
TokenCount = Annotated[int, Field(ge=0, le=10**9)]


@dataclass(frozen=True)
class Question:
    system: str
    turns: tuple[str, ...]  # the user's and the model's in turn; the user's is first and last
    schema: Schema | None
    stable_chars: int | None = None  # how much of the first turn later tries will repeat, if not all of it

    @property
    def chars(self) -> int:
        return len(self.system) + sum(map(len, self.turns))


@dataclass(frozen=True)
class Completion:
    text: str
    model: str
    input_tokens: int
    output_tokens: int
    unfinished: str = ""  # why the text must not be used
    hit_the_cap: bool = False


class Dialogue(Protocol):
    def question(self, max_chars: int, constraint: Constraint) -> tuple[Question, Constraint]:
        """Build a question whose text and schema fit in max_chars. Give the constraint that it really has, too."""
