"""Check whether a patch could land in this repo."""

import os
from collections.abc import Iterator

from loopd.repo.committer import Committer, NotCommitted
from loopd.repo.git import ANONYMOUS, Repo
from loopd.reports.values import Check
from loopd.text import last_lines

_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg")
_TRIAL = "docs: record loopd run\n"


def state(repo: Repo) -> Iterator[Check]:
    if repo.head() is None:
        yield Check("git", "problem", "There are no commits, so a patch has nowhere to land.", "Commit your files.")
    elif operation := repo.operation_under_way():
        yield Check("git", "warning", f"A {operation} is under way, so no patch would land.", "Finish or abort it.")
    elif branch := repo.branch():
        yield Check("git", "ok", f"Patches would land on {branch.removeprefix('refs/heads/')}.")
    else:
        yield Check("git", "warning", "HEAD is detached.", "Switch to a branch, or use `loopd run --propose`.")

    if repo.answer("rev-parse", "--is-shallow-repository") == "true":
        remedy = "Run `git fetch --unshallow`. In GitHub Actions, check out with fetch-depth: 0."
        yield Check("git.history", "warning", "The clone is shallow, so a culprit may be out of reach.", remedy)

    if author := _author(repo):
        yield Check("git.identity", "ok", f"Commits are made as {author}.")
    else:
        message = f"Git has no identity here, so commits are made as {ANONYMOUS['GIT_AUTHOR_EMAIL']}."
        yield Check("git.identity", "warning", message, "Set user.name and user.email with `git config`.")


def signing(repo: Repo, seconds: float) -> Check:
    """Sign a commit that no ref points at."""
    if repo.answer("config", "--type=bool", "commit.gpgSign") != "true":
        return Check("git.signing", "ok", "Commits are not signed.")
    command = ("commit-tree", "-S", repo.line("mktree"))
    done = repo.attempt(*command, stdin=_TRIAL.encode(), env={} if _author(repo) else ANONYMOUS, seconds=seconds)
    if done.ok:
        return Check("git.signing", "ok", "A trial commit was signed.")
    how = (
        f"timed out after {seconds:g} s (loop.git_timeout)." if done.timed_out else f"failed:\n{last_lines(done.text)}"
    )
    remedy = "Unlock the key in an agent, so that signing asks nothing, or turn commit.gpgSign off in this clone."
    return Check("git.signing", "problem", f"Signing {how}", remedy)


def hooks(repo: Repo, committer: Committer, can_sign: bool) -> Check:
    """Run the hooks in the scratch worktree, on an empty commit that no ref points at."""
    present = ", ".join(hook for hook in _HOOKS if os.access(repo.hooks_dir / hook, os.X_OK))
    if not present:
        return Check("git.hooks", "ok", "No hook judges a commit.")
    if not can_sign or not (head := repo.head()):
        return Check("git.hooks", "skipped", f"Not tried ({present}), since no commit can be made.")
    try:
        committer.commit(head, {}, _TRIAL)
    except NotCommitted as refusal:
        remedy = "Mend the hook, or bring what it needs into the worktree with target.link. Or use `run --propose`."
        return Check("git.hooks", "problem", f"No patch would land: {refusal}", remedy)
    return Check("git.hooks", "ok", f"A trial commit passed {present}.")


def _author(repo: Repo) -> str | None:
    author, committer = (repo.answer("var", f"GIT_{role}_IDENT") for role in ("AUTHOR", "COMMITTER"))
    return author.rsplit(" ", 2)[0] if author and committer else None
