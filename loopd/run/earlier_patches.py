"""Offer the loop a patch that an earlier run has paid for."""

from contextlib import suppress
from dataclasses import dataclass

from loopd.fixers.provider import Case, Provider
from loopd.languages.language import text_of
from loopd.patch.editing import edits_for
from loopd.patch.values import Patch, Proposal, Refused
from loopd.repo import edits
from loopd.repo.git import Repo
from loopd.run import proposals
from loopd.state.record import PatchStory


@dataclass
class EarlierPatchFirst:
    """This provider offers each patch of an earlier run once, and otherwise asks the others."""

    repo: Repo
    patches: list[PatchStory]
    others: Provider

    def propose(self, case: Case) -> Proposal | None:
        for story in [each for each in self.patches if each.invariants & {one.id for one in case.bundle.failures}]:
            self.patches.remove(story)
            with suppress(Refused):
                if patch := self._rewritten(story, case):
                    return Proposal(patch, case.check(patch), story.tried.provider, story.tried.strategy)
        return self.others.propose(case)

    def _rewritten(self, story: PatchStory, case: Case) -> Patch | None:
        def read(file: str) -> bytes | None:
            return edits.read(case.sources.root / file)

        files: dict[str, bytes | None] = {}
        if not proposals.add_patch(self.repo, story, files, read):
            return None
        before, after = (
            {file: text_of(content) for file, content in side.items() if content is not None}
            for side in ({file: read(file) for file in files}, files)
        )
        return Patch(tuple(edits_for(before, after)), story.tried.message, story.tried.reasoning)
