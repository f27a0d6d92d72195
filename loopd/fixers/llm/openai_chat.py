"""This adapter speaks Chat Completions, through the openai SDK."""

from functools import partial
from typing import Any

import httpx2
import openai
from openai.resources.chat import Completions
from pydantic import BaseModel, Field

from loopd.fixers.llm import http
from loopd.fixers.llm.messages import Completion, Question, TokenCount
from loopd.fixers.llm.presets import Endpoint


class _ChatPart(BaseModel):
    type: str
    text: str = ""


class _ChatMessage(BaseModel):
    content: str | list[_ChatPart] | None = None
    refusal: str | None = None


class _ChatChoice(BaseModel):
    message: _ChatMessage
    finish_reason: str | None = None


class _ChatUsage(BaseModel):
    prompt_tokens: TokenCount | None = None
    completion_tokens: TokenCount | None = None
    total_tokens: TokenCount | None = None


class _ChatCompletion(BaseModel):
    """The SDK does not validate what it returns, and compatible servers send all sorts."""

    choices: list[_ChatChoice] = Field(min_length=1)
    model: str | None = None
    usage: _ChatUsage | None = None


def ask(endpoint: Endpoint, question: Question, seconds: float) -> Completion:
    return http.request(endpoint, seconds, partial(_send, endpoint, question), _read)


def _send(endpoint: Endpoint, question: Question, client: httpx2.Client) -> httpx2.Response:
    sdk = openai.OpenAI(
        api_key=http.key(endpoint),
        base_url=endpoint.base_url,
        default_headers=http.headers(endpoint, openai.omit),
        http_client=client,
        timeout=client.timeout,
        max_retries=0,
    )
    turns = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(question.turns)]
    request: dict[str, Any] = {
        "model": endpoint.model,
        "messages": [{"role": "system", "content": question.system}, *turns],
        endpoint.output_cap: endpoint.max_output_tokens,
    }
    if question.schema:
        schema = {"name": "patch", "strict": True, "schema": question.schema}
        request["response_format"] = {"type": "json_schema", "json_schema": schema}
    if endpoint.effort:
        request["reasoning_effort"] = endpoint.effort
    request["extra_body"] = http.extra_body(endpoint, request)
    try:
        return Completions(sdk).with_raw_response.create(**request).http_response
    except openai.APIStatusError as error:
        return error.response


def _read(body: object) -> Completion:
    completion = _ChatCompletion.model_validate(body)
    choice, usage = completion.choices[0], completion.usage or _ChatUsage()
    content = choice.message.content or ""
    text = content if isinstance(content, str) else "".join(part.text for part in content if part.type == "text")
    unfinished = ""
    if choice.message.refusal or choice.finish_reason == "content_filter":
        unfinished = f"The model refused: {choice.message.refusal or 'content filter'}"
    elif choice.finish_reason in ("error", "abort"):
        unfinished = "The server failed while it was writing the reply."
    # Gemini and xAI count thinking in the total only.
    read = usage.prompt_tokens or 0
    written = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - read)
    return Completion(text, completion.model or "", read, written, unfinished, choice.finish_reason == "length")
