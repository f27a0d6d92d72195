"""The one place that runs git, and the questions that we ask of a repo."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Self

from loopd.errors import UserError
from loopd.system import process
from loopd.text import last_lines

LOG_FILE = "LOOP.md"
REGULAR_MODES = ("100644", "100755")

# Inside a hook, the other GIT_* variables would aim our commands at the wrong repo or index.
_KEPT = (
    *("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_EXEC_PATH", "GIT_CONFIG_", "GIT_CEILING"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
)
# Plumbing must have no side effects. The hooks that a commit should see are run by committer.py.
_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.safecrlf=false", "core.quotePath=false"),
    *("core.splitIndex=false", "core.ignoreStat=false", "submodule.recurse=false", "gc.auto=0"),
)
ANONYMOUS = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "loopd"), ("EMAIL", "loopd@localhost"))
}

Change = Mapping[str, tuple[bytes, bytes]]  # each file, before and after


class GitFailed(UserError):
    """A git command that had to work did not."""


def without_git_variables(environ: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in environ.items() if not name.startswith("GIT_") or name.startswith(_KEPT)}
    return {"PATH": f"/usr/local/bin:{os.defpath}", **kept}


class Git:
    def __init__(self, root: Path, settings: tuple[str, ...] = ()) -> None:
        self.root = root
        self.env = {**without_git_variables(os.environ), "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
        self._argv = ["git", "--literal-pathspecs", *(f for each in _SETTINGS + settings for f in ("-c", each))]

    def attempt(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None, seconds: float = 600
    ) -> process.Finished:
        environment = {**self.env, **(env or {})}
        argv = [*self._argv, *arguments]
        return process.run(argv, cwd=self.root, env=environment, seconds=seconds, stdin=stdin, whole=True)

    def output(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        done = self.attempt(*arguments, stdin=stdin, env=env)
        if not done.ok:
            problem = last_lines(done.stderr.decode(errors="replace"), 5) or "no output"
            raise GitFailed(f"git {arguments[0]} failed: {problem}", "Mend what git reports, then run loopd again.")
        return done.stdout

    def line(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self.output(*arguments, stdin=stdin, env=env)).strip()

    def fields(self, *arguments: str, env: Mapping[str, str] | None = None) -> list[str]:
        """The output of a command that was given -z."""
        return os.fsdecode(self.output(*arguments, env=env)).split("\0")[:-1]

    def answer(self, *arguments: str) -> str | None:
        """For commands whose failure means no."""
        done = self.attempt(*arguments)
        return os.fsdecode(done.stdout).strip() if done.ok else None


class Repo(Git):
    def __init__(self, root: Path, git_dir: Path, common_dir: Path, hooks_dir: Path) -> None:
        super().__init__(root)
        self.git_dir = git_dir
        self.hooks_dir = hooks_dir
        self.home = common_dir / "loopd"  # what belongs to this clone on this machine

    @classmethod
    def around(cls, folder: Path) -> Self:
        argv = ["git", "rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir", "--git-path", "hooks"]
        done = process.run(argv, cwd=folder, env=without_git_variables(os.environ), seconds=60)
        if done.code == 127:
            raise UserError("git was not found.", "Install git, or put it on PATH.")
        if not done.ok:
            raise UserError(
                f"{folder} is not in a git repository that loopd can use ({last_lines(done.text, 4)}).",
                "Run loopd inside your service's repo, or make one with `git init`.",
            )
        root, git_dir, common_dir, hooks = (folder / line for line in os.fsdecode(done.stdout).splitlines())
        return cls(root.resolve(), git_dir.resolve(), common_dir.resolve(), hooks.resolve())

    def close(self) -> None:
        """End any git process that is kept open between questions. The repo stays usable."""

    def resolve(self, name: str, kind: str = "commit") -> str | None:
        return self.answer("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{{kind}}}")

    def head(self) -> str | None:
        """None before the first commit."""
        return self.resolve("HEAD")

    def branch(self) -> str | None:
        """The full name, or None when HEAD is detached."""
        return self.answer("symbolic-ref", "-q", "HEAD")

    def operation_under_way(self) -> str | None:
        markers = {
            "MERGE_HEAD": "merge",
            "rebase-merge": "rebase",
            "rebase-apply": "rebase",
            "CHERRY_PICK_HEAD": "cherry-pick",
            "REVERT_HEAD": "revert",
            "BISECT_LOG": "bisect",
        }
        return next((name for marker, name in markers.items() if (self.git_dir / marker).exists()), None)

    def is_ancestor(self, old: str, new: str) -> bool:
        return self.attempt("merge-base", "--is-ancestor", old, new).ok

    def uncommitted(self) -> dict[str, str]:
        """Each path that differs from HEAD or is untracked, with git's two status letters."""
        flags = ("--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all")
        return {entry[3:]: entry[:2] for entry in self.fields("status", *flags)}

    def changed_since(self, commit: str | None) -> set[str]:
        """With no commit: the uncommitted work, or if there is none, the latest commit that changed any code."""

        def code(files: Iterable[str]) -> set[str]:
            return {file for file in files if Path(file).name != LOG_FILE}

        changed = code(self.uncommitted())
        if commit:
            return changed | code(self.changed_files(commit, "HEAD"))
        back = 0
        while not changed and self.resolve(f"HEAD~{back}"):
            back += 1
            changed = code(
                self.changed_files(f"HEAD~{back}", "HEAD") if self.resolve(f"HEAD~{back}") else self.modes("HEAD")
            )
        return changed

    def modes(self, commit: str, *files: str) -> dict[str, str]:
        """Of these files, or of all."""
        entries = self.fields("ls-tree", "-r", "-z", commit, "--", *files)
        return {entry.partition("\t")[2]: entry[:6] for entry in entries}

    def blob(self, commit: str, file: str) -> bytes | None:
        done = self.attempt("cat-file", "blob", f"{commit}:{file}")
        return done.stdout if done.ok else None

    def changed_files(self, old: str, new: str) -> list[str]:
        return self.fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)

    def same_code(self, one: str, other: str) -> bool:
        """Whether two commits differ in nothing but loopd's own log."""
        return one == other or all(Path(file).name == LOG_FILE for file in self.changed_files(one, other))

    def change(self, old: str, new: str) -> Change:
        files = self.changed_files(old, new)
        return {file: (self.blob(old, file) or b"", self.blob(new, file) or b"") for file in files}

    def diff(self, old: str, new: str, files: Collection[str] | None = None, context: int = 3) -> str:
        if files is not None and not files:
            return ""
        flags = ("-r", "-p", f"-U{context}", "--no-color", "--no-ext-diff", "--no-textconv", "--no-renames")
        chosen = sorted(files or ())[:500]  # the argument list has a limit
        lines = self.output("diff-tree", *flags, old, new, "--", *chosen).decode(errors="replace").split("\n")
        return "\n".join(line.rstrip("\r") for line in lines if not line.startswith(("diff --git ", "index ")))

    def private_commit(self, tree: str, parent: str | None, message: str) -> str:
        """A commit for loopd's own use: no hooks, no signature."""
        parents = ("-p", parent) if parent else ()
        return self.line("commit-tree", "--no-gpg-sign", tree, *parents, stdin=message.encode(), env=ANONYMOUS)
