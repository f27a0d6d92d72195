"""On a `reload` target, the user's dev server watches their tree, so that is where a patch is tried."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import psutil

from loopd.patch.transfer import Conflict, transfer_file
from loopd.repo import edits
from loopd.repo.git import Change
from loopd.system.polling import poll, retry
from loopd.system.process import uninterrupted
from loopd.targets import readiness
from loopd.targets.remote import Remote
from loopd.targets.target import Code, Live


class Reloading(Remote):
    @contextmanager
    def serve(self, code: Code) -> Iterator[Live]:
        """Keep the patch in the user's files only while its suite runs."""
        try:
            with super().serve(code) as live:
                yield live
        except Exception:
            self._take_out(wait=True)
            raise
        else:
            self._take_out(wait=True)
        finally:
            self._take_out(wait=False)

    def make_live(self, code: Code) -> str | None:
        if code.commit is None:
            return self.head
        change = self.repo.change(self.isolation.workspace.latest.commit, code.commit)
        if change and (untried := self.shell.sandbox.why_unserved()):
            raise untried
        retry(lambda: self._put_in(change), on=edits.Moved, attempts=5)
        return None

    def _put_in(self, change: Change) -> None:
        working = {}
        for file, (before, after) in change.items():
            if after is None:  # no patch deletes a file, so this is one that the user has made since
                continue
            now = edits.read(self.repo.root / file)
            try:
                working[file] = (now, transfer_file(before, after, now))
            except Conflict:
                raise edits.Moved from None
        with self.reloaded(bool(working)), uninterrupted():
            edits.write(self.repo.root, working, self.ledger)

    def _take_out(self, wait: bool) -> None:
        if note := self.ledger.get("edits"):
            with self.reloaded(wait and bool(note["files"])), uninterrupted():
                edits.undo(self.ledger)

    @contextmanager
    def reloaded(self, expected: bool = True) -> Iterator[None]:
        """After the block, wait until a new process listens, or else for all of reload_wait."""
        if not expected:
            yield
            return
        self._await_watching()
        old = self._listeners()
        yield
        poll(lambda: old - (now := self._listeners()) and now - old, self.config.reload_wait)
        self._await_watching()

    def _await_watching(self) -> None:
        """Wait for a server that is still starting, since it has not begun to watch and would miss an edit."""
        with suppress(readiness.NoAnswer):
            readiness.until_ready(self.url, self.config.ready, self.headers, time.monotonic() + self.config.reload_wait)

    def _listeners(self) -> set[int]:
        """Find the local processes behind the URL's port."""
        parts = urlsplit(self.url)
        found: set[int] = set()
        if parts.hostname in readiness.LOOPBACK:
            with suppress(psutil.Error):
                for link in psutil.net_connections("tcp"):
                    if link.pid and link.status == psutil.CONN_LISTEN and link.laddr and link.laddr.port == parts.port:
                        found |= {link.pid, *(child.pid for child in psutil.Process(link.pid).children())}
        return found
