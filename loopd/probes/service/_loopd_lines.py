"""Records the lines that a Python service executes. Standard library only.

It has no thread, socket or open descriptor for the service to trip over. loopd publishes the current context's
number in a shared page, and records go to mapped files, so they outlive any kind of death.
loopd/trace/records.py describes the format.
"""

from __future__ import annotations

import itertools
import mmap
import os
import sys

from _loopd_values import Values, mapped_file  # type: ignore[import-not-found]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

SEGMENT_BYTES = 1 << 18
MAX_SEGMENTS = 1000
HOT_LINES = 20_000  # line events of one function, in one context
HOT_CALLS = 100


class Segment:
    """One file of records. It names its own files, so it can be read alone."""

    def __init__(self, folder: str) -> None:
        self.map = mapped_file(os.path.join(folder, os.urandom(8).hex() + ".records"), SEGMENT_BYTES)
        self.numbers: dict[str, int] = {}
        self.counter = itertools.count()

    def add(self, context: int, path: str, line: int) -> None:
        number = self.numbers.get(path)
        if number is None:
            number = next(self.counter)
            self.map.write(b"file %d %s\n" % (number, os.fsencode(path).hex().encode()))
            self.numbers[path] = number
        self.map.write(b"%d %d %d\n" % (context, number, line))


class Recorder:
    def __init__(self, folder: str, roots: tuple[str, ...]) -> None:
        self.folder = folder
        self.roots = tuple(root + os.sep for root in roots)
        with open(os.path.join(folder, "context"), "rb") as stream:
            self.published = memoryview(mmap.mmap(stream.fileno(), 8, access=mmap.ACCESS_READ)).cast("I")
        self.context = self.published[0]
        self.paths: dict[str, str] = {}
        self.seen: set[tuple[str, int]] = set()
        self.heat: dict[tuple[str, int], int] = {}
        self.opened: set[str] = set()
        self.segment: Segment | None = None
        self.segments_left = MAX_SEGMENTS
        self.values = Values(folder, self.published, self.path_of)

    def forget_segment(self) -> None:
        self.segment = None
        self.values.log.forget()

    def path_of(self, name: str) -> str:
        """The real path of a file of the repo, or "" for any other."""
        path = self.paths.get(name)
        if path is None:
            path = self.paths[name] = self.resolve(name)
        return path

    def resolve(self, name: str) -> str:
        if name.startswith("<") or "site-packages" in name or name.endswith("/sitecustomize.py"):
            return ""
        try:
            path = os.path.realpath(name)
        except Exception:  # a deleted folder, or Python is shutting down
            return ""
        return path if path.startswith(self.roots) else ""

    def advance(self) -> bool:
        """Whether loopd has moved on to another context."""
        if self.published[0] == self.context:
            return False
        self.context, self.seen, self.heat = self.published[0], set(), {}
        return True

    def visit(self, path: str, line: int | None) -> None:
        if line and (path, line) not in self.seen:
            self.seen.add((path, line))
            self.record(path, line)

    def record(self, path: str, line: int) -> None:
        for _ in range(2):
            try:
                if self.segment is None:
                    if self.segments_left <= 0:
                        return
                    self.segments_left -= 1
                    self.segment = Segment(self.folder)
                self.segment.add(self.context, path, line)
                return
            except ValueError:  # full
                self.segment = None
            except Exception:  # loopd has gone, or this worker has dropped its privileges
                self.segments_left = 0

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open":
            return
        try:
            name = os.fsdecode(arguments[0]) if not isinstance(arguments[0], int) else ""
            if name and name not in self.opened and len(self.opened) < 100_000:
                self.opened.add(name)
                path = "" if name.endswith(".pyc") or name.startswith(self.folder) else self.resolve(name)
                if path:
                    self.record(path, 0)
        except Exception:
            pass  # an error here would fail the service's own open()


def monitor(recorder: Recorder, monitoring: Any) -> None:
    """Python 3.12 and later: each line reports once in a context, and then runs at full speed."""
    events, disable = monitoring.events, monitoring.DISABLE
    tool = next(number for number in (4, 3, 1) if monitoring.get_tool(number) is None)
    values, published = recorder.values, recorder.published
    values.wake = monitoring.restart_events
    entries = events.PY_START | events.PY_RESUME

    def on_start(code: CodeType, _offset: int) -> object:
        return on_enter(code, sys._getframe(1), True)

    def on_resume(code: CodeType, _offset: int) -> object:
        return on_enter(code, sys._getframe(1), False)

    def on_enter(code: CodeType, frame: FrameType, is_start: bool) -> object:
        path = recorder.path_of(code.co_filename)
        if not path:
            return disable
        if recorder.advance():
            monitoring.restart_events()
        key = (path, code.co_firstlineno)
        calls = recorder.heat[key] = recorder.heat.get(key, 0) + 1
        if calls <= HOT_CALLS:
            listen_to(code)
        is_wanted = published[1] and values.enter(frame, code, is_start)
        if is_wanted or calls <= HOT_CALLS:
            return None
        # The ways into the repo's code must keep reporting, since they are what notices a new context.
        # A caller that began before this context, such as a worker's endless loop, cannot do that for them.
        caller = frame.f_back
        above = caller and (recorder.path_of(caller.f_code.co_filename), caller.f_code.co_firstlineno)
        return disable if recorder.context > 0 and above in recorder.heat else None

    def listen_to(code: CodeType) -> None:
        wanted = events.LINE | (events.PY_RETURN | events.PY_YIELD if published[1] else 0)
        if wanted & ~monitoring.get_local_events(tool, code):
            monitoring.set_local_events(tool, code, wanted)
        if published[1] and monitoring.get_events(tool) == entries:
            monitoring.set_events(tool, entries | events.RAISE | events.PY_UNWIND)

    def on_return(code: CodeType, _offset: int, result: object) -> object:
        values.returned(sys._getframe(1), result)
        return disable if values.is_hot(code) else None

    def on_yield(code: CodeType, _offset: int, item: object) -> object:
        values.yielded(sys._getframe(1), item)
        return disable if values.is_hot(code) else None

    def on_raise(code: CodeType, _offset: int, error: BaseException) -> None:
        if published[1] and recorder.path_of(code.co_filename):
            values.raised(sys._getframe(1), error, None)

    def on_unwind(code: CodeType, _offset: int, _error: BaseException) -> None:
        if recorder.path_of(code.co_filename):
            values.unwound(sys._getframe(1))

    def on_line(code: CodeType, line: int) -> object:
        if recorder.advance():
            monitoring.restart_events()
        recorder.visit(recorder.path_of(code.co_filename), line)
        return disable

    monitoring.use_tool_id(tool, "loopd")
    monitoring.register_callback(tool, events.PY_START, on_start)
    monitoring.register_callback(tool, events.PY_RESUME, on_resume)
    monitoring.register_callback(tool, events.PY_RETURN, on_return)
    monitoring.register_callback(tool, events.PY_YIELD, on_yield)
    monitoring.register_callback(tool, events.RAISE, on_raise)
    monitoring.register_callback(tool, events.PY_UNWIND, on_unwind)
    monitoring.register_callback(tool, events.LINE, on_line)
    monitoring.set_events(tool, entries)


def trace(recorder: Recorder) -> None:
    """Before 3.12. A hot function is taken to have run all its lines, and is left alone until the next context."""
    import threading
    from opcode import opmap

    paths, published, values, visit = recorder.paths, recorder.published, recorder.values, recorder.visit
    resume, return_value, yield_value, yield_from = map(
        opmap.get, ("RESUME", "RETURN_VALUE", "YIELD_VALUE", "YIELD_FROM")
    )

    def on_call(frame: FrameType, _event: str, _argument: object) -> Callable[..., Any] | None:
        # Reading f_code raises an audit event, which is too slow for every call in every library.
        name = frame.f_globals.get("__file__")
        if type(name) is not str or paths.get(name) == "" or not recorder.path_of(name):
            return None
        code = frame.f_code
        path = recorder.path_of(code.co_filename)
        key = (path, code.co_firstlineno)
        if not path:
            return None
        is_wanted = published[1] and values.enter(frame, code, is_start(frame, code))
        if recorder.heat.get(key, 0) > HOT_LINES and not recorder.advance():
            if not is_wanted:
                return None
            frame.f_trace_lines = False
        else:
            frame.f_trace_lines = True  # a generator keeps its frame from one context to the next

        def on_event(frame: FrameType, event: str, argument: Any) -> None:
            if event != "line":
                if event == "exception" and published[1]:
                    values.raised(frame, argument[1], argument[2])
                elif event == "return" and id(frame) in values.calls:
                    on_leave(frame, code.co_code, argument)
                return
            if published[0] != recorder.context:
                recorder.advance()
            heat = recorder.heat[key] = recorder.heat.get(key, 0) + 1
            if heat > HOT_LINES:
                frame.f_trace_lines = False
                for line in lines_of(code):
                    visit(path, line)
            else:
                visit(path, frame.f_lineno)

        return on_event

    def is_start(frame: FrameType, code: CodeType) -> bool:
        at = frame.f_lasti
        return at < 0 or (code.co_code[at] == resume and code.co_code[at + 1] == 0)

    def on_leave(frame: FrameType, instructions: bytes, value: object) -> None:
        """Tell a return, a yield and an exception apart, since Python reports all three alike."""
        at = frame.f_lasti
        is_yield = instructions[at] == yield_value or (yield_from and yield_from in instructions[at + 2 : at + 3])
        if instructions[at] == return_value:
            values.returned(frame, value)
        elif is_yield and (value is not None or at != values.raised_at(frame)):
            values.yielded(frame, value)
        else:
            values.unwound(frame)

    threading.settrace(on_call)
    sys.settrace(on_call)


def lines_of(code: CodeType) -> list[int | None]:
    if hasattr(code, "co_lines"):
        return [line for _, _, line in code.co_lines()]
    from dis import findlinestarts

    return [line for _, line in findlinestarts(code)]


def start(folder: str, roots: tuple[str, ...]) -> None:
    recorder = Recorder(folder, roots)
    os.register_at_fork(after_in_child=recorder.forget_segment)
    sys.addaudithook(recorder.audit)
    if hasattr(sys, "monitoring"):
        monitor(recorder, sys.monitoring)
    elif sys.gettrace() is None:  # a debugger or a coverage tool keeps its place
        trace(recorder)
