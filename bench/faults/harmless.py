"""Edits that change a file's text and none of its behaviour, from which histories are made up."""

import ast
import re
from collections.abc import Iterator

from bench.faults.planted import Splice

VALUES = ("result", "outcome", "answer", "found", "reply", "computed")
CONDITIONS = ("applies", "needed", "holds", "wanted", "relevant", "is_so")
REMARKS = (
    "Keep the docs in step with this.",
    "Clients depend on this behaviour.",
    "TODO: see whether this can be simpler.",
    "Mention any change here in the release notes.",
)
DEFINITION = re.compile(r"\s*(def |class |function |const \w+ = require|module\.exports|\w+ = |\[\w+\]$)")


def edits(file: str, text: str) -> list[Splice]:
    """At most one for each line: a returned value or a condition gets a name, or a definition gets a comment."""
    lines = text.splitlines(keepends=True)
    script = file.endswith(".js")
    statements = set(range(len(lines))) if script else set(_statements(file, text))
    taken = set(re.findall(r"\w+", text))

    def fresh(names: tuple[str, ...], number: int) -> str:
        name = names[number % len(names)]
        # Two constants of one name may not share a block.
        name = f"{name}{number}" if name in taken else name
        taken.add(name)
        return name

    found = []
    for number in sorted(statements):
        line = lines[number]
        declare, end = ("const ", ";") if script else ("", "")
        if match := re.fullmatch(r"( +)return (.+);\n" if script else r"( +)return ([^#]+)\n", line):
            indent, value, name = *match.groups(), fresh(VALUES, number)
            new = f"{indent}{declare}{name} = {value}{end}\n{indent}return {name}{end}\n"
        elif match := re.fullmatch(r"( +)if \((.+)\) \{\n" if script else r"( +)if ([^#:]+):\n", line):
            indent, value, name = *match.groups(), fresh(CONDITIONS, number)
            test = f"if ({name}) {{" if script else f"if {name}:"
            new = f"{indent}{declare}{name} = {value}{end}\n{indent}{test}\n"
        elif DEFINITION.match(line) and not lines[number - 1].lstrip().startswith("@"):
            indent = line[: len(line) - len(line.lstrip())]
            new = f"{indent}{'//' if script else '#'} {REMARKS[number % len(REMARKS)]}\n{line}"
        else:
            continue
        found.append(Splice(file, number, number + 1, new))
    return found


def _statements(file: str, text: str) -> Iterator[int]:
    """The lines on which something that may be edited begins. In a config file, that is any line."""
    if not file.endswith(".py"):
        yield from range(len(text.splitlines()))
        return
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.If | ast.FunctionDef | ast.ClassDef | ast.Assign) or (
            isinstance(node, ast.Return) and node.lineno == node.end_lineno
        ):
            yield node.lineno - 1
