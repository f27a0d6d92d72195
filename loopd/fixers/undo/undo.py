"""Undo the smallest part of the change that broke an invariant."""

from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import combinations
from pathlib import PurePosixPath

from loopd.fixers.provider import Case
from loopd.fixers.trials import BuiltinFixer, OutOfTime, TrialRunner, Trials, Winner
from loopd.fixers.undo.hunks import Hunk, Part, find_hunks, undone
from loopd.languages.language import text_of
from loopd.locate.bundle import Culprit, Suspect
from loopd.patch.protected import is_migration
from loopd.patch.values import Patch, Proposal, Refused, WholeFile
from loopd.text import count

FIRST_SINGLES = 8  # past these, halving the whole change is quicker than trying each hunk
MAX_PAIRED = 16
UNCOMMITTED = "it undoes work that is not committed yet, and that change may be meant"


class Undo(BuiltinFixer):
    def propose(self, case: Case) -> Proposal | None:
        culprit = case.bundle.culprit
        if culprit is None:
            return None
        trials = self.start_trials("undo", case)
        trials.rely_on_bisect(culprit.parent)
        run = _UndoRun(trials, self.runner, case, culprit)
        return trials.conclude(run.find, UNCOMMITTED if culprit.uncommitted else "")


class _UndoRun:
    def __init__(self, trials: Trials, runner: TrialRunner, case: Case, culprit: Culprit) -> None:
        self.trials = trials
        self.runner = runner
        self.sources = case.sources
        self.screen = case.screen
        self.culprit = culprit
        self.today: dict[str, str] = {}
        self.suspects = suspects = case.bundle.suspects
        files = runner.changed_files(culprit.parent, culprit.commit)
        hunks = [hunk for file in files for hunk in self._hunks_in(file)]
        self.hunks = sorted(hunks, key=lambda hunk: min(_remoteness(part, suspects) for part in hunk))
        self.parts = sorted(Hunk().union(*hunks), key=lambda part: (_remoteness(part, suspects), part))
        self.best = Hunk()
        self.mended: frozenset[str] = frozenset()

    def find(self) -> Winner | None:
        if not any(self._holds(parts) for parts in self._candidates()):
            return None
        with suppress(OutOfTime):
            if self.mended != self.trials.failing:
                self._holds(Hunk(self.parts))
            self._shrink([hunk & self.best for hunk in self.hunks if hunk & self.best])
            self._shrink([Hunk([part]) for part in self.parts if part in self.best])
        return self._winner()

    def _candidates(self) -> Iterator[Hunk]:
        """List sets of parts that may restore the invariant, likeliest first."""
        everything = Hunk(self.parts)
        yield from self.hunks[:FIRST_SINGLES]
        yield from self._batches(self.hunks)
        # Later commits may have come to need some of the change, most often what it added.
        yield Hunk(part for part in self.parts if part.lines)
        for file in dict.fromkeys(part.file for part in self.parts):
            yield Hunk(part for part in self.parts if part.file == file)
        yield from (Hunk([part]) for part in self.parts)
        yield from self.hunks[FIRST_SINGLES:]
        yield from (one | other for one, other in combinations(self.hunks[:MAX_PAIRED], 2))
        yield from (everything - hunk for hunk in self.hunks)
        yield from map(Hunk, combinations(self.parts[:MAX_PAIRED], 2))

    def _batches(self, hunks: list[Hunk]) -> Iterator[Hunk]:
        """Give all these hunks at once, or in as few batches as the gate's limit on size allows."""
        batch = Hunk().union(*hunks)
        if len(hunks) <= 1 or self.trials.admits(undone(batch, self.today)):
            yield batch
        else:
            yield from self._batches(hunks[: len(hunks) // 2])
            yield from self._batches(hunks[len(hunks) // 2 :])

    def _holds(self, parts: Hunk) -> bool:
        """Tell whether these mend all that the best so far does. If they also improve on it, they become the best."""
        mended = self.trials.judge(undone(parts, self.today)).mended
        if not mended or not mended >= self.mended:
            return False
        if mended > self.mended or parts < self.best:
            self.best, self.mended = parts, mended
        return True

    def _shrink(self, units: list[Hunk]) -> None:
        """Drop units until none can go, by delta debugging."""
        pieces = 2
        while len(units) > 1:
            size = -(-len(units) // pieces)
            cuts = range(0, len(units), size)
            smaller = [units[n : n + size] for n in cuts] + [units[:n] + units[n + size :] for n in reversed(cuts)]
            if kept := next((some for some in smaller if self._holds(Hunk().union(*some))), None):
                units, pieces = kept, 2 if len(kept) <= size else max(2, pieces - 1)
            elif size == 1:
                return
            else:
                pieces *= 2

    def _hunks_in(self, file: str) -> list[Hunk]:
        parent, commit = (self.runner.file_at(at, file) for at in (self.culprit.parent, self.culprit.commit))
        if parent is None or b"\0" in parent + (commit or b""):
            return []
        if not commit:
            return self._whole_file(file, parent)
        before, after = text_of(parent), text_of(commit)
        name = self._name_today(file, after)
        if name is None or (text := self.sources.text(name)) is None:
            return []
        self.today[name] = text
        if is_migration(name) and self._is_off_limits(name, before):
            return []
        return find_hunks(name, before, after, text)

    def _whole_file(self, file: str, content: bytes) -> list[Hunk]:
        """Give the one hunk that brings back a file that was deleted or emptied, and still is."""
        text = content.decode(errors="replace")
        if text.encode() != content or self.sources.text(file) or self._is_off_limits(file, text):
            return []
        self.today[file] = ""
        return [Hunk([Part(file, 0, 0, 0, (text,))])]

    def _is_off_limits(self, file: str, text: str) -> bool:
        """Ask the gate, since one such file would have every candidate that holds it refused."""
        try:
            self.screen(Patch((WholeFile(file, text),), "", ""))
        except Refused as refusal:
            return refusal.guard in ("path", "protected")
        return False

    def _name_today(self, file: str, text: str) -> str | None:
        """Find a file's present name. One that has been renamed since is known by its content."""
        if (self.sources.root / file).exists():
            return file
        namesakes = sorted(name for name in self.sources.files if PurePosixPath(name).name == PurePosixPath(file).name)
        for name in dict.fromkeys([*namesakes, *(suspect.file for suspect in self.suspects)]):
            lines = (self.sources.text(name) or "").split("\n")
            alike = SequenceMatcher(None, text.split("\n"), lines).quick_ratio() > 0.5
            if alike and self.runner.file_at(self.culprit.commit, name) is None:
                return name
        return None

    def _winner(self) -> Winner:
        texts = undone(self.best, self.today)
        where = PurePosixPath(next(iter(texts))).name if len(texts) == 1 else f"{len(texts)} files"
        share = "the change" if len(self.best) == len(self.parts) else "part of the change"
        if self.culprit.uncommitted:
            subject, blame = f"Undo {share} to {where} that is not committed", "The uncommitted work"
        else:
            commit = self.culprit.commit[:7]
            subject, blame = f"Undo {share} to {where} in {commit}", f'Commit {commit} ("{self.culprit.subject}")'
        touched = sum(bool(hunk & self.best) for hunk in self.hunks)
        reasoning = (
            f"{blame} broke the invariant. It has {count(len(self.hunks), 'hunk')} that can still be undone; this puts "
            f"back earlier lines in {touched}, and changes nothing else. {self.trials.evidence(self.mended)}"
        )
        return Winner(texts, subject, reasoning)


def _remoteness(part: Part, suspects: tuple[Suspect, ...]) -> tuple[int, int, int]:
    """Order parts: those on a suspect's top lines, then those inside a suspect, then those in a suspect's file."""
    ranks = [(3, 0, 0)]
    for rank, suspect in enumerate(suspects):
        if suspect.file == part.file:
            hits = [n for n, line in enumerate(suspect.lines) if part.start <= line <= part.end + 1]
            inside = part.start <= suspect.end_line and suspect.start_line <= part.end + 1
            ranks.append((0, rank, hits[0]) if hits else (1 if inside else 2, rank, 0))
    return min(ranks)
