"""Let the entries that two branches add to LOOP.md merge, each one whole.

git's union merge keeps the new lines of both sides, but where they share more than three lines in a row, it keeps those
once and interleaves the rest. So no entry has four lines in a row that another could have too.
"""

from contextlib import suppress

from loopd.repo.git import LOG_ATTRIBUTES, REGULAR_MODES, Repo
from loopd.system.files import append_whole

MOST_SHARED_LINES = 3
_BOMS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")


def keep_whole(entry: str, run_id: str) -> str:
    """Put the end of the run's id on enough of an entry's lines: in a comment, or in a diff as a hunk's header.

    The entry's only fences are diffs, and each line of one that begins with @@ starts a hunk.
    """
    tag, lines, fence = run_id[-4:], entry.split("\n"), ""
    marked: list[str] = []
    shared = 0
    for line, following in zip(lines, [*lines[1:], run_id], strict=True):
        text = line.strip()
        is_fence = line == fence if fence else text.startswith("```")
        if is_fence:
            fence = "" if fence else line.removesuffix("diff")
        # A blank line or a fence can take no mark, so the line before it leaves room.
        room = MOST_SHARED_LINES - (not following or following.lstrip().startswith("```"))
        if run_id in line:
            shared = 0
        elif fence and line.startswith("  @@"):
            line, shared = line.replace("@@", f"@@ [{tag}]", 1), 0
        elif is_fence or not text or shared < room:
            shared += 1
        elif fence:
            marked.append(f"  @@ [{tag}] @@")
            shared = 1
        else:
            line, shared = f"{line} <!-- {tag} -->", 0
        marked.append(line)
    return "\n".join(marked)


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
