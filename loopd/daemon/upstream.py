"""watch.fast_forward: bring an unattended clone up to date, where that can lose nothing."""

import os
from pathlib import PurePath

from loopd.daemon.triggers import only_ours
from loopd.errors import UserError
from loopd.repo.git import ANONYMOUS, LOG_FILE, Repo
from loopd.system import lock
from loopd.system.process import uninterrupted
from loopd.text import last_lines

NO_PROMPTS = {"GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}


class Stuck(UserError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"Did not fast-forward: {problem}.", "The clone is verified as it is.")


def fast_forward(repo: Repo, seconds: float) -> str | None:
    """Gives the upstream commit, if the branch moved."""
    if not repo.answer("for-each-ref", "--format=%(upstream)", repo.branch() or "refs/none"):
        raise Stuck("HEAD is not on a branch that has an upstream")
    _do(repo, seconds, "fetch", "--quiet", "--no-recurse-submodules", "--no-auto-gc", env=NO_PROMPTS)
    with lock.held(repo.home):
        head, upstream = repo.head(), repo.resolve("@{upstream}")
        if not head or not upstream or repo.is_ancestor(upstream, head):
            return None
        if operation := repo.operation_under_way():
            raise Stuck(f"a {operation} is under way")
        if any(status != "??" and not _is_log(file) for file, status in repo.uncommitted().items()):
            raise Stuck("there are uncommitted changes")
        with uninterrupted():
            if repo.is_ancestor(head, upstream):
                _do(repo, seconds, "merge", "--ff-only", "--no-autostash", "--no-overwrite-ignore", upstream)
            else:
                _carry_log_over(repo, head, upstream, seconds)
    return upstream


def _carry_log_over(repo: Repo, head: str, upstream: str, seconds: float) -> None:
    """Otherwise the first entry in LOOP.md would part the clone from its upstream for good."""
    base = repo.answer("merge-base", head, upstream)
    if not base or not only_ours(repo, base, head, ()) or any(map(_is_log, repo.changed_files(base, upstream))):
        raise Stuck("the branch has commits that its upstream lacks")
    added = repo.fields("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", base, upstream)
    if in_the_way := [file for file in added if os.path.lexists(repo.root / file)]:
        raise Stuck(f"{in_the_way[0]} would be overwritten")
    identity = {} if repo.answer("var", "GIT_COMMITTER_IDENT") else ANONYMOUS
    try:
        _do(repo, seconds, "-c", "rebase.updateRefs=false", "rebase", "--no-autostash", upstream, env=identity)
    except Stuck:
        repo.attempt("rebase", "--abort")
        raise


def _do(repo: Repo, seconds: float, *arguments: str, env: dict[str, str] | None = None) -> None:
    done = repo.attempt(*arguments, env=env, seconds=seconds)
    if done.timed_out:
        raise Stuck(f"git took more than {seconds:g} s (loop.git_timeout)")
    if not done.ok:
        raise Stuck(f"git says: {last_lines(done.text, 5).rstrip('.')}")


def _is_log(file: str) -> bool:
    return PurePath(file).name == LOG_FILE
