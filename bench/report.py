"""A benchmark's rows as Markdown."""

from collections.abc import Iterable, Mapping, Sequence

from bench.case import SETS, Figure, Row

_NOT_COLUMNS = ("id", "set", "group", "checkout", "miss", "error")


def markdown(name: str, rows: list[Row], figures: Mapping[str, Figure] | None) -> str:
    sections = []
    has_several = len({row["checkout"] for row in rows}) > 1
    for group, checkout in dict.fromkeys((row["group"], row["checkout"]) for row in rows):
        own = [row for row in rows if (row["group"], row["checkout"]) == (group, checkout)]
        sections.append(" ".join(filter(None, ["##", name, group, f"({checkout})" * has_several])))
        sections.append(_summary(own, figures) if figures else _whole(own))
        misses = [[row["id"], row["set"], why] for row in own if (why := what_went_wrong(row))]
        if misses:
            sections.append(_table(["Case", "Set", "What happened"], misses))
    return "\n\n".join(sections) or f"{name} has no results yet."


def what_went_wrong(row: Row) -> str:
    return f"error: {row['error']}" if "error" in row else row.get("miss", "")


def _summary(rows: list[Row], figures: Mapping[str, Figure]) -> str:
    columns = {"all": rows} | {name: [row for row in rows if row["set"] == name] for name in SETS}
    columns = {name: some for name, some in columns.items() if some}
    lines = [[name, *map(figure, columns.values())] for name, figure in figures.items()]
    errors = ["Errors", *(sum("error" in row for row in some) for some in columns.values())]
    return _table(["", *columns], [*lines, errors])


def _whole(rows: list[Row]) -> str:
    keys = list(dict.fromkeys(key for row in rows for key in row if key not in _NOT_COLUMNS))
    return _table(["Case", *keys], ([row["id"], *(row.get(key, "") for key in keys)] for row in rows))


def _table(head: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        text = ("yes" if value else "NO") if isinstance(value, bool) else str(value)
        return " ".join(text.split()).replace("|", "\\|")

    def line(cells: Sequence[object]) -> str:
        return f"| {' | '.join(map(cell, cells))} |"

    return "\n".join([line(head), "|" + "---|" * len(head), *map(line, lines)])
