"""The results as Markdown."""

import statistics
from collections.abc import Callable, Iterable, Sequence

from bench.faults.catalogue import SETS
from bench.faults.measures import Row

Test = Callable[[Row], float]  # whether it holds, or the chance that it does


def _mended(how: str) -> Test:
    return lambda row: row.get("mended", "no") == how


MENDING = {"Mended correctly": _mended("correct"), "Mended wrongly": _mended("wrong"), "Not mended": _mended("no")}
LOCATING = {
    "Right file first": lambda row: row.get("rank") == 1,
    "First, by plain Ochiai": lambda row: row.get("ochiai_first", 0),
    "Right file in the top three": lambda row: row.get("rank") in (1, 2, 3),
    "In the top three, by plain Ochiai": lambda row: row.get("ochiai_top_three", 0),
    "Faulty lines in the first prompt": lambda row: row.get("shown", False),
}
SHARES: dict[str, dict[str, Test]] = {
    "locate": LOCATING,
    "real": LOCATING,
    "seeded": LOCATING,
    "regress": {"Culprit named": lambda row: row.get("named", False), **MENDING},
    "search": MENDING,
    "model": MENDING,
}
MEDIANS = {
    "prompt_chars": "Median characters of the first prompt",
    "seconds": "Median seconds",
    "search_seconds": "Median seconds of search",
}
TOTALS = {"input_tokens": "Input tokens", "output_tokens": "Output tokens"}


def markdown(rows: list[Row]) -> str:
    sections = []
    for title in sorted({_title(row) for row in rows}):
        group = sorted((row for row in rows if _title(row) == title), key=lambda row: row["id"])
        measure = group[0]["measure"]
        sections += [f"### {title}", _shares(measure, group) if measure in SHARES else _timings(measure, group)]
        if misses := [[row["id"], row["set"], row["kind"], why] for row in group if (why := miss(row))]:
            sections.append(_table(["Miss", "Set", "Kind", "What happened"], misses))
    return "\n\n".join(sections)


def _title(row: Row) -> str:
    return f"{row['measure']} {row['label']}".strip()


def _shares(measure: str, rows: list[Row]) -> str:
    columns = {name: [row for row in rows if row["set"] == name] for name in SETS} | {"all": rows}
    columns = {name: group for name, group in columns.items() if group}
    lines = [[name, *(_share(test, group) for group in columns.values())] for name, test in SHARES[measure].items()]
    for key, name in (MEDIANS | TOTALS).items():
        values = [[row[key] for row in group if key in row] for group in columns.values()]
        if any(values):
            summary = statistics.median if key in MEDIANS else sum
            lines.append([name, *(f"{round(summary(some), 1):,}" if some else "" for some in values)])
    return _table(["", *columns], lines)


def _share(test: Test, rows: list[Row]) -> str:
    count = sum(map(test, rows))
    return f"{round(count, 1):g} of {len(rows)} ({count / len(rows):.0%})"


def _timings(measure: str, rows: list[Row]) -> str:
    rows = [row for row in rows if "error" not in row]
    if measure == "demo":
        return _table(["Median seconds"], ([f"{row['seconds']:.1f}"] for row in rows))
    lines = (
        [row["id"], *(f"{value:.2f}" for value in (row["plain"], row["traced"], row["traced"] / row["plain"]))]
        for row in rows
    )
    return _table(["Service and fault", "Plain seconds", "Traced seconds", "Ratio"], lines)


def miss(row: Row) -> str:
    reasons = [row.get("error"), row.get("why")]
    if row.get("rank", 1) != 1:
        reasons.append(f"the file is ranked {row['rank']}" if row["rank"] else "the file is no suspect")
    if row.get("shown") is False:
        reasons.append("the lines are not in the first prompt")
    if row.get("named") is False:
        reasons.append("the culprit is not named")
    return "; ".join(filter(None, reasons))


def _table(head: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(head), "|" + "---|" * len(head), *map(line, lines)])
