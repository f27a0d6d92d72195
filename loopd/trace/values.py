"""Read the run-time values that the probes in a service wrote.

A *.values file is ASCII, and may be padded with NULs. `CONTEXT NANOSECONDS ID BASE64` holds the JSON list
`[kind, path, line, function, [[name, value]...], text]`, where the kind is `returned`, `raised` or `caught`. It is
encrypted by XOR with SHAKE-128 of the pass's key and the ID. `raised ID` takes back a `caught` record.
"""

import json
from base64 import b64decode
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from hashlib import shake_128
from pathlib import Path
from typing import TypeVar

from loopd.trace.coverage import Caught, Returned

# Each limit is for one invariant, and keeps the latest.
MAX_RECORDS = 4000
MAX_RETURNS = 1000
MAX_CAUGHT = 40
RETURNS_OF_A_FUNCTION = 24
CAUGHT_OF_A_FUNCTION = 4
MAX_RECORD_BYTES = 40_000

_Sealed = tuple[int, bytes, bytes]  # the time, the id and the data
_Value = TypeVar("_Value", Returned, Caught)


def read_values(
    folder: Path, contexts: Sequence[str | None], key: bytes, file_of: Callable[[str], str]
) -> tuple[dict[str, tuple[Returned, ...]], dict[str, tuple[Caught, ...]]]:
    """Give each invariant's returns and caught exceptions. `file_of` names a path from the root, or gives ""."""
    returns, caught = {}, {}
    for invariant, records in _sealed_records(folder, contexts).items():
        records.sort(key=lambda record: record[0])
        values = list(_opened(records[-MAX_RECORDS:], key, file_of))
        if found := _latest([each for each in values if isinstance(each, Returned)], RETURNS_OF_A_FUNCTION):
            returns[invariant] = found[-MAX_RETURNS:]
        if errors := _latest([each for each in values if isinstance(each, Caught)], CAUGHT_OF_A_FUNCTION):
            caught[invariant] = errors[-MAX_CAUGHT:]
    return returns, caught


def _sealed_records(folder: Path, contexts: Sequence[str | None]) -> dict[str, list[_Sealed]]:
    found: dict[str, list[_Sealed]] = defaultdict(list)
    taken_back = set()
    for file in folder.glob("*.values"):
        with suppress(OSError):  # a probe removes its oldest files
            for line in file.read_bytes().split(b"\n")[:-1]:
                with suppress(ValueError, IndexError):
                    if line.startswith(b"raised "):
                        taken_back.add(line.split()[1])
                        continue
                    context, at, name, data = line.split()
                    if (invariant := contexts[int(context)]) and len(data) <= MAX_RECORD_BYTES:
                        found[invariant].append((int(at), name, data))
    return {invariant: [each for each in records if each[1] not in taken_back] for invariant, records in found.items()}


def _opened(records: Sequence[_Sealed], key: bytes, file_of: Callable[[str], str]) -> Iterator[Returned | Caught]:
    for at, name, data in records:
        with suppress(ValueError, TypeError, OverflowError, RecursionError):
            sealed = b64decode(data)
            plain = int.from_bytes(sealed) ^ int.from_bytes(shake_128(key + name).digest(len(sealed)))
            kind, path, line, function, pairs, text = json.loads(plain.to_bytes(len(sealed)))
            if not (file := file_of(path)):
                continue
            variables = tuple((_text(variable), _text(value)) for variable, value in pairs)
            if kind == "caught":
                yield Caught(file, int(line), _text(function), _text(text), variables, at / 1e9)
            else:
                yield Returned(file, int(line), _text(function), variables, _text(text), kind == "raised", at / 1e9)


def _text(value: object) -> str:
    """Make a string that can be written as UTF-8, which one with a lone surrogate cannot."""
    return str(value).encode(errors="backslashreplace").decode()


def _latest(values: Sequence[_Value], of_each_function: int) -> tuple[_Value, ...]:
    counts: Counter[tuple[str, str]] = Counter()
    kept = []
    for value in reversed(values):
        counts[value.file, value.function] += 1
        if counts[value.file, value.function] <= of_each_function:
            kept.append(value)
    return tuple(reversed(kept))
