"""No patch may change a protected file, and no provider is shown one as source."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable

from pathspec import GitIgnoreSpec

from loopd.errors import UserError
from loopd.redaction import is_secret_file

_SCRIPT = r"[cm]?[jt]sx?"
_GIT_HOOK = (
    r"pre-(?:commit|push|rebase|receive|merge-commit)|(?:prepare-)?commit-msg"
    r"|post-(?:commit|checkout|merge|rewrite|receive|update)"
)

# What it is: the folders at any depth, and the names of files. A plain hooks/ is source in most React apps.
_BUILT_IN = {
    "git's own": (r"\.git", r"\.git|\.gitattributes|\.gitignore|\.gitmodules|\.gitconfig"),
    "loopd's config or log": (r"\.loopd", r"\.?loopd\.toml|loop\.md"),
    "a test": (
        r"tests?|__tests__|__mocks__|__snapshots__|e2e|cypress|testdata|testsprite_tests",
        rf"test_.*\.py|.*_tests?\.(?:py|go|rb|exs)|tests?\.py|.*_spec\.rb|.*\.snap"
        r"|.*\.hurl|.*\.postman_(?:collection|environment|globals)\.json"
        rf"|(?:.*[._-](?:test|spec)|.*\.cy|test(?:[_-].*)?)\.{_SCRIPT}",
    ),
    "test or runner config": (
        r"node_modules|\.?venv|site-packages|__pycache__|[^/]*\.(?:dist|egg)-info|\.mvn",
        r"conftest\.py|\.?pytest\.(?:ini|toml)|tox\.(?:ini|toml)|setup\.(?:cfg|py)|pyproject\.toml|noxfile\.py"
        r"|\.coveragerc|(?:site|user)customize\.py|.*\.(?:pth|pyc)|alembic\.ini|package\.json|deno\.jsonc?|bunfig\.toml"
        r"|(?:jest|vitest|playwright|cypress|karma|ava|wdio|babel)[.-](?:.*\.)?(?:config|conf|setup|workspace)\..*"
        rf"|vite\.config\.{_SCRIPT}|setuptests\.{_SCRIPT}|jasmine\.json|\.(?:mocharc|nycrc|c8rc|taprc|babelrc).*"
        r"|(?:gnu)?makefile|\.?justfile|taskfile\.ya?ml|schemathesis\.toml|junitproperties\.js|go\.(?:mod|work)"
        r"|go\.(?:work\.)?sum"
        r"|pom\.xml|mvnw|gradlew|(?:build|settings)\.gradle(?:\.kts)?",
    ),
    "a git hook": (
        r"\.?git[_-]?hooks|\.hooks|\.husky|\.lefthook",
        rf"(?:{_GIT_HOOK})(?:\.sh|\.py)?|\.pre-commit-(?:config|hooks)\.ya?ml|\.?lefthook(?:-local)?\.\w+"
        r"|\.(?:huskyrc|lintstagedrc).*|lint-staged\.config\..*",
    ),
    "CI config": (
        r"\.github|\.gitlab|\.gitea|\.forgejo|\.circleci|\.buildkite|\.woodpecker|\.teamcity|\.?ci",
        r"(?:.*\.gitlab-ci|\.travis|\.drone|\.woodpecker|\.cirrus|\.?appveyor|azure-pipelines.*|bitbucket-pipelines"
        r"|cloudbuild|buildspec)\.ya?ml|jenkinsfile.*|codeowners",
    ),
    "a coding agent's settings": (
        r"\.claude|\.cursor|\.codex|\.gemini|\.windsurf|\.continue|\.vscode|\.devcontainer",
        r"\.mcp\.json|(?:claude|agents|gemini)(?:\.local)?\.md|\.(?:cursor|windsurf|cline)rules|\.aider.*",
    ),
}
_KINDS = tuple(_BUILT_IN)
_FOLDERS = re.compile("(?:^|/)(?:" + "|".join(f"({folders})" for folders, _ in _BUILT_IN.values()) + ")/")
_NAMES = re.compile("|".join(f"({names})" for _, names in _BUILT_IN.values()), re.DOTALL)
_MIGRATIONS = re.compile(
    r"(?i)(?:^|/)(?:(?:migrations?|db/migrate|alembic|flyway|liquibase)(?=/)|drizzle(?=/meta/|/[^/]*\.sql$)"
    r"|(?=v[\d._]+__[^/]*\.sql$))"
)
_MIGRATION_LIST = re.compile(rf"_journal\.json|max_migration\.txt|index\.{_SCRIPT}|.*changelog-master\.\w+")


def migration_folder(file: str) -> str | None:
    """Give the folder of migrations that a file belongs to, if any."""
    found = _MIGRATIONS.search(file)
    return file[: found.end()].rstrip("/") if found else None


def is_migration(file: str) -> bool:
    return migration_folder(file) is not None


def lists_migrations(file: str) -> bool:
    """Tell whether a file among the migrations is the list to which some tools need each new one added."""
    return bool(_MIGRATION_LIST.fullmatch(posixpath.basename(file)))


def folded(path: str) -> str:
    """Fold a path, since macOS takes names that differ in case or in Unicode form for the same file."""
    return unicodedata.normalize("NFC", path).lower()


def matcher(globs: Iterable[str], setting: str) -> Callable[[str], bool]:
    """Make a test of whether a file matches these gitignore-style globs."""
    lines = [folded(glob).removeprefix("./") for glob in globs]
    try:
        spec = GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error) as error:
        raise UserError(f"{setting} has a bad pattern: {error}", "Write it as you would in .gitignore.") from None
    return lambda file: spec.match_file(folded(file))


class Protection:
    """It knows the protected files. `judges` are files or folders, from the root, that decide whether a patch holds."""

    def __init__(self, judges: Iterable[str], globs: Iterable[str]) -> None:
        self._judges = frozenset(folded(posixpath.normpath(judge)) for judge in judges)
        self._is_listed = matcher(globs, "gate.protected")

    def why(self, file: str) -> str | None:
        """Say what the file is, in words that follow "it is", or give None if it may be patched."""
        path = folded(file)
        if is_secret_file(path):
            return "a secret file"
        found = _NAMES.fullmatch(path.rpartition("/")[2]) or _FOLDERS.search(path)
        if found and found.lastindex:
            return _KINDS[found.lastindex - 1]
        if self.is_judge(file):
            return "part of what judges a patch"
        return "listed in gate.protected" if self._is_listed(file) else None

    def is_judge(self, file: str) -> bool:
        path = folded(file)
        while path and path not in self._judges:
            path = path.rpartition("/")[0]
        return bool(path)
