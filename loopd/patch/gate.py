"""The gate decides whether a patch may be tried. It asks no model, runs nothing and writes nothing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from loopd.config.schema import GateConfig, Rule
from loopd.languages.language import lines_of, text_of
from loopd.patch.change import read_change
from loopd.patch.diff import differences
from loopd.patch.editing import edited, replaced
from loopd.patch.paths import Tree, clash, patchable
from loopd.patch.protected import matcher
from loopd.patch.rules import broken_rules, reaches_the_runner
from loopd.patch.values import AnyEdit, Edit, Patch, Refused, WholeFile
from loopd.state.events import Emit, GuardRan

MAX_FILE_BYTES = 1_000_000
MAX_EDITS = 50
_CHARS_PER_LINE = 200  # so that one huge line is not a small patch


Before = Mapping[str, bytes | None]  # None for a file that the patch creates


class Gate:
    """A gate lives for one run."""

    def __init__(self, config: GateConfig, emit: Emit, shares_a_process: bool = False) -> None:
        self._config = config
        self._shares_a_process = shares_a_process  # with the runner of some suite
        self._emit = emit
        self._is_critical = matcher(config.critical, "gate.critical")
        self._tried: set[frozenset[object]] = set()

    def check(self, patch: Patch, tree: Tree, *, record: bool = True) -> dict[str, bytes]:
        """Give the whole new content of each patched file, or raise Refused."""
        emit: Emit = self._emit if record else lambda event: None
        try:
            edits = _by_file(patch, tree)
            before = _read(tree, edits)
            after = {file: _patched(file, before[file], edits[file]) for file in edits}
            self._check_result(before, after)
            for rule, reason in self._broken_rules(edits, tree, before, after):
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
        self._tried.add(_effect(_read(tree, contents), contents))

    def _check_result(self, before: Before, after: Mapping[str, bytes]) -> None:
        for file, data in after.items():
            if data == before[file]:
                raise Refused("no-change", f"The edits leave {file} as it is.")
            if len(data) > MAX_FILE_BYTES:
                raise Refused("file", f"{file} would grow past {MAX_FILE_BYTES:,} bytes.")
        if self._tried and _effect(before, after) in self._tried:
            raise Refused("repeat", "This change has already been tried in this run. Propose a different one.")

    def _broken_rules(
        self, edits: Mapping[str, Sequence[AnyEdit]], tree: Tree, before: Before, after: Mapping[str, bytes]
    ) -> Iterator[tuple[Rule, str]]:
        # A deleted file that comes back is measured against what it was.
        before = {file: tree.at_last_green(file) if data is None else data for file, data in before.items()}
        if reason := _oversized(edits, before, self._config.max_changed_lines):
            yield "size", reason
        changes = [read_change(file, before[file], after[file]) for file in after]
        for change in changes:
            yield from broken_rules(change, tree.test_text, tree.protection, self._is_critical(change.file))
            if self._shares_a_process and (reason := reaches_the_runner(change)):
                yield "test-detection", reason


def _by_file(patch: Patch, tree: Tree) -> dict[str, list[AnyEdit]]:
    if not patch.edits:
        raise Refused("no-change", "The patch has no edits.")
    if len(patch.edits) > MAX_EDITS:
        raise Refused("edits", f"The patch has {len(patch.edits)} edits, and the limit is {MAX_EDITS}.")
    edits: dict[str, list[AnyEdit]] = {}
    for edit in patch.edits:
        texts = (edit.content,) if isinstance(edit, WholeFile) else (edit.old_string, edit.new_string)
        if max(map(len, texts)) > MAX_FILE_BYTES:
            raise Refused("edits", f"An edit is longer than {MAX_FILE_BYTES:,} characters.")
        file = patchable(edit.file, tree, may_be_new=isinstance(edit, WholeFile))
        if file not in tree.files and (why := clash(file, edits)):
            raise Refused("path", f"{file} cannot be created: it {why}.")
        edits.setdefault(file, []).append(edit)
    return edits


def _read(tree: Tree, files: Iterable[str]) -> Before:
    return {file: read_patchable(tree.root, file) if file in tree.files else None for file in files}


def _patched(file: str, data: bytes | None, edits: Sequence[AnyEdit]) -> bytes:
    anchored = [edit for edit in edits if isinstance(edit, Edit)]
    if len(anchored) == len(edits):
        return edited(file, data or b"", anchored)
    if isinstance(edits[0], WholeFile) and len(edits) == 1:
        return replaced(file, data, edits[0].content)
    raise Refused("edits", f"The patch gives the content of {file}, and another edit to it. Make them one edit.")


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


def _effect(before: Before, after: Mapping[str, bytes]) -> frozenset[object]:
    """Identify a change, whatever its anchors, and even when other lines of the file have moved since."""
    effect: set[object] = {file for file in after if before[file] is None}
    for file, data in after.items():
        old, new = lines_of(text_of(before[file] or b"")), lines_of(text_of(data))
        for a, b, c, d in differences(old, new):
            at = a if a < b else max(a - 1, 0)
            line = old[at] if old else ""
            effect.add((file, line, old[:at].count(line), "".join(old[a:b]), "".join(new[c:d])))
    return frozenset(effect)


def _oversized(edits: Mapping[str, Sequence[AnyEdit]], before: Before, max_lines: int) -> str | None:
    changed = grown = 0
    for file, edit in ((file, edit) for file, some in edits.items() for edit in some):
        if isinstance(edit, WholeFile):
            texts = text_of(before[file] or b""), edit.content
        else:
            texts = edit.old_string, edit.new_string
        old, new = (lines_of(text.replace("\r\n", "\n")) for text in texts)
        changed += sum((b - a) + (d - c) for a, b, c, d in differences(old, new))
        grown += len(texts[1]) - len(texts[0])
    if changed > max_lines:
        return f"The patch adds and removes {changed} lines, and the limit is {max_lines}."
    if grown > max_lines * _CHARS_PER_LINE:
        return f"The patch adds {grown:,} characters, and the limit is {max_lines * _CHARS_PER_LINE:,}."
    return None
