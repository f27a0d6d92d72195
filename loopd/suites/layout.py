"""This module knows where a suite keeps its files."""

import json
import re
import shlex
from pathlib import Path

from loopd.suites.selecting import files_of

_TEST_FILE = re.compile(
    r"(?:^|/)(?:test[_-][^/]*|[^/]*[._-](?:test|spec)\.\w+|tests?\.\w+|conftest\.py"
    r"|[^/]*(?:(?:Tests?|IT)\.java|\.hurl|\.postman_collection\.json))$"
)
_TEST_FOLDER = re.compile(r"(?:^|[/_.-])(?:test(?:s|ing)?|specs?|invariants?|e2e)(?:$|[/_.-])", re.IGNORECASE)
USES_A_RUNNER = re.compile(
    r"^(?:from|import) (?:pytest|unittest|factory\.\w+|django\.test(?!\.signals)|rest_framework\.test)\b"
    r"|(?:from |require\()[\"'](?:vitest|@jest/globals|node:test|supertest)[\"']"
    r'|^\s*(?:import )?"(?:testing|net/http/httptest)"$',
    re.MULTILINE,
)


def is_named_as_test(file: str) -> bool:
    return bool(_TEST_FILE.search(file))


def is_run_as_test(file: str) -> bool:
    """Tell whether a runner would take the file for a test. Jest takes all that is in a folder named __tests__."""
    return is_named_as_test(file) or "/__tests__/" in f"/{file}"


def is_test_folder(folder: str) -> bool:
    return bool(_TEST_FOLDER.search(folder))


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        parts = [word.rpartition("=") for word in lexer]
        return [word for name, _, value in parts for word in ((name, value) if name.startswith("-") else (value,))]
    except ValueError:
        return command.split()


def words_in(command: str | None, folder: Path) -> list[str]:
    """List the words of a command, and of the scripts in package.json that it runs."""
    words = _words(command or "")
    if {"npm", "pnpm", "yarn", "bun"} & set(words):
        try:
            scripts = json.loads((folder / "package.json").read_bytes())["scripts"]
            words += [inner for word in words if word in scripts for inner in _words(scripts[word])]
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            pass  # the command itself will say what is wrong
    return words


def named_in(command: str | None, folder: Path) -> list[str]:
    """Find the files and folders that a command names, itself or through a script in package.json."""
    words = words_in(command, folder)
    here = words[1] + "/" if words[:1] == ["cd"] and len(words) > 1 else ""
    paths = [here + word for word in words if 0 < len(word) < 200 and not word.startswith(("-", "/"))]
    return [path for path in files_of(paths, folder) if (folder / path).exists()]
