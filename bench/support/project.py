"""A git repo in a scratch folder, and loopd's command line to run in it."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from bench.support.commands import CLUTTER, SECONDS, NoResult, command, run


class Project:
    def __init__(self, home: Path, python: Path) -> None:
        self.home, self.root, self.python = home, home / "repo", python
        self.root.mkdir()
        (home / "tmp").mkdir()
        # Built from nothing, so that no key or git setting of the developer's gets in.
        self.env = {
            "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "TMPDIR": str(home / "tmp"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # the development plugins triple pytest's start-up
            "npm_config_update_notifier": "false",
        }
        self.seconds = SECONDS  # for each of loopd's commands
        self.config: dict[str, dict[str, Any]] = {}
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("config", "user.name", "loopd bench")
        self.git("config", "user.email", "bench@loopd.invalid")

    def copy_in(self, folder: Path) -> None:
        shutil.copytree(folder, self.root, ignore=CLUTTER, dirs_exist_ok=True)

    def link(self, home: Path, *names: str) -> None:
        """Link to installed dependencies, and have git ignore them."""
        for name in names:
            (self.root / name).symlink_to(home / name)
        self.write(".gitignore", "\n".join([*names, "__pycache__/", ".pytest_cache/", ".data/", ""]))

    def configure(self, **tables: dict[str, Any]) -> None:
        """Merge into loopd.toml."""
        for name, table in tables.items():
            self.config[name] = self.config.get(name, {}) | table
        self.write("loopd.toml", "".join(f"{name} = {_toml(table)}\n" for name, table in self.config.items()))

    def read(self, file: str) -> str:
        return (self.root / file).read_text("utf-8")

    def write(self, file: str, content: str | bytes) -> None:
        path = self.root / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def append(self, file: str, text: str) -> None:
        with (self.root / file).open("a", encoding="utf-8") as stream:
            stream.write(text)

    def replace(self, file: str, old: str, new: str) -> None:
        if (text := self.read(file)).count(old) != 1:
            raise NoResult(f"{old!r} does not mark one place in {file}")
        self.write(file, text.replace(old, new))

    def shell(self, line: str) -> str:
        return command(line, self.root, self.env)

    def git(self, *arguments: str) -> str:
        return command(["git", *arguments], self.root, self.env)

    def commit(self, message: str) -> str:
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def loopd_words(self, *arguments: str) -> list[str]:
        return [str(self.python), "-P", "-m", "loopd", *arguments]

    def loopd_text(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        done = run(self.loopd_words(*arguments), self.root, self.env, seconds=self.seconds)
        with (self.home / "loopd.log").open("a", encoding="utf-8") as log:  # for --keep
            print("$ loopd", *arguments, f"\n{done.stderr}{done.stdout}", file=log)
        return done

    def loopd(self, *arguments: str) -> dict[str, Any]:
        """Give a command's JSON. An error of loopd's is an error of the case."""
        done = self.loopd_text(*arguments, "--json")
        try:
            result = json.loads(done.stdout)
        except ValueError:
            raise NoResult(f"loopd exited {done.returncode} with no JSON: {done.stderr[-500:]}") from None
        if result.get("outcome") == "error":
            raise NoResult(f"loopd {arguments[0]}: {result.get('message')}")
        return result


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value)


def fingerprints(*folders: Path) -> dict[Path, object]:
    """Give the content, mode and time of everything in these folders."""

    def content(path: Path) -> object:
        if path.is_symlink():
            return os.readlink(path)
        return path.is_file() and hashlib.sha256(path.read_bytes()).digest()

    paths = (path for folder in folders for path in folder.rglob("*"))
    return {path: (content(path), path.lstat().st_mode, path.lstat().st_mtime_ns) for path in paths}
