"""Jest and Mocha name a test by the titles of the `describe` blocks around it and its own, joined with spaces."""

import re
from typing import NamedTuple

from loopd.languages.language import TitledTest
from loopd.languages.script_tests import scan


class JestTest(NamedTuple):
    groups: tuple[str, ...]  # the literal titles around it, outermost first
    test: TitledTest

    def is_named(self, name: str) -> bool:
        whole = " ".join([*self.groups, self.test.title])
        return self.test._replace(title=whole).is_titled(name.removeprefix(" "))

    def ends(self, name: str) -> bool:
        """Tell whether the name ends in this test's title, as it does when a title around it is computed."""
        return any(self.test.is_titled(name[space.end() :]) for space in re.finditer(" ", name))

    @property
    def is_skipped(self) -> bool:
        """Tell whether it is marked to be skipped or still to do, or has no body."""
        _, _, rest = self.test.text.partition(" ")
        return rest.startswith((". todo ", ". skip ")) or rest == f"( {self.test.title} )"


def jest_tests(source: str) -> list[JestTest]:
    tests, blocks, _ = scan(source)
    return [JestTest(tuple(block.title for block in blocks if _holds(block, test)), test) for test in tests]


def _holds(block: TitledTest, test: TitledTest) -> bool:
    return block.first_line <= test.first_line and test.last_line <= block.last_line and test.text in block.text


def describes(source: str, title: str) -> bool:
    """Tell whether the source has a block with this title."""
    return any(block.title == title for block in scan(source).blocks)
