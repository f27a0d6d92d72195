"""Drafts go to the suite's folder. No file there is ever overwritten."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from loopd import hidden
from loopd.config.load import Settings
from loopd.config.schema import Config, SuiteConfig
from loopd.errors import UserError
from loopd.suites.selecting import files_of
from loopd.text import decode


def drafts_suite(config: Config) -> SuiteConfig | None:
    """Choose the first live pytest suite. Beside named ones, a missing [suite] begins to run once it has a folder."""
    found = next((suite for suite in config.all_suites.values() if suite.kind == "pytest" and suite.live), None)
    return found or (None if "" in config.all_suites else SuiteConfig())


def suite_folder(settings: Settings) -> Path:
    """Choose the first folder of the drafts' suite that is not hidden. It need not exist yet."""
    suite, project = drafts_suite(settings.config), settings.project
    if suite is None:
        raise UserError(
            "Drafts are pytest files that call a URL, and no suite runs such files.",
            'Add these two lines to loopd.toml:\n[suites.drafts]\npaths = ["invariants/drafts"]',
        )
    for path in files_of(suite.paths, project):
        is_folder = (project / path).is_dir() or not ((project / path).exists() or re.search(r"\.py$|[*?\[]", path))
        if is_folder and not hidden.covers(path, settings):
            return project / path
    raise UserError(
        "suite.paths names no folder, so a new file would not be run.", 'Add one, as in paths = ["invariants"].'
    )


def suite_texts(folder: Path) -> Iterator[tuple[Path, str]]:
    """Give the test files that are there already."""
    for file in sorted({*folder.rglob("test_*.py"), *folder.rglob("*_test.py")}):
        with suppress(OSError):
            yield file, decode(file.read_bytes() or b"\n")[0]


def file_name(name: str) -> str:
    words = re.findall(r"[a-z0-9]+", name.lower().removesuffix(".py"))
    return f"test_{'_'.join(words[words[:1] == ['test'] :])[:60].strip('_') or 'draft'}.py"


def write_new(folder: Path, name: str, text: str) -> Path:
    """Write `name`, such as test_orders.py, or if that is taken test_orders_2.py and so on."""
    taken = {file.name for file in folder.rglob("*.py")}  # pytest refuses two files of one name, even in subfolders
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            file = folder / (name if number == 1 else f"{name.removesuffix('.py')}_{number}.py")
            if file.name not in taken:
                with suppress(FileExistsError):
                    _create(file, text)
                    break
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.", "Mend that, and draft again.") from None
    return file


def _create(file: Path, text: str) -> None:
    stream = file.open("x", encoding="utf-8")
    try:
        with stream:
            stream.write(text)
    except BaseException:
        file.unlink()
        raise
