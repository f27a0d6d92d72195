"""What earlier runs saw of each invariant: where it last held, and whether it has since been loosened."""

import hashlib
from collections.abc import Iterator
from typing import Any

from loopd.redaction import Redactor
from loopd.repo import history
from loopd.repo.git import Repo
from loopd.results import STAND_INS, START, Selection
from loopd.state.events import Ratcheted
from loopd.state.store import Store
from loopd.steps.verdicts import Verdicts
from loopd.suites.selecting import is_under
from loopd.suites.source import is_same_source


class Memory:
    def __init__(self, repo: Repo, store: Store, project: str, redactor: Redactor) -> None:
        self.repo = repo
        self.notes = store.notes
        self.name = "invariants-" + hashlib.sha256(project.encode(errors="replace")).hexdigest()[:12]
        self.key = redactor.text  # a parameter in an id may be a secret
        self.known: dict[str, dict[str, Any]] = (self.notes.get(self.name) or {}).get("invariants", {})

    def last_green(self, invariant: str) -> str | None:
        if invariant == START:  # the service started wherever any invariant held
            return history.newest(self.repo, {entry["green"] for entry in self.known.values() if entry.get("green")})
        return self.known.get(self.key(invariant), {}).get("green")

    def ratchet(self, verdicts: Verdicts, selection: Selection) -> list[Ratcheted]:
        """List the ways in which the suite asks less than it did."""
        changes = list(self._changes(verdicts, selection))
        # What was only ever seen on another branch has not been taken from this one.
        commits = {self.known[change.id].get("seen") for change in changes}
        ours = {c for c in commits if not c or history.is_ours(self.repo, c)}
        return [change for change in changes if self.known[change.id].get("seen") in ours]

    def learn(self, verdicts: Verdicts, head: str | None, proven: bool, changes: list[Ratcheted], accept: bool) -> None:
        """Store these verdicts. An invariant whose change is not accepted keeps its entry, and is called out again."""
        frozen = set() if accept else {change.id for change in changes}
        for change in changes:
            if accept and change.change == "missing":
                del self.known[change.id]
        for result in verdicts.results:
            key = self.key(result.id)
            if (
                key not in frozen
                and result.verdict in ("passed", "flaky", "failed", "skipped")
                and key not in STAND_INS
            ):
                green = head if proven and result.verdict == "passed" else self.last_green(result.id)
                if result.verdict != "skipped" or key in self.known:
                    self.known[key] = {
                        "verdict": result.verdict,
                        "hash": result.source_hash,
                        "seen": head,
                        "green": green,
                    }
        self.notes.put(self.name, {"invariants": self.known})

    def _changes(self, verdicts: Verdicts, selection: Selection) -> Iterator[Ratcheted]:
        now = {self.key(result.id): result for result in verdicts.reported}
        whole = not (selection.keyword or selection.tier or selection.changed is not None or now.keys() & STAND_INS)
        whole = whole and not any(result.cut_short for result in now.values())
        for key, old in self.known.items():
            result = now.get(key)
            if result is None:
                file = key.partition("::")[0]
                if whole and (not selection.paths or any(is_under(file, path) for path in selection.paths)):
                    yield Ratcheted(id=key, change="missing")
            elif result.verdict == "skipped" and old["verdict"] != "skipped":
                yield Ratcheted(id=key, change="skipped")
            elif (
                old["verdict"] == "failed"
                and result.id in verdicts.passing
                and result.source_hash
                and old["hash"]
                and not is_same_source(old["hash"], result.source_hash)
            ):
                yield Ratcheted(id=key, change="edited")
