"""Only the baseline from before a session excuses a failure, since the agent can write a new one."""

import json
from collections.abc import Iterable

from loopd.config.load import BASELINE_FILE, Settings
from loopd.repo.git import Repo
from loopd.run.baseline import key_of
from loopd.state.events import Finding


def commit_before(repo: Repo, began: float) -> str:
    """Find the last commit of this branch that was made by then, or give "" if there is none."""
    return (repo.head() and repo.answer("rev-list", "-1", f"--min-age={int(began)}", "HEAD")) or ""


class OldBaseline:
    def __init__(self, repo: Repo, settings: Settings, commit: str) -> None:
        self.path = settings.project / BASELINE_FILE
        self.content = repo.file(commit, settings.from_root(BASELINE_FILE)) if commit and repo.resolve(commit) else None

    def is_current(self) -> bool:
        return self.path.exists() and self.path.read_bytes() == self.content

    def listed(self, findings: Iterable[Finding]) -> set[str]:
        try:
            keys = set(json.loads(self.content or "")["known"])
        except (ValueError, LookupError, TypeError):
            return set()
        return {found.id for found in findings if key_of(found.id, found.hidden) in keys}
