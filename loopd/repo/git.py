"""Run git with no side effects, and ask questions of a repo."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from loopd.errors import UserError
from loopd.repo.command import GitCommand, GitObject
from loopd.state.worktrees import home_of
from loopd.system import process
from loopd.text import last_lines

LOG_FILE = "LOOP.md"
ATTRIBUTES_FILE = ".gitattributes"
LOG_ATTRIBUTES = b"LOOP.md merge=union -whitespace"  # the line that lets two branches' entries merge
REGULAR_MODES = ("100644", "100755")
FOLDER_MODE = "40000"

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

Sides = tuple[bytes | None, bytes | None]  # a file before and after, as `Repo.file` reads it: None where it is absent
Change = Mapping[str, Sides]
_EMPTY_FILE = re.compile(r"(?m)^diff --git (\"?a/.*) (\"?b/.*)\n(new|deleted) file mode \d+\nindex .*\n(?=diff |\Z)")
_DIFF_HEADERS = ("diff --git ", "index ", "new file mode ", "deleted file mode ")


class GitFailed(UserError):
    """A git command that had to work did not."""


class TreeEntry(NamedTuple):
    mode: str
    id: str


def without_git_variables(environ: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in environ.items() if not name.startswith("GIT_") or name.startswith(_KEPT)}
    return {"PATH": f"/usr/local/bin:{os.defpath}", **kept}


class Git:
    """A Git runs commands in one working tree."""

    def __init__(self, root: Path, settings: tuple[str, ...] = ()) -> None:
        self.root = root
        self.env = {**without_git_variables(os.environ), "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
        self._command = GitCommand(root, self.env, _SETTINGS + settings)

    def attempt(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None, seconds: float | None = None
    ) -> process.Finished:
        """Run a command that may fail."""
        return self._command.run(*arguments, stdin=stdin, env=env, seconds=seconds)

    def output(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        """Run a command that must work, and give what it printed."""
        done = self.attempt(*arguments, stdin=stdin, env=env)
        if not done.ok:
            problem = last_lines(done.stderr.decode(errors="replace"), 5) or "no output"
            raise GitFailed(f"git {arguments[0]} failed: {problem}", "Mend what git reports, then run loopd again.")
        return done.stdout

    def line(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self.output(*arguments, stdin=stdin, env=env)).strip()

    def fields(self, *arguments: str, env: Mapping[str, str] | None = None) -> list[str]:
        """Split the output of a command that was given -z."""
        return _split(self.output(*arguments, env=env))

    def answer(self, *arguments: str) -> str | None:
        """Give what a command printed, or None if it failed."""
        done = self.attempt(*arguments)
        return os.fsdecode(done.stdout).strip() if done.ok else None


class Repo(Git):
    """A Repo answers questions from any thread. It leaves no process running, unless `keep_open` was called."""

    def __init__(self, root: Path, git_dir: Path, common_dir: Path, hooks_dir: Path) -> None:
        super().__init__(root)
        self.git_dir = git_dir
        self.hooks_dir = hooks_dir
        self.home = home_of(git_dir, common_dir)  # what belongs to this worktree on this machine
        self.common_dir = common_dir
        self._is_open = False
        self._tree_outputs: dict[tuple[str, ...], bytes] = {}
        self._converted: dict[str, bool] = {}

    @classmethod
    def around(cls, folder: Path) -> Self:
        """Find the repo that holds this folder."""
        command = GitCommand(folder, without_git_variables(os.environ), seconds=60)  # our settings hide the hooks
        done = command.run("rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir", "--git-path", "hooks")
        if done.code == 127:
            raise UserError("git was not found.", "Install git, or put it on PATH.")
        if not done.ok:
            raise UserError(
                f"{folder} is not in a git repository that loopd can use ({last_lines(done.text, 4)}).",
                "Run loopd inside your service's repo, or make one with `git init`.",
            )
        root, git_dir, common_dir, hooks = (folder / line for line in os.fsdecode(done.stdout).splitlines())
        return cls(root.resolve(), git_dir.resolve(), common_dir.resolve(), hooks.resolve())

    def keep_open(self) -> None:
        """Read all objects through one git process, and remember what was asked of trees, until `close`."""
        self._is_open = True

    def close(self) -> None:
        """End the git process that `keep_open` allowed. The repo stays usable."""
        self._is_open = False
        self._tree_outputs = {}
        self._converted = {}
        self._command.close()

    def resolve(self, name: str, kind: str = "commit") -> str | None:
        """Give the id of the commit or tree that a name leads to, or None if there is none."""
        found = self._read(f"{name}^{{{kind}}}")
        return found.id if found else None

    def head(self) -> str | None:
        """Give the commit at HEAD, or None before the first commit."""
        plain = self._plain_head()
        return plain[1] if plain else self.resolve("HEAD")

    def branch(self) -> str | None:
        """Give the branch's full name, or None when HEAD is detached."""
        plain = self._plain_head()
        return plain[0] if plain else self.answer("symbolic-ref", "-q", "HEAD")

    def switch_since(self, branch: str | None, head: str | None) -> str | None:
        """Say how HEAD has left the branch with this short name, or this detached commit. Give None if it has not."""
        now = (self.branch() or "").removeprefix("refs/heads/") or None
        if now == branch and (branch or not head or self.head() == head or self.is_ancestor(head, "HEAD")):
            return None
        return f"the run began on {branch or 'a detached HEAD'}, and {now or 'another commit'} is checked out now"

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
        """Give each path that differs from HEAD or is untracked, with git's two status letters."""
        flags = ("--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all")
        return {entry[3:]: entry[:2] for entry in self.fields("status", *flags)}

    def index_tags(self) -> dict[str, str]:
        """Give each tracked file with its letter: S for skip-worktree, and lower case for assume-unchanged."""
        return {entry[2:]: entry[0] for entry in self.fields("ls-files", "-v", "-z")}

    def attributes(self, files: Iterable[str], *names: str) -> dict[str, str]:
        """Give each of these files for which one of the attributes has a value, with that value."""
        listing = os.fsencode("".join(f"{file}\0" for file in files))
        rows = _split(self.output("check-attr", "-z", "--stdin", *names, stdin=listing))
        values = zip(rows[::3], rows[2::3], strict=True)
        return {file: value for file, value in values if value not in ("unspecified", "unset")}

    def ignores(self, file: str) -> bool:
        """Tell whether git would ignore a file of this name, which need not exist."""
        command = ("--no-literal-pathspecs", "check-ignore", "-q", "--no-index", "--", f"./{file}")
        return self.attempt(*command).ok

    def changed_since(self, commit: str | None) -> set[str]:
        """Give the files that changed since a commit, uncommitted work included.

        With no commit, give the uncommitted work or, if there is none, the latest commit that changed any code.
        """
        changed = {file for file in self.uncommitted() if Path(file).name != LOG_FILE}
        if commit:
            return changed.union(self.changed_code(commit, "HEAD"))
        back = 0
        while not changed and self.resolve(f"HEAD~{back}"):
            back += 1
            if self.resolve(f"HEAD~{back}"):
                changed = set(self.changed_code(f"HEAD~{back}", "HEAD"))
            else:
                changed = {file for file in self.modes("HEAD") if Path(file).name != LOG_FILE}
        return changed

    def modes(self, commit: str, *files: str) -> dict[str, str]:
        """Give the mode of each of these files that the commit holds, or of all its files if none is named."""
        if not files:
            listing = _split(self._ask_of_trees(("ls-tree", "-r", "-z"), [commit]))
            return {entry.partition("\t")[2]: entry[:6] for entry in listing}
        return {file: entry.mode for file, entry in self.file_entries(commit, files).items()}

    def file_entries(self, commit: str, files: Collection[str]) -> dict[str, TreeEntry]:
        """Give the mode and id of each of these files that the commit holds."""
        folders = {folder: self.entries(commit, folder) for folder in {os.path.dirname(file) for file in files}}
        entries = {file: folders[os.path.dirname(file)].get(os.path.basename(file)) for file in files}
        return {file: entry for file, entry in entries.items() if entry and entry.mode != FOLDER_MODE}

    def entries(self, commit: str, folder: str = "") -> dict[str, TreeEntry]:
        """List one folder of a commit by name. A folder that the commit lacks is empty."""
        tree = self._read(f"{commit}:{folder}")
        if tree is None or tree.kind != "tree":
            # A tree that is written from this list must not lose files just because git could not read them.
            if not folder or self._lists_folder(commit, folder):
                raise GitFailed(f"git cannot read {commit}:{folder}.", "Check the repo with `git fsck`.")
            return {}
        rows = re.findall(rb"0*(\d+) ([^\0]+)\0(.{%d})" % (len(tree.id) // 2), tree.content, re.DOTALL)
        return {os.fsdecode(name): TreeEntry(_usual_mode(mode), raw_id.hex()) for mode, name, raw_id in rows}

    def blob(self, commit: str, file: str) -> bytes | None:
        """Give a file's content as a commit stores it, or None if the commit lacks it."""
        return self.content(f"{commit}:{file}")

    def file(self, commit: str, file: str) -> bytes | None:
        """Give a file's content in a commit after its smudge filter, or None if the commit lacks it."""
        return self.smudged(f"{commit}:{file}", file)

    def smudged(self, name: str, file: str) -> bytes | None:
        """Give the blob with this name or id after the file's smudge filter, or None if there is none."""
        found = self._read(name)
        if found is None or found.kind != "blob":
            return None
        if self._is_converted(file):
            return self.output("cat-file", "--filters", f"--path={file}", found.id)
        return found.content

    def store_file(self, file: str, content: bytes) -> str:
        """Write a blob through the file's clean filter, and give its id."""
        if self._is_converted(file):
            return self.line("hash-object", "-w", f"--path={file}", "--stdin", stdin=content)
        return self.store(content)

    def content(self, name: str) -> bytes | None:
        """Give the content of the blob with this name or id, or None if there is none."""
        found = self._read(name)
        return found.content if found and found.kind == "blob" else None

    def store(self, content: bytes, kind: str = "blob") -> str:
        """Write an object as it is, and give its id."""
        # Without --literally, newer versions of git refuse a tree that holds, say, a linked .gitignore.
        return self.line("hash-object", "-w", "--literally", "-t", kind, "--stdin", stdin=content)

    def changed_files(self, old: str, new: str) -> list[str]:
        return _split(self._ask_of_trees(("diff-tree", "-r", "-z", "--name-only", "--no-renames"), [old, new]))

    def changed_code(self, old: str, new: str) -> list[str]:
        """List the files that differ, but for loopd's own log and its line of attributes."""

        def attributes(commit: str, file: str) -> list[bytes]:
            return [line for line in (self.blob(commit, file) or b"").splitlines() if line != LOG_ATTRIBUTES]

        return [
            file
            for file in self.changed_files(old, new)
            if Path(file).name != LOG_FILE
            and (Path(file).name != ATTRIBUTES_FILE or attributes(old, file) != attributes(new, file))
        ]

    def same_code(self, one: str, other: str) -> bool:
        """Tell whether two commits differ in nothing but loopd's own log."""
        return one == other or not self.changed_code(one, other)

    def change(self, old: str, new: str) -> Change:
        files = self.changed_files(old, new)
        return {file: (self.file(old, file), self.file(new, file)) for file in files}

    def diff(self, old: str, new: str, files: Collection[str] | None = None, context: int = 3) -> str:
        if files is not None and not files:
            return ""
        flags = ("-r", "-p", f"-U{context}", "--no-color", "--no-ext-diff", "--no-textconv", "--no-renames")
        chosen = sorted(files or ())[:500]  # the argument list has a limit
        text = self._ask_of_trees(("diff-tree", *flags), [old, new], chosen).decode(errors="replace")
        lines = _EMPTY_FILE.sub(_naming_an_empty_file, text).split("\n")
        return "\n".join(line.rstrip("\r") for line in lines if not line.startswith(_DIFF_HEADERS))

    def private_commit(self, tree: str, parent: str | None, message: str) -> str:
        """Make a commit for loopd's own use, with no hooks and no signature."""
        parents = ("-p", parent) if parent else ()
        return self.line("commit-tree", "--no-gpg-sign", tree, *parents, stdin=message.encode(), env=ANONYMOUS)

    def _read(self, name: str) -> GitObject | None:
        try:
            return self._command.read(name)
        finally:
            if not self._is_open:
                self._command.close()

    def _is_converted(self, file: str) -> bool:
        """Tell whether git stores other lines than the file holds. Line endings and `ident` do not hinder a patch."""
        known = self._converted
        if file not in known:
            known[file] = bool(self.attributes([file], "filter", "working-tree-encoding"))
        return known[file]

    def _lists_folder(self, commit: str, folder: str) -> bool:
        entry = self.entries(commit, os.path.dirname(folder)).get(os.path.basename(folder))
        return entry is not None and entry.mode == FOLDER_MODE

    def _ask_of_trees(self, command: Sequence[str], commits: Sequence[str], files: Sequence[str] = ()) -> bytes:
        """Run a command whose output depends only on these commits' trees. An open repo runs it once."""
        trees = [tree for commit in commits if self._is_open and (tree := self.resolve(commit, "tree"))]
        if len(trees) < len(commits):
            return self.output(*command, *commits, "--", *files)
        if len(set(trees)) < len(trees):  # a tree does not differ from itself
            return b""
        outputs, arguments = self._tree_outputs, (*command, *trees, "--", *files)
        if arguments not in outputs:
            outputs[arguments] = self.output(*arguments)
        return outputs[arguments]

    def _plain_head(self) -> tuple[str, str] | None:
        """Read the branch and its commit in the usual case, where each is a small file. Leave all others to git."""
        with suppress(OSError):
            if branch := re.fullmatch(r"ref: (refs/heads/\S+)\n", os.fsdecode((self.git_dir / "HEAD").read_bytes())):
                file = self.common_dir / branch[1]
                if not file.is_symlink() and (commit := re.fullmatch(rb"([0-9a-f]{40,64})\n", file.read_bytes())):
                    return branch[1], commit[1].decode()
        return None


def _naming_an_empty_file(header: re.Match[str]) -> str:
    """Give it the usual pair of lines, since git names an empty file only in the headers that we drop."""
    old, new = ("/dev/null", header[2]) if header[3] == "new" else (header[1], "/dev/null")
    return f"--- {old}\n+++ {new}\n"


def _split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _usual_mode(mode: bytes) -> str:
    """Read a file's mode as git does: early versions stored all its permission bits."""
    return REGULAR_MODES[bool(int(mode, 8) & 0o100)] if mode.startswith(b"100") else mode.decode()
