"""What the user's own tree, their git settings and their suite have to say about a file that a patch would create."""

import os
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from loopd import hidden
from loopd.config.load import Settings
from loopd.patch.paths import why_taken
from loopd.patch.protected import Protection
from loopd.repo.git import Repo


@dataclass(frozen=True)
class NewFiles:
    repo: Repo
    settings: Settings
    files: frozenset[str]
    protection: Protection
    at_last_green: Callable[[str], bytes | None]

    def why_not(self, file: str) -> str | None:
        """Say why the file may not be created, in words that follow "it", or give None."""
        if self.belongs_to_the_suite(file):
            return "lies among the files that judge a patch"
        if why := why_taken(self.repo.root, file):
            return why
        if self.repo.ignores(file):
            return "is ignored by git"
        if (module := self._shadowed_module(file)) and self.at_last_green(file) is None:
            return f"would be imported in place of the module {module}, by the tests too"
        return None

    def belongs_to_the_suite(self, file: str) -> bool:
        """Tell this of a file that does not exist, by the nearest folder that does: all of that judges a patch."""
        if self.is_hidden(file):
            return True
        for folder in PurePosixPath(file).parents[:-1]:
            if beside := [each for each in self.files if each.startswith(f"{folder}/")]:
                return all(map(self.protection.why, beside)) and any(map(self.protection.is_judge, beside))
        return False

    def is_hidden(self, file: str) -> bool:
        return hidden.covers(os.path.relpath(self.repo.root / file, self.settings.project), self.settings)

    def _shadowed_module(self, file: str) -> str | None:
        """Name the standard or installed module that Python would no longer find, if there is one."""
        path, project = PurePosixPath(file), self.settings.from_root()
        module = path.parent if path.name == "__init__.py" else path.with_suffix("")
        import_roots = {PurePosixPath(each) for each in (".", "src", project, f"{project}/src")}
        is_import_root = module.parent in import_roots and str(module.parent / "__init__.py") not in self.files
        if path.suffix != ".py" or not is_import_root or not module.name:
            return None
        installed = [*self.settings.project.glob("*venv/lib/*/site-packages"), Path(sysconfig.get_path("purelib"))]
        is_installed = any((folder / f"{module.name}{end}").exists() for folder in installed for end in ("", ".py"))
        return module.name if is_installed or module.name in sys.stdlib_module_names else None
