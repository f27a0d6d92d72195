"""Find JUnit's tests, and the classes that they use. To the gate and to search, Java is plain text."""

import posixpath
import re
from typing import NamedTuple

from loopd.languages.language import Files, InvariantSource, Language, hashed_text
from loopd.results import Frame

_TEXT_OR_COMMENT = re.compile(r'''""".*?"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|//[^\n]*|/\*.*?\*/''', re.DOTALL)
_METHOD = re.compile(r"((?:@[\w.]+\s*(?:\([^()]*\)\s*)?)+)(?:(?:public|protected|final)\s+)*void\s+(\w+)\s*\(")


class JavaTest(NamedTuple):
    line: int
    is_skipped: bool


class JavaLanguage(Language):
    def imports(self, file: str, files: Files) -> set[str]:
        """Find the classes under the file's own source root, so that those of src/main stay the service's."""
        code, folder = _code(files.read(file)), posixpath.dirname(file)
        package = re.search(r"\bpackage\s+([\w.]+)", code)
        root = folder.removesuffix(package[1].replace(".", "/")) if package else folder
        imported = re.findall(r"\bimport\s+(?:static\s+)?((?:[a-z_]\w*\.)+)([A-Z]\w*|\*)", code)
        folders = {folder, *(posixpath.join(root, path.replace(".", "/")) for path, _ in imported)}
        paths = {posixpath.join(each, f"{name}.java") for each in folders for name in re.findall(r"\b[A-Z]\w*", code)}
        return set(filter(files.exists, paths)) - {file}

    def count_tests(self, data: bytes) -> int:
        return len(java_tests(data))

    def invariant_source(self, test: Frame, files: Files) -> InvariantSource:
        lines = super().invariant_source(test, files).lines
        return InvariantSource(lines, [word for file, _, _ in lines for word in hashed_text(files.read(file)).split()])


JAVA = JavaLanguage()


def java_tests(data: bytes) -> dict[str, JavaTest]:
    code = _code(data)
    return {
        method[2]: JavaTest(code.count("\n", 0, method.start()) + 1, bool(re.search("Ignore|Disabled", method[1])))
        for method in _METHOD.finditer(code)
        if re.search(r"Test\b", method[1])
    }


def _code(data: bytes) -> str:
    """Give the source without its strings and comments, on the same lines."""
    return _TEXT_OR_COMMENT.sub(lambda match: "\n" * match[0].count("\n"), hashed_text(data))
