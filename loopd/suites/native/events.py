"""Turn what a runner's probes said into results.

They write lines of JSON, each with an `event`. Files are absolute.

    start    file, name, and perhaps title and line
    stop     file, name, and perhaps these:
             replaced: each function of the runner that was replaced, and the file that did it, if known
             calls: the last few HTTP calls, with method, url, status, sent, received and error; and count, of all
    test     file, name, title, line, verdict, seconds, detail, and perhaps message and frames
    error    file, detail, and perhaps message: a failure outside any test. With no file, it is the whole run's
    forged   file: verdicts came from there, though the runner did not run its tests to their end
    judges   files that the runner loads to set up its tests
    end      the runner has finished
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from loopd.languages import language_of
from loopd.probes.suite._loopd_suite.exchange import exchange_fields
from loopd.probes.suite._loopd_suite.wire import MAX_DETAIL_CHARACTERS, MAX_MESSAGE_CHARACTERS, shorten
from loopd.results import UNLOADED, Exchange, Frame, Result
from loopd.suites.runner_text import PLACE, RUNNERS_OWN_FRAME, TIMED_OUT, tidy
from loopd.suites.source import SuiteSources
from loopd.suites.triage import NOT_INSTALLED
from loopd.system.children import Message

WHOLE_FILE = "(file)"  # the name of a script that asserts with no `test`
MAX_MESSAGE_LINES = 12
_JESTS_ADVICE = re.compile(r"^● Test suite failed to run(?:\s+Jest encountered an unexpected token.*?Details:)?", re.S)
# Any failure to start passes through these, so they do not point at the code.
_STARTING_FRAME = re.compile(
    r'^ *File "(?:<|.*(?:/(?:site|dist)-packages/|/lib/python[\d.]+/|\bmanage\.py"|/_loopd_suite/)).*\n(?:    .*\n)*',
    re.M,
)
_MISSING_PACKAGE = re.compile(r"ModuleNotFoundError|Cannot find (?:module|package) '[^./]|missing go\.sum entry")
_AFTER_THE_MESSAGE = re.compile(r"\n\s*(?:>? *\d+ ?\||at |goroutine \d)")


class EventReport:
    """Files are named from the repo's root, but in ids from the project's folder."""

    def __init__(self, events: Iterable[Message], sources: SuiteSources, folder: Path, seconds: float) -> None:
        self.sources, self.folder, self.seconds = sources, folder, seconds
        self.from_root = cache(lambda path: os.path.relpath(os.path.realpath(folder / path), sources.root))
        self._from_folder = cache(lambda file: os.path.relpath(sources.root / file, folder))
        self._titled = cache(lambda file: language_of(file).titled_tests(sources.read(file)))
        self.results: dict[str, Result] = {}
        self.unloaded: dict[str, Result] = {}  # by file, which is empty for the whole run
        self.running: dict[tuple[str, str], Message] = {}
        self.replaced: dict[str, str] = {}
        self._stops: defaultdict[str, list[Message]] = defaultdict(list)  # by id, until the result comes
        self.judges: set[str] = set()
        self.forged: list[str] = []
        self.has_ended = False
        self._seen: Counter[str] = Counter()
        self._errors: list[tuple[Message, int]] = []  # each with the number of results before it
        for event in events:
            match event.get("event"):
                case "start":
                    self.running[event["file"], event["name"]] = event
                case "stop":
                    self.running.pop((event["file"], event["name"]), None)
                    replaced = event.get("replaced", {}).items()
                    self.replaced.update((name, by and self.from_root(by)) for name, by in replaced)
                    self._stops[self.id_of(event)].append(event)
                case "test":
                    self.running.pop((event["file"], event["name"]), None)
                    self._add(event)
                case "error":
                    self._errors.append((event, len(self.results)))
                case "forged":
                    self.forged.append(self.from_root(event["file"]))
                case "judges":
                    self.judges.update(filter(sources.exists, map(self.from_root, filter(None, event["files"]))))
                case "end":
                    self.has_ended = True

    def id_of(self, event: Message) -> str:
        return f"{self._from_folder(self.from_root(event['file']))}::{event['name'] or WHOLE_FILE}"

    def close(self, has_hung: bool, printed: str) -> None:
        """Account for the tests that began and never ended, and for the failures outside any test."""
        verdict, message = "failed", "The runner's process ended during this test."
        if has_hung:
            verdict, message = "timeout", f"No verdict within {self.seconds:g} s."
        names = {each.partition("::")[2] for each in self.results}
        # Node gives no `stop` for a test that skips itself, and may name another file in its result.
        for event in (each for each in self.running.values() if each["name"] not in names):
            title = event["name"].rpartition(" > ")[2].replace("::", ".").partition("/")[0]
            told = {"verdict": verdict, "message": message, "detail": printed, "cut_short": True}
            self.unloaded.pop(self.from_root(event["file"]), None)
            self._add({"title": title, **event, **told})
        for event, count in self._errors:
            self._blame(event, count)

    def fail_to_start(self, printed: str) -> None:
        """Make the message of what the runner printed last, without the way through libraries that led there."""
        detail = _STARTING_FRAME.sub("", printed)
        message = "\n".join(detail.splitlines()[-MAX_MESSAGE_LINES:]) or "It ran no test."
        self._unload("", self._result("", {"verdict": "failed", "message": message, "detail": detail}))

    def _unload(self, file: str, failure: Result) -> None:
        advice = f"\n{NOT_INSTALLED}." if _MISSING_PACKAGE.search(failure.detail) else ""
        name = self._from_folder(file) if file else UNLOADED
        self.unloaded.setdefault(
            file, replace(failure, id=name, message=failure.message + advice, unloaded=True, cut_short=True)
        )

    def _add(self, event: Message) -> None:
        name, file = self.id_of(event), self.from_root(event["file"])
        if not event["name"] and self._titled(file):
            self._unload(file, self._result(file, {**event, "verdict": "failed", "message": "It ran no test."}))
            return
        stop = self._stops[name].pop(0) if self._stops[name] and event["verdict"] != "skipped" else {}
        self._seen[name] += 1
        while self._seen[name] > 1:
            name = f"{name} #{self._seen[name]}"
            self._seen[name] += 1
        self.results[name] = replace(
            self._result(name, event),
            exchanges=tuple(_exchange(call, event["verdict"] != "passed") for call in stop.get("calls", ())),
            exchange_count=stop.get("count", 0),
            replaced=tuple(stop.get("replaced", ())),
        )

    def _blame(self, event: Message, count: int) -> None:
        """Give a failure to the file's latest pass, as one in clean-up. If no test ran, the file did not load."""
        file = self.from_root(event["file"]) if event.get("file") else ""
        failure = self._result(file, {**event, "verdict": "failed"})
        results = list(self.results.values())
        nearest = (each for each in (*reversed(results[:count]), *results[count:]) if each.verdict != "skipped")
        ran = [each for each in nearest if not file or (each.location and each.location.file == file)]
        if not ran:
            self._unload(file, failure)
        elif passed := next((each for each in ran if each.verdict == "passed"), None):
            message = f"Outside the test: {failure.message}"
            self.results[passed.id] = replace(failure, id=passed.id, message=message, location=passed.location)

    def _result(self, name: str, event: Message) -> Result:
        verdict, location = event["verdict"], self._location(event)
        if verdict == "passed":
            return Result(name, verdict, location=location, ended=event.get("seconds", 0))
        detail = tidy(RUNNERS_OWN_FRAME.sub("", event.get("detail", "")), self.sources.root).strip()
        frames = tuple(Frame(*each) for each in event["frames"]) if "frames" in event else self.frames(detail)
        message = event.get("message") or self._message(detail, frames)
        if verdict == "skipped":
            message = event.get("message") or detail or "Skipped by the runner."
        return Result(
            name,
            "timeout" if verdict == "failed" and TIMED_OUT.search(message) else verdict,
            shorten(message, MAX_MESSAGE_CHARACTERS),
            shorten(detail, MAX_DETAIL_CHARACTERS),
            location,
            frames,
            ended=event.get("seconds", 0),
            cut_short=event.get("cut_short", False),
            unexplained=f"The runner ended in {name}, so others may not have run." if event.get("cut_short") else "",
        )

    def _location(self, event: Message) -> Frame | None:
        if not event.get("file") or not self.sources.exists(file := self.from_root(event["file"])):
            return None
        title, line = event.get("title", ""), event.get("line") or 1
        # A runner's line may be that of a title or a table, or of compiled code.
        tests = self._titled(file)
        lines = [each.first_line for each in tests if each.title == title]
        lines = lines or [each.first_line for each in tests if each.is_titled(title)]
        return Frame(file, min(lines, key=lambda first: (first > line, abs(first - line)), default=line), title)

    def frames(self, detail: str) -> tuple[Frame, ...]:
        found = []
        for python_path, python_line, path, line in PLACE.findall(detail):
            files = (python_path or path, self.from_root(python_path or path))
            if (file := next(filter(self.sources.exists, files), None)) and "node_modules/" not in file:
                found.append(Frame(os.path.normpath(file), int(python_line or line)))
        is_reversed = found and language_of(found[0].file).prints_innermost_frame_first
        return tuple(dict.fromkeys(found[::-1] if is_reversed else found))

    def _message(self, detail: str, frames: tuple[Frame, ...]) -> str:
        said = _AFTER_THE_MESSAGE.split(_JESTS_ADVICE.sub("", detail))[0]
        lines = [line.strip() for line in said.splitlines() if line.strip()] or ["Failed."]
        for last in frames[-1:]:
            quoted = self.sources.text(last.file).splitlines()[last.line - 1 : last.line]
            lines += [f"> {shorten(line.strip(), 500)}" for line in quoted]
        return "\n".join(lines)


def _exchange(call: Message, has_failed: bool) -> Exchange:
    sent, received = (call[key].encode(errors="replace") for key in ("sent", "received"))  # so that binary data shows
    error = call.get("error", "")
    return Exchange(**exchange_fields(call["method"], call["url"], call["status"], sent, received, error, has_failed))
