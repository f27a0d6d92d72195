"""What earlier runs saw of each invariant: where it last held, and whether it has since been loosened."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from loopd.config.load import DISPOSABLE
from loopd.redaction import Redactor
from loopd.repo import history
from loopd.repo.git import Repo
from loopd.results import STAND_INS, START, Result, Selection, containers_of, split_id
from loopd.state.events import Ratcheted
from loopd.state.notes import project_note
from loopd.state.store import Store
from loopd.steps.verdicts import Verdicts
from loopd.suites.selecting import is_under
from loopd.suites.source import DATA_MARK, SuiteSources

HASH_FORMAT = 2
Remembered = dict[str, Any]  # an invariant's verdict and source hash, and where it was last seen and last green


class Memory:
    def __init__(self, repo: Repo, store: Store, project: str, redactor: Redactor) -> None:
        self.repo = repo
        self.notes = store.notes
        self.name = project_note("invariants", project)
        self.key = redactor.text  # a parameter in an id may be a secret
        self.known: dict[str, Remembered] = (self.notes.get(self.name) or {}).get("invariants", {})

    def last_green(self, invariant: str) -> str | None:
        if invariant == START:  # the service started wherever any invariant held
            return history.newest(self.repo, {entry["green"] for entry in self.known.values() if entry.get("green")})
        if "::" in invariant or self.key(invariant) in self.known:
            return self.known.get(self.key(invariant), {}).get("green")
        # What cannot be loaded did load wherever one of its invariants held.
        inside = (entry for key, entry in self.known.items() if invariant in containers_of(key))
        return history.newest(self.repo, {entry["green"] for entry in inside if entry.get("green")})

    def ratchet(self, verdicts: Verdicts, selection: Selection) -> list[Ratcheted]:
        """List the ways in which the suite asks less than it did."""
        self._migrate(verdicts)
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
                and not result.unloaded
            ):
                green = head if proven and result.verdict == "passed" else self.last_green(result.id)
                if result.verdict != "skipped" or key in self.known:
                    self.known[key] = {
                        "verdict": result.verdict,
                        "hash": result.source_hash,
                        "hash_format": HASH_FORMAT,
                        "seen": head,
                        "green": green,
                    }
        self.notes.put(self.name, {"invariants": self.known})

    def by_key(self, verdicts: Verdicts) -> dict[str, Result]:
        return {self.key(result.id): result for result in verdicts.reported}

    def _migrate(self, verdicts: Verdicts) -> None:
        """Rewrite each hash that an earlier release stored, the first time that its invariant runs.

        For a Jest, Go or Java test, one release stored the hash of a whole file, and one a list of hashes.
        """
        sources = SuiteSources(self.repo.root)
        for key, result in self.by_key(verdicts).items():
            if (entry := self.known.get(key)) and "hash_format" not in entry:
                stored = migrated_hash(entry["hash"], result)
                if stored != result.source_hash and result.location:
                    files = {file for file, _, _ in sources.invariant(result.location).lines}
                    stored = result.source_hash if stored in map(sources.hash_of_file, files) else stored
                entry.update(hash=stored, hash_format=HASH_FORMAT)

    def _changes(self, verdicts: Verdicts, selection: Selection) -> Iterator[Ratcheted]:
        now = self.by_key(verdicts)
        for key, old in self.known.items():
            if change := loosening(key, old, now, selection):
                yield Ratcheted(id=key, change=change)


def migrated_hash(stored: str, now: Result | None) -> str:
    """Rewrite a hash from an earlier release, which may list whole files' hashes too, and has none of test data."""
    if DATA_MARK in stored:
        return stored
    own = stored.partition(" ")[0]
    return now.source_hash if now and own == now.source_hash.partition(" ")[0] else own


def loosening(
    key: str, old: Remembered, now: Mapping[str, Result], selection: Selection
) -> Literal["missing", "skipped", "edited"] | None:
    """Say how an invariant asks less than it did, if it does."""
    result = now.get(key)
    if result is None:
        narrowed = selection.keyword or selection.tier or selection.changed is not None
        names = (key.partition("::")[0], split_id(key)[1].partition("::")[0])
        if narrowed or (
            selection.paths and not any(is_under(name, path) for name in names for path in selection.paths)
        ):
            return None
        is_unloaded = any(now[each].unloaded for each in containers_of(key) if each in now)
        cut_short = is_unloaded or any(each in now for each in STAND_INS) or any(r.cut_short for r in now.values())
        return None if cut_short else "missing"
    if result.verdict == "skipped" and old["verdict"] != "skipped":
        # A draft that writes sits out a run against another URL, and is none the weaker for it.
        sits_out = f"requires {DISPOSABLE}:" in result.message and old["hash"] == result.source_hash
        return None if sits_out and old["verdict"] != "failed" else "skipped"
    turned_green = old["verdict"] == "failed" and result.verdict in ("passed", "flaky")
    if turned_green and result.source_hash and old["hash"] not in ("", result.source_hash):
        return "edited"
    return None
