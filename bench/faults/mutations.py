"""These rules plant a fault on one line of Python or JavaScript. They share nothing with loopd's own edits."""

import re

from bench.faults.planted import Splice
from bench.support.commands import NoResult

SWAPS = {
    "comparison": {
        " === ": " !== ",
        " !== ": " === ",
        " == ": " != ",
        " != ": " == ",
        " <= ": " < ",
        " >= ": " > ",
        " < ": " >= ",
        " > ": " <= ",
        " is not ": " is ",
        " is None": " is not None",
        " not in ": " in ",
    },
    "boolean": {
        " and ": " or ",
        " or ": " and ",
        " && ": " || ",
        " || ": " && ",
        "if not ": "if ",
        "if (!": "if (",
        "True": "False",
        "False": "True",
        "true": "false",
        "false": "true",
    },
}
STRING_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|(#|//).*""")
GUARD = re.compile(r"\s*if\b.*[:{]$")
LEAVES = re.compile(r"\s*(return|raise|throw|continue)\b")
# It calls something for its effect, or changes a field or an item.
STATEMENT = re.compile(r"\s*(?!.*\blog)(?:(?:await )?[\w.]+\(.*\)|del(?:ete)? .+|\w+[.\[]\S* [-+]?= .*[^,({\[]);?$")


def splice(kind: str, file: str, text: str, line: int) -> Splice:
    if found := attempt(kind, file, text, line):
        return found
    raise NoResult(f"no {kind} fault can be planted at {file}:{line}")


def attempt(kind: str, file: str, text: str, line: int) -> Splice | None:
    rows = text.splitlines(keepends=True)
    row = rows[line - 1]
    code = STRING_OR_COMMENT.sub(lambda found: "_" * len(found[0]), row).rstrip()
    if kind in SWAPS:
        old = next((old for old in SWAPS[kind] if old in code), None)
        if old is None:
            return None
        at = code.index(old)
        return Splice(file, line - 1, line, row[:at] + SWAPS[kind][old] + row[at + len(old) :])
    if kind == "statement":
        is_whole = code.count("(") == code.count(")") and not rows[line - 2].rstrip().endswith(("(", ",", "["))
        return Splice(file, line - 1, line, "") if is_whole and STATEMENT.match(code) else None
    return _without_guard(file, rows, line) if GUARD.match(code) else None


def _without_guard(file: str, rows: list[str], line: int) -> Splice | None:
    """Delete an `if` that has no `else`, and whose body leaves the function or the loop."""
    depth = _indent(rows[line - 1])
    end = next((at for at in range(line, len(rows)) if rows[at].strip() and _indent(rows[at]) <= depth), len(rows))
    body = [row for row in rows[line:end] if row.strip()]
    after = rows[end].strip() if end < len(rows) else ""
    if re.match(r"(\} )?el(se|if)\b", after) or not any(
        LEAVES.match(row) and _indent(row) == _indent(body[0]) for row in body
    ):
        return None
    return Splice(file, line - 1, end + (after == "}"), "")


def _indent(row: str) -> int:
    return len(row) - len(row.lstrip())
