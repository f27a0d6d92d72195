"""Let the entries that two branches add to LOOP.md merge, each one whole.

git's union merge keeps the new lines of both sides, but where they share more than three lines in a row, it keeps those
once and interleaves the rest. So no entry has four lines in a row that another could have too.
"""

import hashlib
from contextlib import suppress

from loopd.repo.git import LOG_ATTRIBUTES, REGULAR_MODES, Repo
from loopd.system.files import append_whole

MOST_SHARED_LINES = 3
_MARK_BITS = 20
_BOMS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")


def keep_whole(entry: str, run_id: str) -> str:
    """End enough of the lines in spaces and tabs that spell the run's id, which show nowhere, not even in a fence."""
    bits = int.from_bytes(hashlib.sha256(run_id.encode()).digest())
    mark = "".join(" \t"[bits >> place & 1] for place in range(_MARK_BITS)) + "\t"  # two spaces would break the line
    lines, shared = entry.split("\n"), 0
    for number, line in enumerate(lines[:-1]):
        shared = 0 if run_id in line else shared + 1
        # Some renderers take a fence with a tab after it for text, so the line before it is marked instead.
        before_a_fence = lines[number + 1].lstrip().startswith("```")
        if shared > MOST_SHARED_LINES - before_a_fence:
            lines[number], shared = line + mark, 0
    return "\n".join(lines)


def set_up_this_clone(repo: Repo) -> None:
    """Have every branch of this clone merge the log by union, whether it holds the line of attributes or not."""
    path = repo.common_dir / "info/attributes"
    with suppress(OSError):  # the entry matters more
        existing = path.read_bytes() if path.exists() else b""
        if LOG_ATTRIBUTES not in existing.splitlines():
            path.parent.mkdir(exist_ok=True)
            append_whole(path, b"\n" * bool(existing and not existing.endswith(b"\n")) + LOG_ATTRIBUTES + b"\n")


def attributes_to_commit(repo: Repo, commit: str, file: str) -> bytes | None:
    """Give a commit's .gitattributes with the line that other clones need, or None if it needs no change."""
    existing = repo.file(commit, file) or b""
    if LOG_ATTRIBUTES in existing.splitlines() or not _may_be_merged(repo):
        return None
    if repo.modes(commit, file).get(file, REGULAR_MODES[0]) not in REGULAR_MODES or existing.startswith(_BOMS):
        return None
    # It goes first: the user's own lines then override it, and what they append on another branch cannot conflict.
    return LOG_ATTRIBUTES + (b"\r\n" if b"\r\n" in existing else b"\n") + existing


def _may_be_merged(repo: Repo) -> bool:
    """Tell whether the repo has a remote or a second branch. With neither, there is nothing to merge."""
    branches = repo.line("for-each-ref", "--format=%(refname)", "refs/heads").split()
    return sum(not each.startswith("refs/heads/loopd/") for each in branches) > 1 or bool(repo.line("remote"))
