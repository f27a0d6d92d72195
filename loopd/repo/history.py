"""Ask about commits and their messages."""

import re
from collections.abc import Collection, Iterable

from loopd.repo.git import Repo


def messages(repo: Repo, *selection: str) -> dict[str, str]:
    """Give the whole message of each commit that `git rev-list` selects, newest first."""
    output = repo.output("rev-list", "--encoding=UTF-8", "--format=%x00%H%x00%B%x00", *selection, "--")
    fields = output.decode(errors="replace").split("\0")
    return dict(zip(fields[1::3], fields[2::3], strict=True))


def trailers(message: str, key: str) -> list[str]:
    return re.findall(rf"(?m)^{key}: (.+)$", message)


def first_present(repo: Repo, commits: Iterable[str]) -> str | None:
    return next((commit for commit in commits if repo.resolve(commit)), None)


def newest(repo: Repo, commits: Collection[str]) -> str | None:
    """Give the latest of these commits that still exists, preferring those that HEAD descends from."""
    present = [commit for commit in commits if repo.resolve(commit)]
    ours = [commit for commit in present if repo.is_ancestor(commit, "HEAD")] or present
    return repo.line("merge-base", "--independent", *ours).split()[0] if ours else None


def first_commit_with(repo: Repo, tip: str, file: str | None, line: int) -> str | None:
    """Give the commit that wrote this line, or without a file the first commit. A shallow clone cannot tell."""
    if repo.line("rev-parse", "--is-shallow-repository") == "true":
        return None
    blamed = repo.answer("blame", "--porcelain", f"-L{line},{line}", tip, "--", file) if file else None
    return (blamed or repo.line("rev-list", "--max-parents=0", tip)).split()[0]


def is_ours(repo: Repo, commit: str) -> bool:
    """Tell whether a commit belongs to this branch, as one does that was amended or rebased away."""
    if repo.is_ancestor(commit, "HEAD"):
        return True
    return not repo.answer("for-each-ref", "--count=1", "--contains", commit, "refs/heads", "refs/remotes")


def changed_submodules(repo: Repo, since: str) -> set[str]:
    """Name the submodules that are at another commit than they were, or have uncommitted edits."""
    submodules = [file for file, mode in repo.modes(since).items() if mode == "160000"]
    flags = ("-z", "--name-only", "--ignore-submodules=untracked")
    return set(repo.fields("diff-index", *flags, since, "--", *submodules)) if submodules else set()
