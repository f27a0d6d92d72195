"""Make the throwaway checkout in which a command works, and read what the command changed there."""

import os
import stat
from contextlib import ExitStack
from pathlib import Path

from loopd import hidden
from loopd.config.load import Settings
from loopd.fixers.command.marker import MARKER
from loopd.languages.language import text_of
from loopd.patch.editing import edits_for
from loopd.patch.gate import MAX_FILE_BYTES
from loopd.patch.values import Patch, Refused
from loopd.redaction import is_secret_file
from loopd.repo.git import ANONYMOUS, LOG_FILE, REGULAR_MODES, Git, Repo
from loopd.repo.snapshot import INSTALLED
from loopd.repo.untracked import UntrackedFiles
from loopd.results import Selection
from loopd.suites.protected_files import protected_files
from loopd.text import one_line

_SUBMODULE = "160000"
_ONLY_TEXT = "A patch holds only text files."


class Checkout:
    """It holds one commit's files, less hidden invariants and secrets, in a new repo that has no other history."""

    def __init__(self, root: Path, repo: Repo, settings: Settings, commit: str) -> None:
        self.root, self._repo, self._commit = root, repo, commit
        self._modes = repo.modes(commit)
        root.mkdir(parents=True)
        self._users_git("read-tree", commit)
        self._users_git("checkout-index", "--all")
        self._index.unlink()

        self.withheld = self._hidden(settings)  # as they lie on this machine
        for file, mode in self._modes.items():
            is_hidden = not self.withheld.isdisjoint((repo.root / file, *(repo.root / file).parents))
            if mode == _SUBMODULE:
                (root / file).rmdir()
            elif is_hidden or is_secret_file(file) or os.path.basename(file) == LOG_FILE:
                (root / file).unlink()
        self.links = self._dependencies(settings)
        for place, source in self.links.items():
            (root / place).parent.mkdir(parents=True, exist_ok=True)
            (root / place).symlink_to(source)
        self._start_a_repo()
        self._stamps = {file: stamp for file in self._modes if (stamp := self._stamp(file))}

    def patch(self) -> Patch:
        """Turn the files as they are now into a patch, which may be empty. Refuse what no patch can hold."""
        before, after = {}, {}
        for file in sorted(self._stamps.keys() | self._new_files()):
            if self._stamps.get(file) == self._stamp(file) or file in self.links:
                continue
            if self._modes.get(file, REGULAR_MODES[0]) not in REGULAR_MODES:
                if self._is_the_same_link(file):
                    continue
                raise _cannot("changed the symbolic link", file, _ONLY_TEXT)
            old = self._repo.file(self._commit, file) if file in self._stamps else None
            mode, new = self._read(file, max(MAX_FILE_BYTES, len(old or b"")) + 1)
            if mode != self._modes.get(file, REGULAR_MODES[0]):
                raise _cannot("changed the mode of", file, "A patch cannot set or clear the executable bit.")
            if new == old:
                continue
            if len(new) > MAX_FILE_BYTES or b"\0" in new + (old or b""):
                raise _cannot("wrote", file, f"A patch holds only text files of up to {MAX_FILE_BYTES:,} bytes.")
            if old is not None and text_of(old) == text_of(new):  # a patch keeps each file's own line endings
                continue
            after[file] = text_of(new)
            if old is not None:
                before[file] = text_of(old)
        return Patch(edits_for(before, after), "", "")

    @property
    def _index(self) -> Path:
        return self.root.with_name(".index")

    def _users_git(self, *arguments: str) -> list[str]:
        """Run git here with the user's settings. The command can write the checkout's, and so make git run code."""
        env = {"GIT_DIR": self._repo.git_dir, "GIT_WORK_TREE": self.root, "GIT_INDEX_FILE": self._index}
        git = Git(self.root, ("core.sparseCheckout=false",))
        return git.fields(*arguments, env={name: str(path) for name, path in env.items()})

    def _hidden(self, settings: Settings) -> frozenset[Path]:
        files = [file for file, mode in self._modes.items() if mode in REGULAR_MODES]
        found = protected_files(settings.config, Selection(), self.root, self.root / settings.from_root(), files)
        named = (settings.project / path for path in hidden.places(settings))
        paths = [*named, *(settings.root / file for file in found.hidden_files)]
        return frozenset(each for path in paths for each in (Path(os.path.normpath(path)), path.resolve()))

    def _dependencies(self, settings: Settings) -> dict[str, Path]:
        """Give the user's packages and submodules by their places. The sandbox lets the command only read them."""
        untracked = UntrackedFiles(settings, (), lambda _, variables: (variables, None))
        untracked.survey(self._modes, ())
        submodules = {file: settings.root / file for file, mode in self._modes.items() if mode == _SUBMODULE}
        found = {**untracked.dependencies.sources, **submodules}
        return {place: source for place, source in found.items() if not os.path.lexists(self.root / place)}

    def _start_a_repo(self) -> None:
        git = Git(self.root, ("core.autocrlf=false", "commit.gpgSign=false"))
        git.output("init", "-q", "--template=")
        with (self.root / ".git/config").open("a") as config:
            config.write("[user]\n\tname = loopd\n\temail = loopd@localhost\n")
        git.output("add", "--all", "--force")
        git.output("commit", "-q", "--allow-empty", "-m", "The code as loopd found it", env=ANONYMOUS)
        (self.root / MARKER).touch()

    def _new_files(self) -> set[str]:
        """List what git would add. It names a repo inside the checkout as a folder."""
        installed = (f"--exclude={name}" for name in (*INSTALLED, "__pycache__"))
        listed = self._users_git("ls-files", "-z", "--others", "--exclude-standard", *installed)
        return {file.rstrip("/") for file in listed}

    def _stamp(self, file: str) -> tuple[int, ...] | None:
        try:
            status = os.lstat(self.root / file)
        except OSError:
            return None
        return status.st_ino, status.st_mode, status.st_size, status.st_ctime_ns

    def _is_the_same_link(self, file: str) -> bool:
        path = self.root / file
        return path.is_symlink() and os.fsencode(os.readlink(path)) == self._repo.blob(self._commit, file)

    def _read(self, file: str, most: int) -> tuple[str, bytes]:
        """Give a file's mode and first bytes. No link is followed, or we would read on the command's behalf."""
        with ExitStack() as stack:
            try:
                opened = os.open(self.root, os.O_RDONLY)
                stack.callback(os.close, opened)
                for name in file.split("/"):
                    opened = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=opened)
                    stack.callback(os.close, opened)
            except (FileNotFoundError, NotADirectoryError):
                raise _cannot("deleted or renamed", file, "A patch cannot do that, so put the file back.") from None
            except OSError:
                raise _cannot("made a symbolic link or an unreadable file at", file, _ONLY_TEXT) from None
            if not stat.S_ISREG(mode := os.fstat(opened).st_mode):
                raise _cannot("put a folder, a repo or a device at", file, _ONLY_TEXT)
            with open(opened, "rb", closefd=False) as stream:
                return REGULAR_MODES[bool(mode & stat.S_IXUSR)], stream.read(most)


def _cannot(did: str, file: str, why: str) -> Refused:
    return Refused("file", f"It {did} {one_line(file, 200)}. {why}")
