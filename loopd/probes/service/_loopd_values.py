"""Records what the project's functions take, return and catch. Standard library only.

Work is rationed by burst, which is about one request: each function is recorded a few times in each. A value is
described at once and never kept. loopd/trace/values.py describes the format.
"""

from __future__ import annotations

import json
import mmap
import os
import time
from binascii import b2a_base64
from hashlib import shake_128
from itertools import islice

from _loopd_show import Describer  # type: ignore[import-not-found]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import CodeType, FrameType, TracebackType
    from typing import Any

CALLS_IN_A_BURST = 12  # of one function
ERRORS_IN_A_BURST = 4  # of one function
HOT_IN_A_BURST = 500  # after so many calls, a function is not even counted
IDLE_SECONDS = 0.0001  # with no call under way for so long, the next one begins a burst
BURST_SECONDS = 0.02  # where some call is always under way
FREE_SECONDS = 0.5  # of each context; beyond them, recording gets a tenth of the time
MAX_VARIABLES = 16
MAX_YIELDS = 5
MAX_OPEN_CALLS = 10_000
FILE_BYTES = 1 << 17
FILES_OF_A_CONTEXT = 4  # the latest are kept
MAX_FILES = 1000

_FUNCTION, _VARARGS, _VARKEYWORDS, _GENERATOR, _ASYNC_GENERATOR = 0x1, 0x4, 0x8, 0x20, 0x200
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_traceback_of = BaseException.__dict__["__traceback__"].__get__
_context_of = BaseException.__dict__["__context__"].__get__


def mapped_file(path: str, size: int) -> mmap.mmap:
    with open(path, "w+b") as stream:
        stream.write(bytes(size))  # a sparse file would turn a full disk into SIGBUS
        stream.flush()
        return mmap.mmap(stream.fileno(), size)


class ValueLog:
    """The files that one process writes its values to."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.key = bytes.fromhex(os.environ["LOOPD_TRACE_KEY"])
        self.now = time.time_ns  # not a global, which a library that freezes time would replace
        self.files_left = MAX_FILES
        self.forget()

    def forget(self) -> None:
        self.map: mmap.mmap | None = None
        self.begun: list[tuple[int, str]] = []  # each file, with the context in which it was begun

    def add(self, context: int, record: list[object]) -> bytes:
        """Write a record, and give its id."""
        name, data = os.urandom(8).hex().encode(), json.dumps(record).encode()
        stream = shake_128(self.key + name).digest(len(data))
        sealed = (int.from_bytes(data, "big") ^ int.from_bytes(stream, "big")).to_bytes(len(data), "big")
        self.write(context, b"%d %d %s %s" % (context, self.now(), name, b2a_base64(sealed)))
        return name

    def write(self, context: int, line: bytes) -> None:
        if self.map is None or self.map.tell() + len(line) > FILE_BYTES:
            self.begun = [each for each in self.begun if each[0] == context]
            if len(self.begun) >= FILES_OF_A_CONTEXT:
                os.unlink(self.begun.pop(0)[1])
                self.files_left += 1
            if self.files_left <= 0:
                return
            self.files_left -= 1
            path = os.path.join(self.folder, os.urandom(8).hex() + ".values")
            self.map = mapped_file(path, FILE_BYTES)
            self.begun.append((context, path))
        self.map.write(line)


class OpenCall:
    """What is known of a call that has not ended."""

    def __init__(self, code: CodeType, arguments: list[tuple[str, str]] | None) -> None:
        self.code = code
        self.arguments = arguments  # None if only its exceptions are recorded
        self.yields: list[str] = []
        self.error = ""  # the last one that it met
        self.raised_at = -1
        self.handling: list[bytes] = []  # the records to take back if that exception leaves the function


class Values:
    def __init__(self, folder: str, published: memoryview, path_of: Callable[[str], str]) -> None:
        self.log = ValueLog(folder)
        self.published = published
        self.path_of = path_of
        self.show = Describer(path_of).show
        self.clock = time.perf_counter
        self.wake: Callable[[], None] = lambda: None  # makes hot functions report again
        self.context = -1
        self.calls: dict[int, OpenCall] = {}  # by the id of the frame
        self.counts: dict[int, int] = {}  # in this burst, by the id of the code
        self.errors: dict[int, int] = {}
        self.has_hot = False
        self.under_way = 0  # how many of `calls` have arguments
        self.burst_began = self.last_ended = self.spent = self.spent_before_burst = 0.0

    def is_hot(self, code: CodeType) -> bool:
        return self.counts.get(id(code), 0) > HOT_IN_A_BURST

    def raised_at(self, frame: FrameType) -> int:
        call = self.calls.get(id(frame))
        return call.raised_at if call else -1

    def enter(self, frame: FrameType, code: CodeType, is_start: bool) -> bool:
        """Note that a function starts or resumes, and tell whether it should go on reporting."""
        try:
            now = self._keep_time()
            count = self.counts[id(code)] = self.counts.get(id(code), 0) + 1
            if count > HOT_IN_A_BURST:
                if count == HOT_IN_A_BURST + 1:
                    self._abandon(code)
                return False
            if is_start:
                if id(frame) in self.calls:
                    self._close(frame)  # an earlier frame at this address, whose end was not reported
                if count <= CALLS_IN_A_BURST and _is_function(code) and len(self.calls) < MAX_OPEN_CALLS:
                    self.calls[id(frame)] = OpenCall(code, self._variables(frame, _parameters(code)))
                    self.under_way += 1
                    self.spent += self.clock() - now
                    _refresh(frame, code)
        except Exception:
            pass  # here and below, an error would be raised in the service's own code
        return True

    def yielded(self, frame: FrameType, item: object) -> None:
        call = self.calls.get(id(frame))
        if call:
            call.raised_at = -1
            if call.arguments is not None and call.code.co_flags & _GENERATOR and len(call.yields) <= MAX_YIELDS:
                try:  # noqa: SIM105
                    call.yields.append(self.show(item, 2, 100) if len(call.yields) < MAX_YIELDS else "<more>")
                except Exception:
                    pass

    def returned(self, frame: FrameType, result: object) -> None:
        try:
            call = self._close(frame)
            if call and call.arguments is not None:
                self._write_call(frame, call, result, "")
        except Exception:
            pass

    def unwound(self, frame: FrameType) -> None:
        try:
            call = self._close(frame)
            for name in call.handling if call else ():
                self.log.write(self.context, b"raised %s\n" % name)
            if call and call.arguments is not None:
                self._write_call(frame, call, None, call.error)
        except Exception:
            pass

    def raised(self, frame: FrameType, error: BaseException, traceback: TracebackType | None) -> None:
        """Record an exception as caught. That is taken back if it leaves the function, which may never end."""
        try:
            if issubclass(type(error), (StopIteration, StopAsyncIteration)):
                return  # how loops and awaits end
            now, code = self._keep_time(), frame.f_code
            call = self.calls.get(id(frame))
            if call is None or call.code is not code:
                self._close(frame)
                if not code.co_flags & _FUNCTION or len(self.calls) >= MAX_OPEN_CALLS:
                    return
                call = self.calls[id(frame)] = OpenCall(code, None)
            if call.handling and not _follows_from_handled(frame, error, traceback or _traceback_of(error)):
                call.handling = []
            call.raised_at = frame.f_lasti
            count = self.errors[id(code)] = self.errors.get(id(code), 0) + 1
            is_wanted = count <= ERRORS_IN_A_BURST and issubclass(type(error), Exception)
            call.error = "" if type(error) is GeneratorExit else self.show(error, 3 if is_wanted else 0)
            if is_wanted:
                names = dict.fromkeys(code.co_varnames + code.co_cellvars + code.co_freevars)
                record = ["caught", *self._place(frame, code), self._variables(frame, names), call.error]
                call.handling = [*call.handling[-ERRORS_IN_A_BURST:], self.log.add(self.context, record)]
                self.spent += self.clock() - now
                _refresh(frame, code)
        except Exception:
            pass

    def _keep_time(self) -> float:
        """Begin a new context or burst if one is due, and give the time."""
        now = self.clock()
        if self.published[0] != self.context:
            self.context, self.calls, self.under_way, self.spent = self.published[0], {}, 0, 0.0
        else:
            is_idle = not self.under_way and now - self.last_ended > IDLE_SECONDS
            pause = 0 if is_idle and self.spent < FREE_SECONDS else 10 * (self.spent - self.spent_before_burst)
            if now - self.burst_began < pause + (0 if is_idle else BURST_SECONDS):
                self.last_ended = now
                return now
        self.counts, self.errors, self.spent_before_burst = {}, {}, self.spent
        self.burst_began = self.last_ended = now
        if self.has_hot:
            self.has_hot = False
            self.wake()
        return now

    def _abandon(self, code: CodeType) -> None:
        """Forget the open calls of a function that will not report their end."""
        self.has_hot = True
        calls = {key: call for key, call in list(self.calls.items()) if call.code is not code}
        self.calls, self.under_way = calls, sum(call.arguments is not None for call in calls.values())

    def _close(self, frame: FrameType) -> OpenCall | None:
        call = self.calls.pop(id(frame), None)
        if call and call.arguments is not None:
            self.under_way = max(self.under_way - 1, 0)
        return call

    def _write_call(self, frame: FrameType, call: OpenCall, result: object, error: str) -> None:
        began, code = self.clock(), call.code
        if error:
            text = error
        elif code.co_flags & _GENERATOR:
            text = f"yielded [{', '.join(call.yields)}]"
        else:
            text = "<async generator>" if code.co_flags & _ASYNC_GENERATOR else self.show(result)
        self.log.add(self.context, ["raised" if error else "returned", *self._place(frame, code), call.arguments, text])
        self.last_ended = self.clock()
        self.spent += self.last_ended - began

    def _place(self, frame: FrameType, code: CodeType) -> list[object]:
        return [self.path_of(code.co_filename), frame.f_lineno or code.co_firstlineno, code.co_name]

    def _variables(self, frame: FrameType, names: Iterable[str]) -> list[tuple[str, str]]:
        found: Any = frame.f_locals
        present = islice((name for name in names if name in found and name.isidentifier()), MAX_VARIABLES)
        return [(name, self.show(found[name])) for name in present]


def _is_function(code: CodeType) -> bool:
    return bool(code.co_flags & _FUNCTION) and code.co_name not in _COMPREHENSIONS


def _parameters(code: CodeType) -> tuple[str, ...]:
    starred = bool(code.co_flags & _VARARGS) + bool(code.co_flags & _VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def _refresh(frame: FrameType, code: CodeType) -> None:
    """Read the locals again. Before 3.12 Python writes them back, which would undo another thread's change."""
    if code.co_freevars or code.co_cellvars:
        frame.f_locals  # noqa: B018


def _follows_from_handled(frame: FrameType, error: BaseException, traceback: TracebackType | None) -> bool:
    """Tell whether this frame met the exception before, or was handling another when it arose."""
    cause = _context_of(error)
    for entry in (traceback and traceback.tb_next, None if cause is None else _traceback_of(cause)):
        if entry and entry.tb_frame is frame:
            return True
    return False
