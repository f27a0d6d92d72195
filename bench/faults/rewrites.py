"""These rewrites change a file's text and none of its behaviour: names, the order of functions, and comments."""

import ast
import random
import re
from itertools import pairwise

from bench.faults import harmless
from bench.faults.planted import spliced

EDITS = 4  # to each file


def comments(file: str, text: str, chance: random.Random) -> str:
    """Add comments, and give names to returned values and conditions."""
    edits = harmless.edits(file, text)
    return spliced(text, chance.sample(edits, min(len(edits), EDITS)))


def renames(file: str, text: str, chance: random.Random) -> str:
    return (_rename_locals if file.endswith(".py") else _rename_constants)(text, chance)


def moves(file: str, text: str, chance: random.Random) -> str:
    """Swap functions that stand next to each other."""
    lines = text.splitlines(keepends=True)
    pairs = _python_pairs(text) if file.endswith(".py") else _script_pairs(text)
    taken: set[int] = set()
    for (a, b), (c, d) in chance.sample(pairs, min(len(pairs), EDITS)):
        if taken.isdisjoint(range(a, d)):
            taken.update(range(a, d))
            lines[a:d] = lines[c:d] + lines[b:c] + lines[a:b]
    return "".join(lines)


def _rename_locals(text: str, chance: random.Random) -> str:
    lines = [line.encode() for line in text.splitlines(keepends=True)]
    places = set()
    functions = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    functions = [each for node in functions for each in ([node] if isinstance(node, ast.FunctionDef) else node.body)]
    functions = [each for each in functions if isinstance(each, ast.FunctionDef)]
    for function in chance.sample(functions, min(len(functions), EDITS)):
        nodes = [node for statement in function.body for node in ast.walk(statement)]
        names = [node for node in nodes if isinstance(node, ast.Name)]
        # A name that is bound in any other way, or is used in an f-string, stays.
        kept = {getattr(node, field, None) for node in ast.walk(function) for field in ("arg", "name", "asname")}
        kept |= {each for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for each in node.names}
        texts = (node for node in nodes if isinstance(node, ast.JoinedStr | ast.ClassDef))
        kept |= {each.id for node in texts for each in ast.walk(node) if isinstance(each, ast.Name)}
        local = {node.id for node in names if isinstance(node.ctx, ast.Store)} - kept
        places |= {(node.lineno - 1, node.col_offset) for node in names if node.id in local}
    for line, column in sorted(places, reverse=True):
        lines[line] = lines[line][:column] + b"own_" + lines[line][column:]
    return b"".join(lines).decode()


def _rename_constants(text: str, chance: random.Random) -> str:
    declared = sorted(set(re.findall(r"\b(?:const|let) (\w{3,}) =", text)))
    # One that also stands as a key, a property, a shorthand or within a string stays.
    unsafe = r"[.'\"/-]{0}\b|\b{0}\s*[:'\"]|[{{,]\s*{0}\s*[,}}]|['\"`][^'\"`\n]*\b{0}\b[^'\"`\n]*['\"`]|^\s*{0}\("
    safe = [name for name in declared if not re.search(unsafe.format(name), text, re.M)]
    for name in chance.sample(safe, min(len(safe), EDITS)):
        text = re.sub(rf"\b{name}\b", f"own_{name}", text)
    return text


def _python_pairs(text: str) -> list[tuple[tuple[int, int], ...]]:
    holders = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Module | ast.ClassDef)]
    return [
        tuple((each.lineno - 1, each.end_lineno or 0) for each in pair)
        for holder in holders
        for pair in pairwise(holder.body)
        if all(isinstance(each, ast.FunctionDef) and not each.decorator_list for each in pair)
    ]


def _script_pairs(text: str) -> list[tuple[tuple[int, int], ...]]:
    """Pair function declarations of one block. They are hoisted, so their order does not matter."""
    pairs = []
    for indent in ("", "  "):
        found = re.finditer(rf"(?ms)^{indent}function \w+\([^\n]*\{{\n.*?^{indent}\}}\n", text)
        for one, other in pairwise(found):
            if not re.sub(r"//.*|\s", "", text[one.end() : other.start()]):
                pairs.append(
                    tuple((text.count("\n", 0, each.start()), text.count("\n", 0, each.end())) for each in (one, other))
                )
    return pairs
