"""Make commits for the user's branches: under their name, through their hooks, with their signature."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from loopd.repo.conventional import conventional
from loopd.repo.git import ANONYMOUS, Repo
from loopd.repo.snapshot import tree_with
from loopd.system import process
from loopd.text import last_lines

if TYPE_CHECKING:
    from loopd.repo.scratch import Scratch

_MESSAGE_HOOKS = {"prepare-commit-msg": ("message",), "commit-msg": ()}


class NotCommitted(Exception):
    """A hook or the signer said no."""


class _HookRefused(NotCommitted):
    """A hook ended in time, and said no."""


class Committer:
    def __init__(self, repo: Repo, scratch: "Callable[[], Scratch]", env: Mapping[str, str], seconds: float) -> None:
        self.repo = repo
        self.scratch = scratch  # only wanted if there are hooks
        self.env = {**env, "LOOPD_HOOK": "1", "GIT_EDITOR": ":"}
        self.seconds = seconds
        self._signer_problem = ""

    def commit(self, parent: str, blobs: Mapping[str, bytes | None], message: str) -> str:
        """Make a commit that may land. No ref moves. Hooks may have changed these files, and no others."""
        tree = tree_with(self.repo, parent, blobs)
        if any(self._has(hook) for hook in ("pre-commit", *_MESSAGE_HOOKS)):
            staged, message = self._through_hooks(parent, tree, message)
            if staged != tree:
                ours = {file: content for file in blobs if (content := self.repo.file(staged, file)) is not None}
                deleted = {file: None for file, content in blobs.items() if content is None}
                tree = tree_with(self.repo, parent, {**ours, **deleted})
        return self._signed(tree, parent, message)

    def draft(self, parent: str, blobs: Mapping[str, bytes | None], message: str) -> str:
        """Make a commit for the run's branch. It must not fail, so it skips hooks and is signed only if that works."""
        tree = tree_with(self.repo, parent, blobs)
        try:
            return self._signed(tree, parent, message)
        except NotCommitted:
            command = ("commit-tree", "--no-gpg-sign", tree, "-p", parent)
            return self.repo.line(*command, stdin=message.encode(), env=self._identity)

    def announce(self) -> None:
        """Run the post-commit hook. As in git, its result changes nothing."""
        if self._has("post-commit"):
            hook = [str(self.repo.hooks_dir / "post-commit")]
            process.run(_in_shell(hook), cwd=self.repo.root, env=self.env, seconds=self.seconds)

    def _through_hooks(self, parent: str, tree: str, message: str) -> tuple[str, str]:
        scratch = self.scratch()
        scratch.checkout(parent)
        scratch.git.output("read-tree", "-u", "--reset", tree)
        if branch := self.repo.branch():
            scratch.git.output("symbolic-ref", "HEAD", branch)  # some hooks guard a branch by its name
        try:
            self._pre_commit(scratch, self.repo.changed_files(parent, tree))
            message = self._accepted_message(scratch, message)
            return scratch.git.line("write-tree"), message
        finally:
            scratch.git.output("update-ref", "--no-deref", "HEAD", parent)
            # Left in the index, whatever a hook staged would be deleted by the next checkout.
            scratch.git.output("read-tree", "--reset", tree)

    def _accepted_message(self, scratch: "Scratch", message: str) -> str:
        """Offer the message as it is, and then in its conventional form."""
        try:
            return self._through_message_hooks(scratch, message)
        except _HookRefused:
            if (reworded := conventional(message)) == message:
                raise
            return self._through_message_hooks(scratch, reworded)

    def _through_message_hooks(self, scratch: "Scratch", message: str) -> str:
        file = scratch.git_dir / "COMMIT_EDITMSG"
        file.write_bytes(message.encode())
        for hook, arguments in _MESSAGE_HOOKS.items():
            self._run(scratch, hook, str(file), *arguments)
        return file.read_bytes().decode(errors="replace")

    def _pre_commit(self, scratch: "Scratch", files: list[str]) -> None:
        def stage_rewrites() -> bool:
            staged = scratch.git.line("write-tree")
            scratch.git.output("update-index", "--remove", "--", *files)
            return staged != scratch.git.line("write-tree")

        try:
            self._run(scratch, "pre-commit")
        except NotCommitted:
            # Formatters fail when they rewrite a file, and pass on their own output.
            if not stage_rewrites():
                raise
            self._run(scratch, "pre-commit")
        stage_rewrites()

    def _run(self, scratch: "Scratch", hook: str, *arguments: str) -> None:
        if not self._has(hook):
            return
        argv = _in_shell([str(self.repo.hooks_dir / hook), *arguments])
        done = process.run(argv, cwd=scratch.root, env=self.env, seconds=self.seconds)
        if done.timed_out:
            raise NotCommitted(f"the {hook} hook timed out after {self.seconds:g} s (loop.git_timeout)")
        if not done.ok:
            raise _HookRefused(f"the {hook} hook exited {done.code}:\n{last_lines(done.text)}")

    def _has(self, hook: str) -> bool:
        path = self.repo.hooks_dir / hook
        return path.is_file() and os.access(path, os.X_OK)

    def _signed(self, tree: str, parent: str, message: str) -> str:
        if self._signer_problem:  # one wait for a passphrase is enough
            raise NotCommitted(self._signer_problem)
        command = ("commit-tree", "-S" if self._signs else "--no-gpg-sign", tree, "-p", parent)
        done = self.repo.attempt(*command, stdin=message.encode(), env=self._identity, seconds=self.seconds)
        if done.ok:
            return done.stdout.decode().strip()
        what = "signing the commit" if self._signs else "git commit-tree"
        self._signer_problem = (
            f"{what} timed out after {self.seconds:g} s (loop.git_timeout); is the signer waiting for a passphrase?"
            if done.timed_out
            else f"{what} failed:\n{last_lines(done.text)}"
        )
        raise NotCommitted(self._signer_problem)

    @cached_property
    def _signs(self) -> bool:
        return self.repo.answer("config", "--type=bool", "commit.gpgSign") == "true"

    @cached_property
    def _identity(self) -> Mapping[str, str]:
        known = all(self.repo.answer("var", f"GIT_{role}_IDENT") for role in ("AUTHOR", "COMMITTER"))
        return {} if known else ANONYMOUS


def _in_shell(argv: list[str]) -> list[str]:
    """Wrap a hook in the shell, which like git can run one that has no #! line."""
    return [*process.shell('"$0" "$@"'), *argv]
