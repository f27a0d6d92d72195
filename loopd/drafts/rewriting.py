"""Work out the edits that bring a failing draft up to date. None changes what any other test means."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from loopd.drafts.source import HELPERS, HELPERS_FILE, Draft, literal, names_in, renamed, render
from loopd.drafts.trial import TestName
from loopd.languages.python_module import Module

MAX_VALUE_CHARS = 1000
CRASHES = "The service crashes, hangs or does not answer, which is never meant."
_STATUS_CHECKERS = ("expect", "expect_status")
_REQUIRES = re.compile(r"pytest\.mark\.invariant\(\s*requires=[^)]*\)")

Place = tuple[str, str]  # a file's name, and a definition in it


class CannotRewrite(Exception):
    """The message says why the draft is left as it is."""


@dataclass(frozen=True)
class Rewrite:
    definitions: Mapping[Place, str] = field(default_factory=dict)
    imports: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by file


@dataclass(frozen=True)
class DraftFiles:
    """The Python files of one folder, by name, and the drafts in them that fail."""

    modules: Mapping[str, Module]
    failing: frozenset[TestName]

    def rewritten(self, rewrites: Iterable[Rewrite]) -> "DraftFiles":
        modules = dict(self.modules)
        for rewrite in rewrites:
            for file in {file for file, _ in rewrite.definitions}:
                texts = {name: text for (home, name), text in rewrite.definitions.items() if home == file}
                modules[file] = modules[file].with_definitions(texts).with_imports(rewrite.imports.get(file, ()))
        return replace(self, modules=modules)

    def home_of(self, file: str, name: str) -> str:
        """Give the file that defines a name for this one, or nothing."""
        if name in self.modules[file].definitions:
            return file
        is_shared = HELPERS_FILE in self.modules and name in self.modules[HELPERS_FILE].definitions
        return HELPERS_FILE if is_shared and name in self.modules[file].imported_from(HELPERS_FILE[:-3]) else ""

    def may_change(self, place: Place) -> bool:
        """Tell whether only failing drafts use a definition."""
        for file, module in self.modules.items():
            tests = [name for name in module.definitions if name.lower().startswith("test")]
            pending = [(file, name) for name in tests if (file, name) not in self.failing]
            if file != HELPERS_FILE and not module.tests:  # a conftest.py or the like, which any test may use
                pending += [(file, name) for name in module.definitions]
            seen = set(pending)
            while pending:
                home, name = pending.pop()
                for used in self.modules[home].definitions[name].names:
                    if (found := (self.home_of(home, used), used))[0] and found not in seen:
                        seen.add(found)
                        pending.append(found)
            if place in seen:
                return False
        return True


def redrafted(files: DraftFiles, test: TestName, draft: Draft, definitions: Mapping[str, str], copies: bool) -> Rewrite:
    """Put a fresh draft in a test's place, with what it needs.

    A definition that differs, and that other tests use too, stays. With `copies`, the draft gets its own beside it.
    """
    fresh = Module(render([draft], definitions))
    rewrite, shared = _bring(files, test, fresh)
    if copies and shared:
        rewrite, _ = _bring(files, test, _with_copies(fresh, shared, files.modules[test.file]))
    return rewrite


def _bring(files: DraftFiles, test: TestName, fresh: Module) -> tuple[Rewrite, set[str]]:
    """Give the edits, and the names of the definitions that differ but must stay."""
    texts: dict[Place, str] = {}
    shared: set[str] = set()
    seen: set[Place] = set()

    def bring(file: str, user: str) -> None:
        for name in sorted(fresh.definitions[user].names & fresh.definitions.keys() - {user}):
            place = (files.home_of(file, name) or file, name)
            if place in seen:
                continue
            seen.add(place)
            new, old = fresh.definitions[name], files.modules[place[0]].definitions.get(name)
            differs = not (old and old.means_the_same_as(new))
            if differs and old and not files.may_change(place):
                shared.add(name)
                continue
            bring(*place)
            if differs:
                texts[place] = new.text

    bring(*test)
    module = files.modules[test.file]
    # The user's own decorators stay, and the fresh draft may need a variable that its file does not ask for.
    old = module.definitions[test.name].decorators
    decorators = [each for each in old if ".parametrize(" not in each and not _REQUIRES.search(each)]
    asked = module.definitions["pytestmark"].text if "pytestmark" in module.definitions else ""
    needs = _REQUIRES.findall(fresh.definitions["pytestmark"].text)
    decorators += [f"@{each}" for each in needs if not all(name in asked for name in re.findall(r'"(\w+)"', each))]
    texts[test] = "\n".join([*decorators, fresh.definitions[test.name].text])
    used = {file: names_in("\n".join(text for (home, _), text in texts.items() if home == file)) for file, _ in texts}
    imports = {file: tuple(each for each in fresh.imports if re.split("[ .]", each)[1] in used[file]) for file in used}
    return Rewrite(texts, imports), shared


def _with_copies(fresh: Module, shared: Collection[str], old: Module) -> Module:
    """Rename these definitions, and those that use them."""
    names, others = set(shared), {name: each for name, each in fresh.definitions.items() if name not in fresh.tests}
    while users := {name for name, each in others.items() if each.names & names} - names:
        names |= users
    text, taken = fresh.text, {*names_in(old.text), *HELPERS}
    for name in sorted(names):
        new = next(each for each in (f"{name}_{number}" for number in count(2)) if each not in taken)
        (text,) = renamed([text.replace(f"{{{name}[", f"{{{new}[")], name, new)
    return Module(text)


def with_the_new_value(files: DraftFiles, notes: Mapping[str, Any], takes_text: bool) -> Rewrite:
    """Put the value that came in the place of the literal that a failed assertion expected."""
    if max(notes.get("statuses") or [0]) >= 500:
        raise CannotRewrite(CRASHES)
    pair = notes.get("compared", ())
    for file, line in reversed(notes.get("frames", ()) if pair else ()):
        if not (module := files.modules.get(file)):
            continue
        found = [
            (node, expected, pair[1 - side], "status" in around or around.startswith(_STATUS_CHECKERS))
            for node, expected, around in module.expected_literals(line, _STATUS_CHECKERS)
            for side in (0, 1)
            if repr(pair[side]) == repr(expected)
        ]
        if len(found) != 1:
            continue
        node, expected, got, is_status = found[0]
        if is_status and isinstance(expected, int) and isinstance(got, int) and expected // 100 != got // 100:
            raise CannotRewrite(f"It expects {expected} and gets {got}, which is not the same test. Edit or delete it.")
        if len(text := literal(got)) > MAX_VALUE_CHARS or ('"' in text and not takes_text):
            raise CannotRewrite("The new value is too long, or may be real data. Edit it by hand.")
        if not (name := module.name_at(line)) or not files.may_change((file, name)):
            raise CannotRewrite(f"What it expects is in {file}:{line}, which other tests use too. Edit it by hand.")
        return Rewrite({(file, name): module.with_expression(node, text).definitions[name].text})
    raise CannotRewrite("")
