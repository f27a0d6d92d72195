"""Ties the cases in a report to the files of the repo, which few runners do themselves."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from loopd.config.schema import SuiteConfig
from loopd.results import Frame
from loopd.suites.junit import Case
from loopd.suites.layout import is_named_as_test, named_in
from loopd.suites.script_code import SUFFIXES, Block, scan
from loopd.suites.selecting import files_of, is_within
from loopd.suites.source import Sources

_PLACE = re.compile(r'File "([^"]+)", line (\d+)|([^\s():"\']+\.\w+):(\d+)')
_NESTING = re.compile(" [>\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}] ")


def _walk(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in ("node_modules", "__pycache__", "venv"))
        yield from (Path(folder, name) for name in sorted(names))


class SuiteFiles:
    def __init__(self, config: SuiteConfig, root: Path, folder: Path) -> None:
        self.root, self.folder = root, folder
        self.sources = Sources(root)
        self.hidden = [os.path.relpath(folder / path, root) for path in files_of(config.hidden, folder)]
        self.named = [os.path.relpath(folder / path, root) for path in named_in(config.command, folder)]
        places = files_of([*config.paths, *config.hidden], folder)
        files = [path for place in places if place != "." for path in _walk(folder / place)]
        others = [root / path for path in self.named] if files and "." not in places else [folder]
        files += [path for place in others for path in _walk(place) if is_named_as_test(path.name)]
        self.files = list(dict.fromkeys(os.path.relpath(path, root) for path in files))
        self.blocks: defaultdict[str, list[tuple[str, Block]]] = defaultdict(list)
        for file in self.files:
            for block in scan(self.sources.text(file)).tests if file.endswith(SUFFIXES) else ():
                self.blocks[block.title].append((file, block))

    def count_tests(self) -> int:
        """Roughly, from the source."""
        python = sum(self.sources.text(file).count("def test") for file in self.files if file.endswith(".py"))
        return max(python + sum(map(len, self.blocks.values())), sum(map(is_named_as_test, self.files)))

    def find(self, name: str) -> list[str]:
        """The files that a runner could mean by this name, which may be from any folder."""
        if "." not in name or "node_modules/" in name:
            return []
        paths = (os.path.relpath(base / name, self.root) for base in (self.folder, self.root))
        exact = [path for path in paths if self.sources.exists(path)]
        return exact[:1] or [file for file in self.files if file.endswith("/" + name)]

    def frames(self, text: str) -> tuple[Frame, ...]:
        found = [
            Frame(files[0], int(python_line or line))
            for python_name, python_line, name, line in _PLACE.findall(text)
            if len(files := self.find(python_name or name)) == 1
        ]
        # Only Python prints the outermost first. Playwright's heading is where the test starts, and no frame.
        if found and not found[0].file.endswith(".py"):
            found = found[1 if len(found) > 1 and _NESTING.search(text.partition("\n")[0]) else 0 :][::-1]
        return tuple(dict.fromkeys(found))

    def locate(self, case: Case) -> list[Frame]:
        """Where the case may be defined, likeliest first."""
        if files := self.find(case.name):
            return [Frame(file, 1) for file in files]
        title = _NESTING.split(case.name)[-1]
        if python := self._python_test(case):
            return [python]
        files = next(filter(None, map(self.find, (case.file, *case.groups))), [])
        blocks = self.blocks.get(title) or [
            pair for pairs in self.blocks.values() for pair in pairs if pair[1].is_titled(title)
        ]
        found = [Frame(file, block.first_line, title) for file, block in blocks if not files or file in files]
        found = found or [Frame(file, 1, title) for file in files]
        return found or [Frame(frame.file, frame.line, title) for frame in self.frames(case.detail)[:1]]

    def _python_test(self, case: Case) -> Frame | None:
        """pytest and unittest give the module and the class as one dotted name."""
        parts = case.groups[-1].split(".") if case.groups else []
        for count in range(len(parts), 0, -1):
            for file in self.find("/".join(parts[:count]) + ".py"):
                function = ".".join([*parts[count:], case.name.partition("[")[0]])
                used = self.sources.python.used_by(file, function)
                return Frame(file, used[0].lines[0] if used else 1, function)
        return None

    def is_hidden(self, places: list[Frame]) -> bool:
        return any(is_within(place.file, self.hidden) for place in places)
