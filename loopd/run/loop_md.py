"""Append a run's entry to LOOP.md, and commit that alone."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from loopd.config.load import Settings
from loopd.repo import edits, log_merging
from loopd.repo.committer import Committer, NotCommitted
from loopd.repo.edits import Moved
from loopd.repo.git import ATTRIBUTES_FILE, LOG_FILE, Repo
from loopd.repo.plan import Plan
from loopd.repo.publish import publish
from loopd.reports.entry import entry, findings_key
from loopd.state.events import Ratcheted
from loopd.state.notes import NoteFolder
from loopd.state.record import Record
from loopd.state.store import Journal, Store
from loopd.system.files import append_whole, read_tail, write_whole
from loopd.system.polling import retry

HEADER = b"# LOOP.md\n\nWhat loopd found and did, oldest run first. Entries are only ever appended.\n"
_OPENING = re.compile(rb"\n<!-- loopd format=\d+ run=(\S+) ")
_CLOSING = re.compile(rb"\n<!-- /loopd run=(\S+) outcome=(\w+) -->\r?\n")
_FINDINGS = re.compile(rb"Findings: `(\w+)`")
_TAIL_BYTES = 1_000_000
_WAITING = "waiting-entries"  # the note with the entries of runs whose branch was left


class _WaitingEntry(NamedTuple):
    """This is stored until the branch is checked out again, so its fields keep their names."""

    run_id: str
    outcome: str
    text: str
    file: str
    branch: str | None


@dataclass
class LoopMd:
    repo: Repo
    settings: Settings
    journal: Journal
    ledger: NoteFolder
    committer: Committer

    def __post_init__(self) -> None:
        self.file = self.settings.from_root(LOG_FILE)
        self.path = self.repo.root / self.file
        self._notes = Store.of(self.repo.home, self.settings).notes

    @cached_property
    def _recent(self) -> dict[str, str]:
        """Read the outcome of each of the last entries."""
        return {run.decode(): how.decode() for run, how in _CLOSING.findall(read_tail(self.path, _TAIL_BYTES))}

    def was_green(self) -> bool:
        """Tell whether the log is up to date and ends well, so that a green run has nothing to add."""
        ends_well = list(self._recent.values())[-1:] in (["green"], ["fixed"])
        return ends_well and not any(map(self._is_due, self._waiting()))

    def has_said(self, record: Record, on_branches: bool) -> bool:
        """Tell whether a run tried no patch, and found what the last entry says.

        With `on_branches`, a proposal's entry is on its branch, and counts as the last if the log ends well.
        """
        if record.patches or record.start.command != "run" or any(map(self._is_due, self._waiting())):
            return False
        failed = {each.id for each in record.end.findings if each.blocking and each.verdict != "passed"}
        is_all_answered = record.answered and failed <= record.answered and not record.all(Ratcheted)
        if on_branches and is_all_answered and (not self._recent or self.was_green()):
            return True
        last = read_tail(self.path, _TAIL_BYTES).rpartition(b"\n<!-- loopd format=")[2]
        return _FINDINGS.findall(last)[-1:] == [findings_key(record).encode()]

    def append(self, record: Record) -> None:
        """Write the entry after any that waited for this branch. If the user has left the branch, it waits too."""
        branch, waiting = self.journal.record.start.branch, self._waiting()
        run_id, outcome = record.start.run_id, record.end.outcome
        new = _WaitingEntry(run_id, outcome, _entry(record).decode(), self.file, branch)
        if switch := self._switch():
            self._keep_waiting([*waiting, new])
            self.journal.note("log", f"{LOG_FILE} gets this entry from the next run on its branch, since {switch}.")
            return
        due = [each for each in waiting if self._is_due(each)]
        self._restore_if_sparse()
        log_merging.set_up_this_clone(self.repo)
        for each in (*due, new):
            if each.run_id not in self._recent:
                append_whole(self.path, _addition(read_tail(self.path, 2), [each.text.encode()]))
                self._recent[each.run_id] = each.outcome
        if due:
            self._keep_waiting([each for each in waiting if each not in due])

    def commit(self, record: Record) -> None:
        """Commit every entry of ours that HEAD lacks, and none of the user's own edits to the file."""
        if not self.settings.config.loop.commit_log:
            return
        if any(each.run_id == record.start.run_id for each in self._waiting()):
            if record.end.branch and record.start.run_id == self.journal.run_id:
                self.commit_on(record.end.branch, [record])
            return
        try:
            retry(lambda: self._commit(record), on=Moved, attempts=4)
        except (Moved, NotCommitted) as error:
            problem = str(error) or "the branch kept moving"
            self.journal.note("log", f"{LOG_FILE} is written, and a later run will commit it, since {problem}")

    def _commit(self, record: Record) -> None:
        branch, head = self.repo.branch(), self.repo.head()
        if operation := self.repo.operation_under_way():
            raise NotCommitted(f"a {operation} is under way")
        if switch := self._switch():
            raise NotCommitted(switch)
        committed = self.repo.file(head, self.file) if head else None
        if not head or self.path.is_symlink() or (committed is None and self._is_ignored(self.file)):
            return
        committed = committed or b""
        if entries := _missing(self.path.read_bytes(), committed):
            plan = Plan(self.repo, self.committer, branch, head, head)
            blobs = {self.file: committed + _addition(committed, entries)}
            plan.add_written(blobs | self._attributes(head), _message(record))
            publish(self.repo, plan.branch, head, plan.tip, plan.working, self.ledger)
            self.committer.announce()

    def _attributes(self, head: str) -> dict[str, bytes]:
        """Write the line of attributes for other clones, and give it to commit. A file in the user's hands waits."""
        file = self.settings.from_root(ATTRIBUTES_FILE)
        path, wanted = self.repo.root / file, log_merging.attributes_to_commit(self.repo, head, file)
        if wanted is None or path.is_symlink():
            return {}
        committed, working = self.repo.file(head, file), edits.read(path)
        is_staged = self.repo.fields("diff-index", "--cached", "-z", "--name-only", head, "--", file)
        if working not in (committed, wanted) or is_staged or self.repo.index_tags().get(file, "H") != "H":
            return {}
        write_whole(path, wanted)
        if committed is None and self._is_ignored(file):  # git can tell only of a file that exists
            path.unlink()
            return {}
        return {file: wanted}

    def commit_on(self, branch: str, records: list[Record]) -> None:
        """Commit the entries on a proposal's branch, which leaves the user's branch and files alone."""
        ref = f"refs/heads/{branch}"
        committed = self.repo.file(ref, self.file) or b""
        content = committed + _addition(committed, [_entry(record) for record in records])
        blobs, attributes = {self.file: content}, self.settings.from_root(ATTRIBUTES_FILE)
        log_merging.set_up_this_clone(self.repo)
        if wanted := log_merging.attributes_to_commit(self.repo, ref, attributes):
            blobs[attributes] = wanted
        self.repo.output("update-ref", ref, self.committer.draft(ref, blobs, _message(records[-1])))

    def _switch(self) -> str | None:
        start = self.journal.record.start
        return self.repo.switch_since(start.branch, start.head)

    def _waiting(self) -> list[_WaitingEntry]:
        return [_WaitingEntry(**each) for each in (self._notes.get(_WAITING) or {}).get("entries", [])]

    def _keep_waiting(self, entries: list[_WaitingEntry]) -> None:
        self._notes.put(_WAITING, {"entries": [each._asdict() for each in entries]})

    def _is_due(self, waiting: _WaitingEntry) -> bool:
        """Tell whether an entry belongs here: this is its branch, or it has none any more."""
        if waiting.file != self.file:
            return False
        start = self.journal.record.start
        return waiting.branch in (start.branch, None) or not self.repo.resolve(f"refs/heads/{waiting.branch}")

    def _restore_if_sparse(self) -> None:
        """Write out a log that a sparse checkout omits, or the new file would read as the loss of its entries."""
        committed = None if os.path.lexists(self.path) else self.repo.file("HEAD", self.file)
        if committed and self.repo.index_tags().get(self.file) in ("S", "s"):
            write_whole(self.path, committed)

    def _is_ignored(self, file: str) -> bool:
        return bool(self.repo.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", file))


def _entry(record: Record) -> bytes:
    return log_merging.keep_whole(entry(record), record.start.run_id).encode()


def _addition(existing: bytes, entries: list[bytes]) -> bytes:
    """Join the entries, in the line endings that the file already has."""
    text = (b"" if existing else HEADER) + b"".join(b"\n" + each.replace(b"\r\n", b"\n") for each in entries)
    return text.replace(b"\n", b"\r\n") if existing.endswith(b"\r\n") else text


def _missing(working: bytes, committed: bytes) -> list[bytes]:
    known = set(_OPENING.findall(committed))
    new = (opening for opening in _OPENING.finditer(working) if opening[1] not in known)
    spans = ((opening, _CLOSING.search(working, opening.end())) for opening in new)
    return [working[start.start() + 1 : end.end()] for start, end in spans if end and end[1] == start[1]]


def _message(record: Record) -> str:
    return f"docs: record loopd run {record.start.run_id} ({record.end.outcome})\n"
