"""A local port that passes requests on to a real provider, and counts their tokens."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from bench.support.provider import serving, shared_length


@dataclass(frozen=True)
class Exchange:
    prompt: str
    input_tokens: int
    output_tokens: int


def total_tokens(exchanges: list[Exchange]) -> int:
    return sum(each.input_tokens + each.output_tokens for each in exchanges)


def uncached_tokens(exchanges: list[Exchange]) -> int:
    """Leave out the share of each prompt with which an earlier one began, as a perfect cache would."""
    cached = 0.0
    for at, each in enumerate(exchanges):
        shared = max((shared_length(each.prompt, other.prompt) for other in exchanges[:at]), default=0)
        cached += each.input_tokens * shared / len(each.prompt)
    return total_tokens(exchanges) - round(cached)


@contextmanager
def relay(base_url: str, key: str | None) -> Iterator[tuple[str, list[Exchange]]]:
    """Give the base URL to use in its place, and the answered requests. The key stays out of the measured repo."""
    exchanges: list[Exchange] = []
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})

    def respond(path: str, asked: bytes) -> tuple[int, bytes]:
        try:
            with urlopen(Request(base_url.rstrip("/") + path, asked, headers)) as answer:
                status, body = answer.status, answer.read()
            exchanges.append(_exchange(asked, body))
        except HTTPError as error:
            return error.code, error.read()
        except (OSError, ValueError) as error:
            return 502, json.dumps({"error": {"message": f"{base_url}: {error}"}}).encode()
        return status, body

    with serving(respond) as url:
        yield url, exchanges


def _exchange(asked: bytes, answered: bytes) -> Exchange:
    prompt = "\n".join(f"{each['role']}: {each['content']}" for each in json.loads(asked)["messages"])
    usage = json.loads(answered).get("usage") or {}
    return Exchange(prompt, usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0))
