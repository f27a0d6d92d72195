"""Bring an unattended clone up to date, where that can lose nothing (watch.fast_forward)."""

import os
from pathlib import PurePath

from loopd.daemon.triggers import only_ours
from loopd.errors import UserError
from loopd.repo import log_merging
from loopd.repo.git import ANONYMOUS, LOG_FILE, Repo
from loopd.system import lock
from loopd.system.process import uninterrupted
from loopd.text import last_lines

NO_PROMPTS = {"GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}


class CannotFastForward(UserError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"Did not fast-forward: {problem}.", "The clone is verified as it is.")


def fast_forward(repo: Repo, seconds: float) -> str | None:
    """Move the branch to its upstream, and give that commit if it moved."""
    if not repo.answer("for-each-ref", "--format=%(upstream)", repo.branch() or "refs/none"):
        raise CannotFastForward("HEAD is not on a branch that has an upstream")
    _git(repo, seconds, "fetch", "--quiet", "--no-recurse-submodules", "--no-auto-gc", env=NO_PROMPTS)
    with lock.held(repo.home):
        head, upstream = repo.head(), repo.resolve("@{upstream}")
        if not head or not upstream or repo.is_ancestor(upstream, head):
            return None
        if operation := repo.operation_under_way():
            raise CannotFastForward(f"a {operation} is under way")
        if any(status != "??" and not _is_log(file) for file, status in repo.uncommitted().items()):
            raise CannotFastForward("there are uncommitted changes")
        with uninterrupted():
            if repo.is_ancestor(head, upstream):
                _git(repo, seconds, "merge", "--ff-only", "--no-autostash", "--no-overwrite-ignore", upstream)
            else:
                _carry_log_over(repo, head, upstream, seconds)
    return upstream


def _carry_log_over(repo: Repo, head: str, upstream: str, seconds: float) -> None:
    """Rebase the commits that change only LOOP.md, or the first would part the clone from its upstream for good."""
    base = repo.answer("merge-base", head, upstream)
    if not base or not only_ours(repo, base, head, ()):
        raise CannotFastForward("the branch has commits that its upstream lacks")
    added = repo.fields("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", base, upstream)
    if in_the_way := [file for file in added if os.path.lexists(repo.root / file)]:
        raise CannotFastForward(f"{in_the_way[0]} would be overwritten")
    log_merging.set_up_this_clone(repo)
    identity = {} if repo.answer("var", "GIT_COMMITTER_IDENT") else ANONYMOUS
    try:
        _git(repo, seconds, "-c", "rebase.updateRefs=false", "rebase", "--no-autostash", upstream, env=identity)
    except CannotFastForward:
        repo.attempt("rebase", "--abort")
        raise


def _git(repo: Repo, seconds: float, *arguments: str, env: dict[str, str] | None = None) -> None:
    done = repo.attempt(*arguments, env=env, seconds=seconds)
    if done.timed_out:
        raise CannotFastForward(f"git took more than {seconds:g} s (loop.git_timeout)")
    if not done.ok:
        raise CannotFastForward(f"git says: {last_lines(done.text, 5).rstrip('.')}")


def _is_log(file: str) -> bool:
    return PurePath(file).name == LOG_FILE
