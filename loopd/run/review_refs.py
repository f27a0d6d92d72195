"""Learn of proposals from git refs, which outlast loopd's own state.

`refs/loopd-review/open/<run id>` names the branch of a proposal that waits, and `refs/loopd-review/dismissed/<run id>`
that of one which was turned down. `loopd dismiss` writes the second kind. A CI job fetches both from its pull requests.
"""

import posixpath
import re
from collections.abc import Iterator

from loopd.repo import history
from loopd.repo.git import LOG_FILE, Repo
from loopd.repo.workspace import run_branch
from loopd.state import events as e
from loopd.state.record import Record
from loopd.state.store import Journal, Store

PREFIX = "refs/loopd-review"
COMMITS_READ = 100  # of each branch


def keep_dismissal(repo: Repo, record: Record) -> None:
    if record.end.branch_commit and repo.resolve(record.end.branch_commit):
        repo.output("update-ref", f"{PREFIX}/dismissed/{record.start.run_id}", record.end.branch_commit)


def forget_dismissal(repo: Repo, run_id: str) -> None:
    repo.output("update-ref", "-d", f"{PREFIX}/dismissed/{run_id}")


def take_in(repo: Repo, store: Store, journal: Journal) -> list[str]:
    """Store each proposal and each dismissal that only a ref knows of. Give the runs whose refs say that they wait."""
    refs = repo.line("for-each-ref", "--format=%(refname)", PREFIX)
    still_open = []
    for ref, kind, run_id in re.findall(rf"(?m)^({PREFIX}/(open|dismissed)/([0-9a-z-]+))$", refs):
        if not (record := store.read_if_intact(run_id)):
            if not (events := list(_events(repo, ref, run_id, journal.record.start))):
                continue
            record = store.add_to(Record(), [journal.clean(event) for event in events])
        if kind == "open":
            still_open.append(run_id)
        elif record.waiting:
            store.add_to(record, [record.closing("dismissed")])
    return still_open


def _events(repo: Repo, ref: str, run_id: str, now: e.RunStarted) -> Iterator[e.Event]:
    """Rebuild as much of a run's record as its branch holds, unless it is another project's."""
    recent = history.messages(repo, f"--max-count={COMMITS_READ}", "--first-parent", "--reverse", ref)
    patches = {commit: text for commit, text in recent.items() if run_id in history.trailers(text, "Loopd-Run")}
    if not patches or not (head := repo.resolve(f"{next(iter(patches))}^")):
        return
    entries = [commit for commit, text in recent.items() if f"loopd run {run_id}" in text]
    logs = [file for each in entries for file in repo.changed_files(f"{each}^", each) if file.endswith(LOG_FILE)]
    if logs and now.project not in {posixpath.dirname(file) or "." for file in logs}:
        return
    at = float(repo.line("log", "-1", "--format=%ct", next(iter(patches)), "--"))
    own = {"at": at, "run_id": run_id, "command": "run", "trigger": "branch", "head": head, "selection": ""}
    yield now.model_copy(update=own)
    for number, (commit, text) in enumerate(patches.items(), 1):
        yield e.PatchTried(
            at=at,
            number=number,
            iteration=number,
            provider="".join(history.trailers(text, "Loopd-Provider")),
            invariants=tuple(history.trailers(text, "Loopd-Invariant")),
            files=tuple(repo.changed_files(f"{commit}^", commit)),
            message=text.partition("\n")[0],
            reasoning="",
            diff=repo.diff(f"{commit}^", commit),
            commit=commit,
        )
        reason = "only its branch is known here"
        yield e.PatchSettled(at=at, number=number, status="proposed", commit=commit, reason=reason, verified=False)
    yield e.RunEnded(at=at, outcome="proposed", branch=run_branch(run_id))
