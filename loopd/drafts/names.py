"""Name drafts in plain English, and know a draft again under a name that its user has given it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from loopd.drafts.openapi import Operation
from loopd.drafts.resources import singular
from loopd.drafts.source import Draft, snake_case
from loopd.languages.python_module import Module
from loopd.suites.draft_mark import is_drafted
from loopd.text import with_lf

MAX_SUBJECT_CHARS = 60
_VERBS = {"GET": "read", "PUT": "replaced", "PATCH": "changed", "DELETE": "deleted"}
_REQUEST = re.compile(r"""\.(get|post|put|patch|delete)\(|["'](/[^"\s]*)["']""")


def with_article(noun: str) -> str:
    return f"{'an' if re.match('[aeio]|u(?![a-z][aeiou])', noun) else 'a'}_{noun}"


def name_of_call(operation: Operation) -> str:
    """Say that a call works, as in `the_invoice_of_an_order_can_be_read`."""
    *above, last = (_words(part) for part in re.split(r"\{[^{}/]*\}", operation.path))
    owner = next((with_article(singular(words[-1])) for words in reversed(above) if words), "")
    subject = "_".join(last)[-MAX_SUBJECT_CHARS:].strip("_")
    subject = f"the_{subject}_of_{owner}" if subject and owner else subject or owner or "the_root"
    verb = _VERBS.get(operation.method)
    return f"{subject}_can_be_{verb}" if verb else f"a_{operation.method.lower()}_to_{subject}_succeeds"


def _words(path: str) -> list[str]:
    return [word for word in map(snake_case, path.split("/")) if word and not re.fullmatch(r"api|v\d+", word)]


def is_file_of(draft: Draft, file: str) -> bool:
    return bool(re.fullmatch(rf"test_{re.escape(draft.topic)}(_\d+)?\.py", file))


def under_present_names(drafts: Sequence[Draft], files: Iterable[tuple[Path, str]]) -> Iterator[Draft]:
    """Give each draft the name that it has in the suite. A renamed one is known by its file and its requests."""
    names = {each.name for each in drafts}
    present = [found for file, text in files for found in _drafts_in(file.name, text)]
    missing = names - {name for _, name, _ in present}
    alike = Counter((each.topic, _requests(each.source)) for each in drafts if each.name in missing)
    renamed: dict[object, list[tuple[str, str]]] = {}
    for file, name, source in present:
        if name not in names:
            renamed.setdefault(_requests(source), []).append((file, name))
    for draft in drafts:
        requests = _requests(draft.source)
        found = [name for file, name in renamed.get(requests, ()) if is_file_of(draft, file)]
        if draft.name in missing and len(found) == 1 == alike[draft.topic, requests]:
            draft = replace(draft, name=found[0], source=draft.source.replace(f"{draft.name}(", f"{found[0]}(", 1))
        yield draft


def _drafts_in(file: str, text: str) -> Iterator[tuple[str, str, str]]:
    with suppress(SyntaxError, ValueError):
        module = Module(with_lf(text))
        for name in module.tests:
            if is_drafted(module.text, module.definitions[name].first):
                yield file, name, module.definitions[name].text


def _requests(source: str) -> tuple[tuple[str, str], ...]:
    """Give the methods and paths that a test names."""
    return tuple(_REQUEST.findall(source))
