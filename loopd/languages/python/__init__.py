"""Read Python. A green run only hashes tests, so the outline and the sites are imported when first needed."""

from typing import ClassVar

from loopd.languages.language import Files, InvariantSource, Language
from loopd.languages.outline import Outline
from loopd.languages.python.references import mentions, references
from loopd.languages.sites import OPERATORS, Site
from loopd.results import Frame


class Python(Language):
    operators: ClassVar = {
        **OPERATORS,
        "/": ("*", "//", "%"),
        "//": ("/", "%", "*"),
        "%": ("//",),
        "and": ("or",),
        "or": ("and",),
        "in": ("not in",),
        "not in": ("in",),
        "is": ("is not",),
        "is not": ("is",),
    }
    negation = "not "
    prints_innermost_frame_first = False

    def outline(self, data: bytes) -> Outline:
        from loopd.languages.python.outline import outline_of  # noqa: PLC0415

        return outline_of(data)

    def sites(self, text: str) -> list[Site]:
        from loopd.languages.python.sites import sites_in  # noqa: PLC0415

        return sites_in(text)

    def imports(self, file: str, files: Files) -> set[str]:
        return references(files).imported_by(file)

    def setup_files(self, file: str, files: Files) -> list[str]:
        return references(files).conftests(file)

    def count_tests(self, data: bytes) -> int:
        return data.count(b"def test")

    def invariant_source(self, test: Frame, files: Files) -> InvariantSource:
        if used := references(files).used_by(test.file, test.function):
            return InvariantSource([each.lines for each in used], sorted(mentions(each.node).text for each in used))
        return super().invariant_source(test, files)


PYTHON = Python()
