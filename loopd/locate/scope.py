"""Tell the service's own code from vendored code and from other projects in the same repo."""

import re
from collections.abc import Collection
from dataclasses import dataclass

_VENDORED = re.compile(
    r"(^|/)(_?vendor(ed)?|third[_-]?party|node_modules|bower_components|site-packages)/"
    r"|\.min\.\w+$|[.-]lock(\.\w+)?$|(^|/)go\.sum$"
)


def is_vendored(file: str) -> bool:
    return bool(_VENDORED.search(file))


@dataclass(frozen=True)
class Scope:
    folder: str = "."  # the project's, from the repo's root
    loaded: Collection[str] = ()  # by the traced service, so a workspace's sibling package is in
    changed: Collection[str] = ()  # since the invariant last held

    def is_outside(self, file: str) -> bool:
        is_inside = self.folder in ("", ".") or file.startswith(f"{self.folder}/")
        # With no trace, a change is all that can show that a file elsewhere is the service's.
        return not is_inside and file not in (self.loaded or self.changed)

    def is_foreign(self, file: str) -> bool:
        """Tell whether a file is vendored, and nobody has touched it."""
        return is_vendored(file.removeprefix(f"{self.folder}/")) and file not in self.changed
