"""Read the binary files of Go's own coverage, which its package internal/coverage describes.

A program writes `covmeta.HASH` as it starts, with the blocks of each function. `CONTEXT.PID.TIME.counters` is what
the probe wrote when it was asked, and `covcounters.HASH.PID.TIME` is what was left when the program exited.
`profile.TIME` is the text that `go test` wrote for one test.
"""

import os
import re
import struct
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from loopd.languages.go_modules import modules_in, path_in

_META_HEADER = struct.Struct("<4sIQQ16s16x")
_PACKAGE_HEADER = struct.Struct("<40xI")
_COUNTERS_HEADER = struct.Struct("<4sI16sB7xQII")
_VERSION, _VARIABLE_LENGTH = 1, 2
_PROFILED_BLOCK = re.compile(rb"^(.+):(\d+)\.(\d+),(\d+)\.(\d+) \d+ (\d+)$", re.MULTILINE)
_DAMAGED = (OSError, ValueError, LookupError, StopIteration, struct.error)


class _Block(NamedTuple):
    first_line: int
    first_column: int
    last_line: int
    end_column: int


class _CountedFunction(NamedTuple):
    file: str  # its package's import path and its name, or else its absolute path
    blocks: list[_Block]


def read_counters(folder: Path, worktree: Path, began: Sequence[int]) -> Iterator[tuple[int, str, list[int]]]:
    """Give contexts, absolute paths and lines, with line 0 for a file that was compiled in.

    `began` holds the time.time_ns() at which each context began.
    """
    programs: dict[bytes, list[list[_CountedFunction]]] = {}
    for file in folder.glob("covmeta.*"):
        with suppress(*_DAMAGED):
            programs.update([_program(file.read_bytes())])
    if not programs:
        return
    modules = modules_in(worktree)
    path_of = cache(lambda name: path_in(name, modules))
    rows_of = cache(_rows)
    lines_of = cache(lambda name, block: _lines(block, rows_of(path_of(name))))

    names = {function.file for packages in programs.values() for package in packages for function in package}
    for package_folder in {Path(path).parent for path in map(path_of, names) if path}:
        # A file of constants and types has no counters.
        yield from ((0, str(file), [0]) for file in package_folder.glob("*.go") if not file.stem.endswith("_test"))
    for file in (*folder.glob("*.counters"), *folder.glob("covcounters.*")):
        ran: dict[str, set[int]] = {}
        with suppress(*_DAMAGED):
            first, *_, last = file.name.split(".")
            context = int(first) if last == "counters" else bisect_right(began, int(last)) - 1
            for name, block in _blocks_run(file.read_bytes(), programs):
                ran.setdefault(name, set()).update(lines_of(name, block))
        yield from ((context, path_of(name), sorted(lines)) for name, lines in ran.items() if lines)


def read_profiles(folder: Path, worktree: Path, began: Sequence[int]) -> Iterator[tuple[int, str, list[int]]]:
    """Give the same from what `go test -coverprofile` wrote."""
    profiles = [(file, file.suffix[1:]) for file in folder.glob("profile.*")]
    modules, rows_of = modules_in(worktree) if profiles else {}, cache(_rows)
    for file, time in (each for each in profiles if each[1].isdecimal()):
        for name, *numbers, runs in _PROFILED_BLOCK.findall(_data(str(file))):
            path = path_in(os.fsdecode(name), modules)
            lines = _lines(_Block(*map(int, numbers)), rows_of(path)) if runs != b"0" else []
            yield bisect_right(began, int(time)) - 1, path, lines or [0]


def _number(stream: Iterator[int]) -> int:
    """Read one unsigned LEB128 number."""
    number = shift = 0
    while (byte := next(stream)) & 0x80 and shift < 64:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
    return number | byte << shift


def _program(data: bytes) -> tuple[bytes, list[list[_CountedFunction]]]:
    magic, version, _, count, name = _META_HEADER.unpack_from(data)
    if (magic, version) != (b"\0cvm", _VERSION):
        raise ValueError("not a known format")
    offsets = struct.unpack_from(f"<{count}Q", data, _META_HEADER.size)
    return name, [_package(memoryview(data)[offset:]) for offset in offsets]


def _package(data: memoryview) -> list[_CountedFunction]:
    (count,) = _PACKAGE_HEADER.unpack_from(data)
    offsets = struct.unpack_from(f"<{count}I", data, _PACKAGE_HEADER.size)
    table = iter(data[_PACKAGE_HEADER.size + 4 * count :])
    strings = [bytes([next(table) for _ in range(_number(table))]) for _ in range(_number(table))]
    functions = []
    for offset in offsets:
        stream = iter(data[offset:])
        size, _name, file = [_number(stream) for _ in range(3)]
        units = [[_number(stream) for _ in range(5)] for _ in range(size)]  # the fifth is a count of statements
        functions.append(_CountedFunction(os.fsdecode(strings[file]), [_Block(*unit[:4]) for unit in units]))
    return functions


def _blocks_run(data: bytes, programs: Mapping[bytes, list[list[_CountedFunction]]]) -> list[tuple[str, _Block]]:
    magic, version, program, flavour, count, strings_size, arguments_size = _COUNTERS_HEADER.unpack_from(data)
    if (magic, version, flavour) != (b"\0cwm", _VERSION, _VARIABLE_LENGTH):
        raise ValueError("not a known format")
    stream = iter(data[_COUNTERS_HEADER.size + strings_size + arguments_size :])
    found = []
    for _ in range(count):
        size, package, number = [_number(stream) for _ in range(3)]
        function, counters = programs[program][package][number], [_number(stream) for _ in range(size)]
        found += [(function.file, block) for block, runs in zip(function.blocks, counters, strict=True) if runs]
    return found


def _data(path: str) -> bytes:
    return Path(path).read_bytes() if os.path.isfile(path) else b""


def _rows(path: str) -> list[bytes]:
    return _data(path).split(b"\n")


def _lines(block: _Block, rows: Sequence[bytes]) -> list[int]:
    """List the lines on which the block has code. It also touches those of its braces, such as `} else if x {`."""
    parts = list(rows[block.first_line - 1 : block.last_line])
    if parts:
        parts[-1] = parts[-1][: block.end_column - 1]
        parts[0] = parts[0][block.first_column - 1 :]
    return [line for line, part in enumerate(parts, block.first_line) if re.search(rb"\w", part.partition(b"//")[0])]
