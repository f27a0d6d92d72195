"""Read what a command printed: its last message and, from Claude Code or Codex, what it spent."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from loopd.fixers.llm.messages import TokenCount


@dataclass(frozen=True)
class Output:
    message: str = ""
    error: str = ""  # what it says went wrong
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None


class _Usage(BaseModel):
    input_tokens: TokenCount = 0
    output_tokens: TokenCount = 0
    cache_creation_input_tokens: TokenCount = 0  # Claude Code counts these two apart, and Codex does not
    cache_read_input_tokens: TokenCount = 0


class _ClaudeResult(BaseModel):
    type: Literal["result"]
    result: str = ""
    is_error: bool = False
    errors: list[str] = []
    usage: _Usage = _Usage()
    total_cost_usd: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None


class _CodexPart(BaseModel):
    type: str = ""
    text: str = ""
    message: str = ""


class _CodexEvent(BaseModel):
    type: Literal["item.completed", "turn.completed", "turn.failed"]
    item: _CodexPart = _CodexPart()
    error: _CodexPart = _CodexPart()
    usage: _Usage = _Usage()


_LINE: TypeAdapter[_ClaudeResult | _CodexEvent] = TypeAdapter(_ClaudeResult | _CodexEvent)


def read(printed: str) -> Output:
    """Any other program's output is its message."""
    events = []
    for line in printed.split("\n"):
        with suppress(ValidationError):
            events.append(_LINE.validate_json(line))
    output = Output("" if events else printed.strip())
    for event in events:
        usage = event.usage
        read_tokens = usage.input_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens
        output = replace(
            output,
            input_tokens=output.input_tokens + read_tokens,
            output_tokens=output.output_tokens + usage.output_tokens,
        )
        if isinstance(event, _ClaudeResult):
            error = " ".join([*event.errors, event.result]).strip() if event.is_error else ""
            output = replace(output, message=event.result, error=error, cost=event.total_cost_usd)
        elif event.item.type == "agent_message":
            output = replace(output, message=event.item.text)
        elif event.error.message:
            output = replace(output, error=event.error.message)
    return output
