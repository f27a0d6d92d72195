"""One source file, indexed."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import PurePosixPath

from loopd.locate.rank.outline import MAX_ROW_CHARACTERS, Outline, Unit
from loopd.locate.rank.words import terms

DATA = frozenset({".cfg", ".conf", ".ini", ".json", ".jsonc", ".properties", ".toml", ".yaml", ".yml"})
TEXT = frozenset({"", ".csv", ".htm", ".html", ".j2", ".jinja", ".jinja2", ".md", ".prompt", ".rst", ".txt", ".xml"})
NAME = re.compile(r"\.?[A-Za-z_$][\w$]*")
STRING = re.compile(r"""'[^']*'|"[^"]*"|\s(?:#|//) .*""")
# Where a silent fault can live: a decision, a sum or a number.
LOGIC = re.compile(
    r"\b(if|elif|while|not|and|or|min|max|[Tt]rue|[Ff]alse)\b|[=!<>]=| [-+*/%<>?&|^] |&&|\|\||[-+*/]=|\b\d"
)
BINDING = re.compile(
    r"""\s*(?:(?:export|const|let|var|val|pub|public|private|protected|static|final|readonly|int|double|enum|-)\s+)*
    (?:[\w$]+\.)*['"]?([A-Za-z_$][\w$-]*)['"]?\s*(?::|=(?![=>]))""",
    re.VERBOSE,
)
KEYWORDS = frozenset({"else", "try", "finally", "except", "default", "lambda", "http", "https"})
IMPORT = re.compile(r"\s*(import\b|from \S+ import\b|use |using |package |#include)|[^(]*= require\([^)]*\)[\w.]*;?$")
ROUTE = re.compile(r"""(?:['"`](?:[A-Z]+ )?\^?/|\b(?:path|re_path|url)\(\s*r?['"]\^?)([^'"`\s]+)['"`]""")
KEY = re.compile(r"""['"`/]([\w-]+(?:\.\w+)*)(?=['"`])""")


class Document:
    def __init__(self, file: str, text: str) -> None:
        self.file = file
        self.size = len(text)
        self.rows: list[str] = re.findall(r"[^\n]*\n|[^\n]+", text)  # splitlines would also break at form feeds
        self.outline = Outline(self.rows)
        self.unit_at: dict[int, Unit] = {n: u for u in self.outline.units for n in range(u.start, u.end + 1)}
        self._heads = {n: row[:MAX_ROW_CHARACTERS] for n, row in enumerate(self.rows, 1) if n in self.unit_at}
        suffix = PurePosixPath(file).suffix.lower()
        self.is_code = suffix not in DATA | TEXT
        self.is_text = suffix in TEXT

    @cached_property
    def code(self) -> dict[int, str]:
        """The lines that do something."""
        if self.is_text:
            return {line: row for line, row in self._heads.items() if row.strip()}
        skipped = self.outline.prose | self._imports
        return {line: row for line, row in self._heads.items() if line not in skipped and re.search(r"\w", row)}

    @cached_property
    def _imports(self) -> set[int]:
        found: set[int] = set()
        for line, row in self._heads.items():
            if IMPORT.match(row):
                found.update(range(line, self.outline.block_end(line) + 1) if "import" in row else (line,))
        return found

    @cached_property
    def postings(self) -> dict[str, list[int]]:
        """The lines that hold each term."""
        found = defaultdict(list)
        for line, row in self._heads.items():
            if line in self.code or line in self.outline.prose:
                for term in terms(row):
                    found[term].append(line)
        return dict(found)

    @cached_property
    def titles(self) -> dict[str, list[Unit]]:
        """The units whose function is named by each term."""
        found = defaultdict(list)
        for unit in self.outline.units:
            for term in terms(unit.names[-1]) if unit.names else ():
                found[term].append(unit)
        return dict(found)

    @cached_property
    def path_terms(self) -> set[str]:
        return terms(" ".join(PurePosixPath(self.file).with_suffix("").parts[-2:]))

    @cached_property
    def logic(self) -> set[int]:
        rows = () if self.is_text else self.code.items()
        return {line for line, row in rows if LOGIC.search(STRING.sub("", row))}

    def names_on(self, line: int) -> list[str]:
        return NAME.findall(STRING.sub("", self.code.get(line, ""))) if self.is_code else []

    @cached_property
    def mentions(self) -> dict[int, frozenset[str]]:
        """The names on each line. Members, keys and names of files start with a dot."""
        found = {}
        for line, row in self.code.items() if self.is_code else ():
            names = self.names_on(line) + re.findall(r"{(\w+)", row)
            found[line] = frozenset(names + [f".{key}" for key in KEY.findall(row)])
        return found

    @cached_property
    def imported(self) -> frozenset[str]:
        return frozenset(re.findall(r"[\w$]+", " ".join(self._heads.get(line, "") for line in self._imports)))

    @cached_property
    def bindings(self) -> dict[str, list[range]]:
        """Where each name is given a value, and the file's own name if it is data."""
        found = defaultdict(list)
        for line, row in () if self.is_text else self.code.items():
            if (match := BINDING.match(row)) and match[1] not in KEYWORDS:
                found[match[1]].append(range(line, self.outline.block_end(line) + 1))
        if not self.is_code:
            found[PurePosixPath(self.file).name].append(range(1, len(self.rows) + 1))
        return dict(found)

    @cached_property
    def routes(self) -> list[tuple[int, list[str]]]:
        """Strings that look like URL paths, as segments. A parameter is the empty string."""
        return [
            (line, [part if re.fullmatch(r"[\w.-]+", part) else "" for part in path.strip("/$?").split("/")])
            for line, row in (self.code.items() if self.is_code else ())
            if "/" in row
            for path in ROUTE.findall(row)
        ]
