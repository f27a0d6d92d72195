"""A file of tests that a provider writes. loopd adds the marks, and the drafts' fixtures and helpers that it uses."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from loopd.drafts.source import HELPERS, HELPERS_FILE, Draft, function, render_files
from loopd.languages.python_module import Definition, Module
from loopd.suites.draft_mark import MARK_LINE

_STUB = "test_stub"


@dataclass(frozen=True)
class ModelFile:
    """Only its imports and definitions are kept, so that a later reply can replace some by name."""

    imports: tuple[str, ...] = ()
    definitions: Mapping[str, Definition] = field(default_factory=dict)
    tests: tuple[str, ...] = ()

    def with_module(self, module: Module) -> Self:
        imports = (each for each in module.imports if not re.search(rf"\b({HELPERS_FILE[:-3]}|__future__)\b", each))
        # A class of tests would be run without having been proved, and the file's marks are loopd's to set.
        own = {name: each for name, each in module.definitions.items() if not name.startswith(("Test", "pytest"))}
        tests = tuple(dict.fromkeys([*self.tests, *module.tests]))
        return replace(self, imports=(*self.imports, *imports), definitions={**self.definitions, **own}, tests=tests)

    def without(self, tests: Collection[str]) -> Self:
        definitions = {name: each for name, each in self.definitions.items() if name not in tests}
        return replace(self, definitions=definitions, tests=tuple(name for name in self.tests if name not in tests))

    def used_by(self, tests: Collection[str]) -> dict[str, Definition]:
        """Give these tests, with the file's own definitions that they need."""
        used = {*tests, *(name for name, each in self.definitions.items() if "autouse" in str(each.decorators))}
        while (
            more := {name for each in used for name in self.definitions[each].names if name in self.definitions} - used
        ):
            used |= more
        return {name: each for name, each in self.definitions.items() if name in used}

    def text(self, provided: Mapping[str, str], helpers: str) -> str:
        """Write the file. `provided` are the drafts' definitions, and `helpers` is the text of their shared file."""
        own = self.used_by(self.tests)
        body = "\n\n\n".join(own[name].text for name in sorted(own, key=self.tests.__contains__))
        names = {name for each in own.values() for name in each.names}
        wanted = sorted(names & {*HELPERS, *provided} - own.keys())
        # The stub gets the file's head written. It writes, since nobody can tell that a model's test does not.
        needs = [*wanted, "loopd_http.post", *re.findall(r'os\.environ\["\w+"\]', body)]
        stub = Draft("model", _STUB, function(_STUB, [], needs), (), "")
        head = Module(render_files({"model": [stub]}, provided, helpers)["test_model.py"]).without([_STUB])
        imports = (each for each in self.imports if "*" in each or names.intersection(re.findall(r"\w+", each)))
        return Module(f"{head.text}\n\n{body}\n").with_imports(imports).with_comment_above_tests(MARK_LINE).text
