"""Append a run's entry to LOOP.md, and commit that alone."""

import re
from dataclasses import dataclass
from functools import cached_property

from loopd.config.load import Settings
from loopd.repo.committer import Committer, NotCommitted
from loopd.repo.edits import Moved
from loopd.repo.git import LOG_FILE, Repo
from loopd.repo.plan import Plan
from loopd.repo.publish import publish
from loopd.reports.markdown import entry
from loopd.state.notes import NoteFolder
from loopd.state.record import Record
from loopd.state.store import Journal
from loopd.system.files import append_whole, read_tail
from loopd.system.polling import retry

HEADER = b"# LOOP.md\n\nWhat loopd found and did, oldest run first. Entries are only ever appended.\n"
_OPENING = re.compile(rb"\n<!-- loopd format=\d+ run=(\S+) ")
_CLOSING = re.compile(rb"\n<!-- /loopd run=(\S+) outcome=(\w+) -->\r?\n")
_TAIL_BYTES = 1_000_000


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

    @cached_property
    def _recent(self) -> dict[str, str]:
        """Read the outcome of each of the last entries."""
        return {run.decode(): how.decode() for run, how in _CLOSING.findall(read_tail(self.path, _TAIL_BYTES))}

    def was_green(self) -> bool:
        return list(self._recent.values())[-1:] in (["green"], ["fixed"])

    def append(self, record: Record) -> None:
        if record.start.run_id not in self._recent:
            append_whole(self.path, _addition(read_tail(self.path, 2), [_entry(record)]))
            self._recent[record.start.run_id] = record.end.outcome

    def commit(self, record: Record) -> None:
        """Commit every entry of ours that HEAD lacks, and none of the user's own edits to the file."""
        if not self.settings.config.loop.commit_log:
            return
        try:
            retry(lambda: self._commit(record), on=Moved, attempts=4)
        except (Moved, NotCommitted) as error:
            problem = str(error) or "the branch kept moving"
            self.journal.note("log", f"{LOG_FILE} is written, and a later run will commit it, since {problem}")

    def _commit(self, record: Record) -> None:
        head = self.repo.head()
        if operation := self.repo.operation_under_way():
            raise NotCommitted(f"a {operation} is under way")
        committed = self.repo.blob(head, self.file) if head else None
        if not head or self.path.is_symlink() or (committed is None and self._is_ignored()):
            return
        committed = committed or b""
        if entries := _missing(self.path.read_bytes(), committed):
            plan = Plan(self.repo, self.committer, self.repo.branch(), head, head)
            plan.add_written({self.file: committed + _addition(committed, entries)}, _message(record))
            publish(self.repo, plan.branch, head, plan.tip, plan.working, self.ledger)
            self.committer.announce()

    def commit_on(self, branch: str, records: list[Record]) -> None:
        """Commit the entries on a proposal's branch, which leaves the user's branch and files alone."""
        ref = f"refs/heads/{branch}"
        committed = self.repo.blob(ref, self.file) or b""
        content = committed + _addition(committed, [_entry(record) for record in records])
        self.repo.output("update-ref", ref, self.committer.draft(ref, {self.file: content}, _message(records[-1])))

    def _is_ignored(self) -> bool:
        return bool(self.repo.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", self.file))


def _entry(record: Record) -> bytes:
    return entry(record).encode()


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
