"""These values hold a patch as it is proposed, and as it leaves the gate."""

from collections.abc import Mapping
from dataclasses import dataclass

from loopd.extra_requests import ExtraRequest

MIN_ANCHOR_CHARS = 40


@dataclass(frozen=True)
class Edit:
    file: str  # from the repo's root
    old_string: str
    new_string: str


@dataclass(frozen=True)
class WholeFile:
    """A new file, or all of a file that is too short for an anchor."""

    file: str  # from the repo's root
    content: str


AnyEdit = Edit | WholeFile


@dataclass(frozen=True)
class Patch:
    edits: tuple[AnyEdit, ...]
    commit_message: str
    reasoning: str
    requests: tuple[ExtraRequest, ...] = ()  # they join the comparison of replies


@dataclass(frozen=True)
class Proposal:
    """A proposal is a patch that passed the gate."""

    patch: Patch
    contents: Mapping[str, bytes]  # each patched file, whole
    provider: str
    strategy: str = ""  # builtin's: "undo" or "search"
    hold: str = ""  # if set, the patch is only proposed, for this reason


class Refused(Exception):
    """A guard turned a patch down. The reason is written for the provider, and is stored."""

    def __init__(self, guard: str, reason: str, help_text: str = "") -> None:
        super().__init__(reason)
        self.guard = guard
        self.reason = reason
        self.help_text = help_text  # more for the second try, such as the nearest real lines
