"""These values are sent to a model and come back from it, whichever SDK carries them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

Schema = Mapping[str, object]
TokenCount = Annotated[int, Field(ge=0, le=10**9)]


@dataclass(frozen=True)
class Question:
    system: str
    turns: tuple[str, ...]  # the user's and the model's in turn; the user's is first and last
    schema: Schema | None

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


def cut_off(max_output_tokens: int) -> str:
    return f"The reply was cut off. Raise max_output_tokens (now {max_output_tokens}), or the server's context."
