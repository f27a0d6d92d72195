"""This adapter speaks the Messages API, through the anthropic SDK."""

from functools import partial
from typing import Any

import anthropic
import httpx2
from anthropic.resources.messages import Messages
from pydantic import BaseModel

from loopd.fixers.llm import http
from loopd.fixers.llm.messages import Completion, Question, TokenCount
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
    return http.request(endpoint, seconds, partial(_send, endpoint, question), _read)


def _send(endpoint: Endpoint, question: Question, client: httpx2.Client) -> httpx2.Response:
    sdk = anthropic.Anthropic(
        api_key=http.key(endpoint),
        base_url=endpoint.base_url,
        default_headers=http.headers(endpoint, anthropic.omit),
        http_client=client,
        timeout=client.timeout,
        max_retries=0,
    )
    contents = _marked_for_the_cache(question)
    request: dict[str, Any] = {
        "model": endpoint.model,
        "system": question.system,
        "messages": [{"role": ("user", "assistant")[i % 2], "content": each} for i, each in enumerate(contents)],
        "max_tokens": endpoint.max_output_tokens,
    }
    if question.schema:
        request["output_config"] = {"format": {"type": "json_schema", "schema": question.schema}}
    if endpoint.effort:
        request.setdefault("output_config", {})["effort"] = endpoint.effort
    request["extra_body"] = http.extra_body(endpoint, request)
    try:
        return Messages(sdk).with_raw_response.create(**request, timeout=client.timeout).http_response
    except anthropic.APIStatusError as error:
        return error.response


def _marked_for_the_cache(question: Question) -> list[list[dict[str, object]]]:
    """Mark the part that a new conversation would repeat, the whole first turn, and the end. Four are allowed."""
    first, cut = question.turns[0], question.stable_chars or 0
    texts = [[part for part in (first[:cut], first[cut:]) if part], *([text] for text in question.turns[1:])]
    contents: list[list[dict[str, object]]] = [[{"type": "text", "text": text} for text in turn] for turn in texts]
    for block in (*contents[0], *contents[-1]):
        block["cache_control"] = {"type": "ephemeral"}
    return contents


def _read(body: object) -> Completion:
    message = _AnthropicMessage.model_validate(body)
    usage = message.usage or _AnthropicUsage()
    inputs = (usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens)
    text = "".join(block.text or "" for block in message.content or () if block.type == "text")
    unfinished = ""
    if message.stop_reason == "model_context_window_exceeded":
        unfinished = "The reply was cut off, since the model's context is full. Lower max_prompt_chars."
    elif message.stop_reason == "refusal":
        unfinished = "The model refused to answer."
    elif message.stop_reason != "end_turn":
        unfinished = f"The model did not finish its reply (stop reason {message.stop_reason})."
    read, written = sum(filter(None, inputs)), usage.output_tokens or 0
    return Completion(text, message.model or "", read, written, unfinished, message.stop_reason == "max_tokens")
