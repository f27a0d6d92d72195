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
        with open(os.path.join(folder, os.urandom(8).hex() + ".records"), "w+b") as stream:
            stream.write(bytes(SEGMENT_BYTES))  # a sparse file would turn a full disk into SIGBUS
            stream.flush()
            self.map = mmap.mmap(stream.fileno(), SEGMENT_BYTES)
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
            self.published = memoryview(mmap.mmap(stream.fileno(), 4, access=mmap.ACCESS_READ)).cast("I")
        self.context = self.published[0]
        self.paths: dict[str, str] = {}
        self.seen: set[tuple[str, int]] = set()
        self.heat: dict[tuple[str, int], int] = {}
        self.opened: set[str] = set()
        self.segment: Segment | None = None
        self.segments_left = MAX_SEGMENTS

    def forget_segment(self) -> None:
        self.segment = None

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

    def on_enter(code: CodeType, _offset: int) -> object:
        path = recorder.path_of(code.co_filename)
        if not path:
            return disable
        if recorder.advance():
            monitoring.restart_events()
        key = (path, code.co_firstlineno)
        calls = recorder.heat[key] = recorder.heat.get(key, 0) + 1
        if calls <= HOT_CALLS:
            if not monitoring.get_local_events(tool, code):
                monitoring.set_local_events(tool, code, events.LINE)
            return None
        # The ways into the repo's code must keep reporting, since they are what notices a new context.
        # A caller that began before this context, such as a worker's endless loop, cannot do that for them.
        caller = sys._getframe(1).f_back
        above = caller and (recorder.path_of(caller.f_code.co_filename), caller.f_code.co_firstlineno)
        return disable if recorder.context > 0 and above in recorder.heat else None

    def on_line(code: CodeType, line: int) -> object:
        if recorder.advance():
            monitoring.restart_events()
        recorder.record(recorder.path_of(code.co_filename), line)
        return disable

    monitoring.use_tool_id(tool, "loopd")
    monitoring.register_callback(tool, events.PY_START, on_enter)
    monitoring.register_callback(tool, events.PY_RESUME, on_enter)
    monitoring.register_callback(tool, events.LINE, on_line)
    monitoring.set_events(tool, events.PY_START | events.PY_RESUME)


def trace(recorder: Recorder) -> None:
    """Before 3.12. A hot function is taken to have run all its lines, and is left alone until the next context."""
    import threading

    paths, published = recorder.paths, recorder.published

    def on_call(frame: FrameType, _event: str, _argument: object) -> Callable[..., Any] | None:
        # Reading f_code raises an audit event, which is too slow for every call in every library.
        name = frame.f_globals.get("__file__")
        if name.__class__ is not str or paths.get(name) == "" or not recorder.path_of(name):
            return None
        code = frame.f_code
        path = recorder.path_of(code.co_filename)
        key = (path, code.co_firstlineno)
        if not path or (recorder.heat.get(key, 0) > HOT_LINES and not recorder.advance()):
            return None

        def on_line(frame: FrameType, event: str, _argument: object) -> None:
            if event != "line":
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

        return on_line

    def visit(path: str, line: int | None) -> None:
        if line and (path, line) not in recorder.seen:
            recorder.seen.add((path, line))
            recorder.record(path, line)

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
