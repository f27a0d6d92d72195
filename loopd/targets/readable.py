"""Find what sandboxed code may read besides its worktree: the system, its toolchain and its dependencies."""

import json
import os
import pwd
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from loopd.config.load import Settings
from loopd.redaction import Redactor
from loopd.system import process
from loopd.system.files import write_whole
from loopd.trace.redirect import BOOT

_SYSTEM = "bin sbin lib lib32 lib64 libx32 usr etc opt nix gnu snap var run proc sys dev"
_PRIVATE = ("/home", "/root", "/tmp", "/var/tmp", "/run/user", "/run/secrets", "/run/credentials", "/run/media")
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "share", "conf", "pyvenv.cfg")  # in an installation's prefix
_PATH_VARIABLES = (
    *("LD_LIBRARY_PATH", "NODE_PATH", "CLASSPATH", "JAVA_HOME"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".sh", ".jar")
_IN_GIT = ("objects", "refs", "packed-refs", "reftable", "HEAD", "info", "shallow")
_ASK_PYTHON = "import sys; print(sys.prefix, sys.base_prefix, *sys.path, sep='\\n')"
_ASK_NODE = "process.execPath"


class Readable:
    """Only the user's own programs are asked, in the user's own tree."""

    def __init__(self, settings: Settings, variables: Mapping[str, str], *commands: str) -> None:
        """`commands` are more command lines than the service's, whose programs may be read too."""
        self.settings, self.variables, self._commands = settings, variables, commands
        homes = [variables.get("HOME", "/root")]
        with suppress(KeyError):
            homes.append(pwd.getpwuid(os.getuid()).pw_dir)
        data = variables.get("XDG_DATA_HOME") or f"{homes[0]}/.local/share"  # keyrings lie there
        private = (*_PRIVATE, *homes, data, tempfile.gettempdir(), str(settings.root))
        self.private = {Path(each).resolve() for each in private} - {Path("/")}
        self.system = [
            part for name in _SYSTEM.split() for part in without(Path("/", name).resolve(), self.private)
        ]  # fmt: skip
        self.listable: list[Path] = []  # known after `paths`
        self._seen: set[Path] = set()

    def paths(self) -> list[Path]:
        found = {path.resolve() for path in (BOOT.parent, Path("/etc/resolv.conf"), *self._toolchain())}
        # A folder that holds HOME or the user's tree is no toolchain, though PATH may name it.
        kept = {path for path in found if not any(each.is_relative_to(path) for each in self.private)}
        kept = {*self.system, *filter(os.path.exists, kept)}
        return sorted(path for path in kept if kept.isdisjoint(path.parents))

    def _toolchain(self) -> Iterator[Path]:
        search = self.variables.get("PATH", "")
        for folder in filter(os.path.isabs, search.split(os.pathsep)):
            yield from self._programs_in(Path(folder))
        for name in _PATH_VARIABLES:
            yield from map(Path, filter(os.path.isabs, self.variables.get(name, "").split(os.pathsep)))
        named = list(self._named_files())
        for file in named:
            yield from self._program(file)
        pythons = [shutil.which("python", path=search), shutil.which("python3", path=search)]
        pythons += [str(file) for file in named if re.fullmatch(r"python[\d.]*", file.name)]
        # Those further down PATH are not what a command means by `python`.
        for python in {os.path.dirname(each): each for each in pythons if each}.values():
            yield from self._of_python(python)
        if (self.settings.project / "package.json").exists():
            for node in self._ask("node", "-p", _ASK_NODE):  # a version manager may stand in front of it
                yield from self._program(node)

    def _named_files(self) -> Iterator[Path]:
        """Give the programs and scripts that the commands name outside the worktree."""
        config, project = self.settings.config, self.settings.project
        target, commands, suites = config.target, config.commands, config.all_suites.values()
        texts = (target.start, target.build, target.prepare, target.setup, target.stop, target.logs, target.deploy)
        others = (
            *self._commands,
            config.data.reset,
            commands.before,
            commands.require,
            *(suite.command for suite in suites),
        )
        for word in re.findall(r"""(?<![^\s"';&|(])~?/[^\s"';&|)]+""", " ".join(filter(None, (*texts, *others)))):
            file = Path(os.path.expanduser(word))
            is_code = os.access(file, os.X_OK) or file.suffix in _SCRIPTS
            if is_code and os.path.isfile(file) and not file.is_relative_to(self.settings.root):
                yield file
        for python in filter(None, (suite.python for suite in suites)):
            path = str(project / os.path.expanduser(python)) if "/" in python else python
            yield from map(Path, filter(None, [shutil.which(path, path=self.variables.get("PATH"))]))

    def _programs_in(self, folder: Path) -> Iterator[Path]:
        folder = folder.resolve()
        if folder in self._seen or not {folder, *folder.parents}.isdisjoint(self.system):
            return
        self._seen.add(folder)
        yield folder
        if folder.name == "shims":  # they call their version manager, which holds the versions
            yield folder.parent
        elif folder.name in ("bin", "sbin") and folder.parent not in self.private:
            yield from (folder.parent / name for name in _BESIDE_BIN)
        with suppress(OSError), os.scandir(folder) as entries:
            for link in [entry for entry in entries if entry.is_symlink() and entry.is_file()]:
                yield from self._program(Path(link.path))

    def _program(self, file: Path) -> Iterator[Path]:
        for each in (file, file.resolve()):
            yield each
            if each.parent.name in ("bin", "shims"):
                yield from self._programs_in(each.parent)
            # A Node program needs its package, and the packages beside it.
            yield from (folder for folder in each.parents if folder.name == "node_modules")

    def _of_python(self, python: str) -> Iterator[Path]:
        answer = self._ask(python, "-c", _ASK_PYTHON)
        prefixes, root = answer[:2], self.settings.root
        yield from prefixes
        for entry in answer[2:]:
            editable = [*_editable_projects(entry), *([] if entry.name.endswith("-packages") else [entry])]
            for folder in (each.resolve() for each in editable):
                if not folder.is_relative_to(root) and not any(each.is_relative_to(folder) for each in self.private):
                    self.listable.append(folder)
                    yield from without(folder, [*folder.glob(".env*"), *folder.glob(".git")])
            if entry.name.endswith("-packages"):
                yield entry

    def _ask(self, *argv: str) -> list[Path]:
        done = process.run(argv, cwd=self.settings.project, env=self.variables, seconds=60)
        return [Path(line) for line in os.fsdecode(done.stdout).splitlines() if os.path.isabs(line)]


def of_git(common: Path, own: Path, stand_in: Path) -> tuple[list[Path], dict[str, str]]:
    """Give the paths and variables that `git describe` and its like need.

    If the config may hold a credential, git is pointed at a stand-in whose config gives only the repo's format.
    """
    paths, config = [own, *(common / name for name in _IN_GIT)], os.fsdecode((common / "config").read_bytes())
    has_login = re.search(r"(?i)https?://[^/\s]*@|extraheader|password|token|secret|\[include", config)
    if not has_login and Redactor([]).text(config) == config:
        return [*paths, common / "config"], {}
    kept = re.findall(
        r"(?im)^\s*(\[(?:core|extensions)]|(?:repositoryformatversion|objectformat|refstorage)\b.*)", config
    )
    write_whole(stand_in / "config", os.fsencode("\n".join([*kept, ""])))
    for name in _IN_GIT:
        with suppress(FileExistsError):
            (stand_in / name).symlink_to(common / name)
    return paths, {"GIT_COMMON_DIR": str(stand_in)}


def generated_modules(root: Path, tracked: Collection[str]) -> list[Path]:
    """List the members of Python packages that git does not hold, which the worktree imports from the user's tree."""
    packages = (file.removesuffix("__init__.py") for file in tracked if file.endswith("/__init__.py"))
    found = []
    for package in packages:
        with suppress(OSError):
            names = (package + name for name in os.listdir(root / package) if name.endswith((".py", ".so")))
            found += [root / name for name in names if name not in tracked]
    return found


def _editable_projects(site_packages: Path) -> Iterator[Path]:
    for record in site_packages.glob("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, KeyError):
            origin = json.loads(record.read_bytes())
            if origin["dir_info"]["editable"]:
                yield Path(unquote(urlsplit(origin["url"]).path))


def without(folder: Path, private: Iterable[Path]) -> Iterator[Path]:
    """Cover a folder but for the private places in it, since a rule can only allow."""
    inside = [each for each in private if each.is_relative_to(folder)]
    if not inside:
        yield folder
    elif folder not in inside:
        with suppress(OSError):
            for child in folder.iterdir():
                if not child.is_symlink():
                    yield from without(child, inside)
