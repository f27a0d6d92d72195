"""Move the user's branch, index and files forward as one step, which a later run can finish or undo."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from loopd.patch.transfer import Conflict, transfer_file
from loopd.repo import edits
from loopd.repo.committer import NotCommitted
from loopd.repo.git import Change, Git, GitFailed, Repo, TreeEntry
from loopd.repo.snapshot import side_index
from loopd.state.notes import NoteFolder
from loopd.system import polling
from loopd.system.process import uninterrupted

LOCK_WAIT_SECONDS = 8
_REMOVED_MODE = "0"


def publish(repo: Repo, branch: str | None, head: str, tip: str, working: Change, ledger: NoteFolder) -> None:
    """Move from `head` to `tip`, or raise edits.Moved or NotCommitted with nothing changed."""
    if tip == head:
        with uninterrupted():
            if repo.branch() != branch:
                raise edits.Moved
            edits.write(repo.root, working, ledger)
            edits.keep(ledger)
        return
    try:
        if not polling.poll(lambda: _lock_index(repo, head, tip, ledger), LOCK_WAIT_SECONDS):
            lock = repo.git_dir / "index.lock"
            raise NotCommitted(f"{lock} was held for {LOCK_WAIT_SECONDS} s. If no git command is running, delete it")
        with uninterrupted():
            if repo.branch() != branch or repo.operation_under_way():
                raise edits.Moved
            edits.write(repo.root, working, ledger)
            moved = repo.attempt("update-ref", "-m", "loopd", branch or "HEAD", tip, head)
            if not moved.ok:
                raise (
                    edits.Moved if repo.head() != head else NotCommitted(f"git could not move the branch: {moved.text}")
                )
    finally:
        with uninterrupted():
            settle(ledger, repo)


def settle(ledger: NoteFolder, repo: Repo | None = None) -> None:
    """Finish the noted step if the branch has moved, and undo it if not."""
    note = ledger.get("publish")
    if note is None:
        return
    if Path(note["root"]).is_dir():
        if repo is None or repo.root != Path(note["root"]):  # an older ledger may be from a linked worktree
            repo = Repo.around(Path(note["root"]))
        lock = repo.git_dir / "index.lock"
        ours = _digest(lock) == note["index"] and lock.stat().st_mtime_ns == note["written"]
        try:
            if repo.head() == note["tip"] or repo.is_ancestor(note["tip"], "HEAD"):
                edits.keep(ledger)
                if ours:
                    lock.replace(repo.git_dir / "index")
                    ours = False
                else:  # our lock was cleared after a crash, so the index would undo the fix
                    _carry_into_index(repo, note["head"], note["tip"], {}, only_untouched=True)
            else:
                edits.undo(ledger)
        finally:
            if ours:  # on a full disk too: the note stays, and the next run needs no lock to finish
                lock.unlink()
    ledger.drop("publish")


def _lock_index(repo: Repo, head: str, tip: str, ledger: NoteFolder) -> bool:
    """Try to take git's own lock, filled with the index to come, so that no commit is made from the old one.

    `settle` releases it.
    """
    index, lock = repo.git_dir / "index", repo.git_dir / "index.lock"
    if lock.exists():
        return False
    with side_index(repo, None if index.exists() else head) as env:
        draft = Path(env["GIT_INDEX_FILE"])
        if index.exists():
            with index.open("rb") as stream:
                draft.write_bytes(stream.read())
                # git tells by the index's time which files were saved too late to trust.
                os.utime(draft, ns=(0, os.fstat(stream.fileno()).st_mtime_ns))
        seen = _digest(draft) if index.exists() else None
        _carry_into_index(repo, head, tip, env)
        note = {"root": str(repo.root), "head": head, "tip": tip}
        ledger.put("publish", {**note, "index": _digest(draft), "written": draft.stat().st_mtime_ns})
        with uninterrupted():
            if not _create_lock(lock, draft):
                return False
            if _digest(index) != seen:
                lock.unlink()
                return False
    return True


def _create_lock(lock: Path, draft: Path) -> bool:
    try:
        os.link(draft, lock)  # whole or not at all, so that we can always tell it for ours
    except FileExistsError:
        return False
    except OSError:  # a file system without hard links
        return _copy_to_lock(lock, draft)
    return True


def _copy_to_lock(lock: Path, draft: Path) -> bool:
    try:
        lock.touch(exist_ok=False)
    except FileExistsError:
        return False
    try:
        lock.write_bytes(draft.read_bytes())
        os.utime(lock, ns=(0, draft.stat().st_mtime_ns))
    except OSError:
        lock.unlink()
        raise
    return True


def _carry_into_index(repo: Repo, head: str, tip: str, env: dict[str, str], only_untouched: bool = False) -> None:
    """Put the new commits into the index, and keep what the user staged on top of them, and their flags."""
    git = Git(repo.root, ("sparse.expectFilesOutsideOfPatterns=true",))  # or git drops flags as it reads them
    change = repo.change(head, tip)
    updates, committed = {}, repo.file_entries(tip, change)
    rows = git.fields("ls-files", "-s", "-v", "-z", "--", *change, env=env)
    staged = {row.partition("\t")[2]: row.partition("\t")[0].split() for row in rows}
    for file, (before, after) in change.items():
        if file not in staged:
            if before is None and file in committed:
                updates[file] = committed[file]
            continue
        _, mode, blob, merge_stage = staged[file]
        content = repo.smudged(blob, file)
        if content is None:
            raise GitFailed(f"git cannot read the staged {file}.", "Check the repo with `git fsck`.")
        if merge_stage != "0" or (only_untouched and content != before):
            continue
        with suppress(Conflict):
            # A file that was only marked with `git add -N` is staged as an empty one.
            carried = transfer_file(before, after, None if before is None and not content else content)
            if carried is None:
                updates[file] = TreeEntry(_REMOVED_MODE, blob)
            else:
                is_stored = carried == after and file in committed
                updates[file] = TreeEntry(mode, committed[file].id if is_stored else repo.store_file(file, carried))
    listing = "".join(f"{entry.mode} {entry.id}\t{file}\0" for file, entry in updates.items())
    git.output("update-index", "--add", "-z", "--index-info", stdin=os.fsencode(listing), env=env)
    for flag, tags in (("--skip-worktree", "Ss"), ("--assume-unchanged", "hs")):
        if flagged := [file for file in updates if file in committed and file in staged and staged[file][0] in tags]:
            git.output("update-index", flag, "--", *flagged, env=env)


def _digest(path: Path) -> str | None:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except FileNotFoundError:
        return None
