"""This adapter speaks the Messages API, through the anthropic SDK."""

from functools import partial
from typing import Any

import anthropic
import httpx2
from anthropic.resources.messages import Messages
from pydantic import BaseModel

from loopd.fixers.llm import http
from loopd.fixers.llm.messages import Completion, Question, TokenCount, cut_off
from loopd.fixers.llm.presets import Endpoint


class _AnthropicBlock(BaseModel):
    type: str
    text: str | None = None


class _AnthropicUsage(BaseModel):
    input_tokens: TokenCount | None = None
    cache_creation_input_tokens: TokenCount | None = None
    cache_read_input_tokens: TokenCount | None = None
    output_tokens: TokenCount | None = None


class _AnthropicMessage(BaseModel):
    content: list[_AnthropicBlock] | None
    stop_reason: str | None = None
    model: str | None = None
    usage: _AnthropicUsage | None = None


def ask(endpoint: Endpoint, question: Question, seconds: float) -> Completion:
    return http.request(endpoint, seconds, partial(_send, endpoint, question), partial(_read, endpoint))


def _send(endpoint: Endpoint, question: Question, client: httpx2.Client) -> httpx2.Response:
    sdk = anthropic.Anthropic(
        api_key=http.key(endpoint),
        base_url=endpoint.base_url,
        default_headers=http.headers(endpoint, anthropic.omit),
        http_client=client,
        timeout=client.timeout,
        max_retries=0,
    )
    # The bundle is sent again with each later turn.
    bundle = [{"type": "text", "text": question.turns[0], "cache_control": {"type": "ephemeral"}}]
    contents = [bundle, *question.turns[1:]]
    request: dict[str, Any] = {
        "model": endpoint.model,
        "system": question.system,
        "messages": [{"role": ("user", "assistant")[i % 2], "content": each} for i, each in enumerate(contents)],
        "max_tokens": endpoint.max_output_tokens,
    }
    if question.schema:
        request["output_config"] = {"format": {"type": "json_schema", "schema": question.schema}}
    try:
        return Messages(sdk).with_raw_response.create(**request, timeout=client.timeout).http_response
    except anthropic.APIStatusError as error:
        return error.response


def _read(endpoint: Endpoint, body: object) -> Completion:
    message = _AnthropicMessage.model_validate(body)
    usage = message.usage or _AnthropicUsage()
    inputs = (usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens)
    text = "".join(block.text or "" for block in message.content or () if block.type == "text")
    unfinished = ""
    if message.stop_reason in ("max_tokens", "model_context_window_exceeded"):
        unfinished = cut_off(endpoint.max_output_tokens)
    elif message.stop_reason == "refusal":
        unfinished = "The model refused to answer."
    elif message.stop_reason != "end_turn":
        unfinished = f"The model did not finish its reply (stop reason {message.stop_reason})."
    return Completion(text, message.model or "", sum(filter(None, inputs)), usage.output_tokens or 0, unfinished)
