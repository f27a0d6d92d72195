"""The gate decides whether a patch may be tried. It asks no model, runs nothing and writes nothing."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from loopd.config.schema import GateConfig, Rule
from loopd.languages.language import lines_of, text_of
from loopd.patch.change import read_change
from loopd.patch.diff import differences
from loopd.patch.editing import edited
from loopd.patch.protected import Protection, matcher
from loopd.patch.rules import broken_rules
from loopd.patch.values import Edit, Patch, Refused
from loopd.state.events import Emit, GuardRan

MAX_FILE_BYTES = 1_000_000
MAX_EDITS = 50
_CHARS_PER_LINE = 200  # so that one huge line is not a small patch


@dataclass(frozen=True)
class Tree:
    root: Path
    files: frozenset[str]  # regular files that git tracks or would track
    submodules: frozenset[str]
    protection: Protection
    test_text: str  # the visible failing invariants and their helpers


class Gate:
    """A gate lives for one run."""

    def __init__(self, config: GateConfig, emit: Emit) -> None:
        self._config = config
        self._emit = emit
        self._is_critical = matcher(config.critical, "gate.critical")
        self._tried: set[frozenset[object]] = set()

    def check(self, patch: Patch, tree: Tree, *, record: bool = True) -> dict[str, bytes]:
        """Give the whole new content of each patched file, or raise Refused."""
        emit: Emit = self._emit if record else lambda event: None
        try:
            edits = _by_file(patch, tree)
            before = {file: read_patchable(tree.root, file) for file in edits}
            after = {file: edited(file, before[file], edits[file]) for file in edits}
            self._check_result(before, after)
            for rule, reason in self._broken_rules(patch, tree, before, after):
                if rule not in self._config.allow:
                    raise Refused(rule, reason)
                emit(GuardRan(guard=rule, action="allowed", reason=reason))
        except Refused as refusal:
            emit(GuardRan(guard=refusal.guard, action="refused", reason=refusal.reason))
            raise
        emit(GuardRan(guard="gate", action="passed", reason=f"Changes {', '.join(after)}."))
        return after

    def remember(self, tree: Tree, contents: Mapping[str, bytes]) -> None:
        """Mark a change as tried. Call it while the tree is still without it."""
        self._tried.add(_effect({file: read_patchable(tree.root, file) for file in contents}, contents))

    def _check_result(self, before: Mapping[str, bytes], after: Mapping[str, bytes]) -> None:
        for file, data in after.items():
            if data == before[file]:
                raise Refused("no-change", f"The edits leave {file} as it is.")
            if len(data) > MAX_FILE_BYTES:
                raise Refused("file", f"{file} would grow past {MAX_FILE_BYTES:,} bytes.")
        if self._tried and _effect(before, after) in self._tried:
            raise Refused("repeat", "This change has already been tried in this run. Propose a different one.")

    def _broken_rules(
        self, patch: Patch, tree: Tree, before: Mapping[str, bytes], after: Mapping[str, bytes]
    ) -> Iterator[tuple[Rule, str]]:
        if reason := _oversized(patch, self._config.max_changed_lines):
            yield "size", reason
        changes = [read_change(file, before[file], after[file]) for file in after]
        for change in changes:
            yield from broken_rules(change, tree.test_text, tree.protection, self._is_critical(change.file))


def _by_file(patch: Patch, tree: Tree) -> dict[str, list[Edit]]:
    if not patch.edits:
        raise Refused("no-change", "The patch has no edits.")
    if len(patch.edits) > MAX_EDITS:
        raise Refused("edits", f"The patch has {len(patch.edits)} edits, and the limit is {MAX_EDITS}.")
    edits: dict[str, list[Edit]] = {}
    for edit in patch.edits:
        if max(len(edit.old_string), len(edit.new_string)) > MAX_FILE_BYTES:
            raise Refused("edits", f"An edit is longer than {MAX_FILE_BYTES:,} characters.")
        edits.setdefault(_patchable(edit.file, tree), []).append(edit)
    return edits


def _patchable(name: str, tree: Tree) -> str:
    """Give a file's name as git spells it, or refuse a file that may not be patched."""
    file = posixpath.normpath(name)
    label = name if name.isprintable() and 0 < len(name) <= 200 else ascii(name[:200])
    if name.startswith("/") or ".." in name.split("/"):
        raise Refused("path", f"{label} is not a plain path inside the repo. Give it from the repo's root.")
    if any(f"{file}/".startswith(f"{submodule}/") for submodule in tree.submodules):
        raise Refused("path", f"{label} is in a submodule.")
    if why := tree.protection.why(file[:4096]):
        raise Refused("protected", f"{label} is protected: it is {why}. Mend the service's own code.")
    if file not in tree.files:
        alike = sorted(each for each in tree.files if posixpath.basename(each) == posixpath.basename(file))
        open_to_patches = [each for each in alike if not tree.protection.why(each)][:5]
        hint = f"Files of that name: {', '.join(open_to_patches)}" if open_to_patches else ""
        raise Refused("path", f"{label} is not an existing regular file that git tracks or would track.", hint)
    if os.path.realpath(tree.root / file) != os.path.join(os.path.realpath(tree.root), file):
        raise Refused("path", f"{label} is reached through a symbolic link.")
    return file


def read_patchable(root: Path, file: str) -> bytes:
    """Read a file, or refuse one that is missing, binary or too large."""
    try:
        with (root / file).open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Refused("file", f"{file} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise Refused("file", f"{file} is larger than {MAX_FILE_BYTES:,} bytes.")
    if b"\0" in data:
        raise Refused("file", f"{file} is not a text file.")
    return data


def _effect(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> frozenset[object]:
    """Identify a change, whatever its anchors, and even when other lines of the file have moved since."""
    effect = set()
    for file, data in after.items():
        old, new = lines_of(text_of(before[file])), lines_of(text_of(data))
        for a, b, c, d in differences(old, new):
            at = a if a < b else max(a - 1, 0)
            line = old[at] if old else ""
            effect.add((file, line, old[:at].count(line), "".join(old[a:b]), "".join(new[c:d])))
    return frozenset(effect)


def _oversized(patch: Patch, max_lines: int) -> str | None:
    changed = grown = 0
    for edit in patch.edits:
        old, new = (lines_of(text.replace("\r\n", "\n")) for text in (edit.old_string, edit.new_string))
        changed += sum((b - a) + (d - c) for a, b, c, d in differences(old, new))
        grown += len(edit.new_string) - len(edit.old_string)
    if changed > max_lines:
        return f"The patch adds and removes {changed} lines, and the limit is {max_lines}."
    if grown > max_lines * _CHARS_PER_LINE:
        return f"The patch adds {grown:,} characters, and the limit is {max_lines * _CHARS_PER_LINE:,}."
    return None
