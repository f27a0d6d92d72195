"""Where builtin tries its candidates."""

from collections.abc import Mapping
from typing import Protocol

from loopd.results import Results


class Lab(Protocol):
    def trial(self, contents: Mapping[str, bytes], only: frozenset[str] | None, seconds: float) -> Results:
        """Run invariants on a fresh service with these files in place, then put the files back.

        Hidden invariants are left out. Empty if the service does not start or the trial takes over `seconds`.
        """

    def passing(self) -> frozenset[str]:
        """Give the visible invariants that pass now, and so must still pass."""

    def file_at(self, commit: str, file: str) -> bytes | None: ...

    def changed_files(self, old: str, new: str) -> list[str]: ...
