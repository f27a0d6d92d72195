"""Put one commit's tests beside another commit's code, since tests that import the code must share its tree."""

import posixpath

from loopd.config.load import Settings
from loopd.patch.protected import Protection
from loopd.redaction import is_secret_file
from loopd.repo import snapshot
from loopd.repo.git import REGULAR_MODES, Repo
from loopd.results import Selection
from loopd.suites.protected_files import protected_files

_GO_MODULES = ("go.mod", "go.sum", "go.work", "go.work.sum")
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "package.json")  # they configure a runner, and the code too


def with_tests_of(repo: Repo, settings: Settings, code: str, tests: str, with_manifests: bool) -> str:
    """Make a private commit of `code`, in which the files that judge it are as `tests` has them."""
    if not (changed := repo.changed_code(code, tests)):
        return code
    modes = repo.modes(tests)
    found = protected_files(settings.config, Selection(), repo.root, settings.project, modes)
    protection = Protection({*found.own, *found.hidden_files}, ())
    kept = _GO_MODULES if with_manifests else (*_GO_MODULES, *_MANIFESTS)
    blobs = {
        file: repo.file(tests, file) if file in modes else None
        for file in changed
        if protection.why(file) and not is_secret_file(file) and posixpath.basename(file) not in kept
        if file not in modes or modes[file] in REGULAR_MODES
    }
    return repo.private_commit(snapshot.tree_with(repo, code, blobs), code, "Bring in other tests") if blobs else code
