"""Trials for builtin, on a fresh service in the scratch worktree."""

from collections.abc import Mapping
from dataclasses import dataclass

from loopd.errors import OverBudget, SuiteBroken, WillNotStart
from loopd.results import Results
from loopd.steps.investigator import Investigator
from loopd.steps.runner import Runner
from loopd.steps.scene import Scene
from loopd.targets.target import Code


@dataclass
class ScratchLab:
    runner: Runner
    investigator: Investigator

    @property
    def scene(self) -> Scene:
        assert self.investigator.scene, "builtin is only asked once there is a case"
        return self.investigator.scene

    def trial(self, contents: Mapping[str, bytes], only: frozenset[str] | None, seconds: float) -> Results:
        scene = self.scene
        visible = frozenset(result.id for result in scene.verdicts.results if not result.hidden)
        if only is None and len(visible) < len(scene.verdicts.results):
            only = visible
        originals = {file: (scene.root / file).read_bytes() for file in contents}
        try:
            return self.runner.run(Code(scene.commit, contents), only, seconds).results
        except (WillNotStart, SuiteBroken, OverBudget):
            self.runner.budget.seconds_left()  # the trial's own time running out is no reason to end the run
            return ()
        finally:
            for file, content in originals.items():
                (scene.root / file).write_bytes(content)

    def passing(self) -> frozenset[str]:
        verdicts = self.scene.verdicts
        return frozenset(each for each in verdicts.having("passed") if not verdicts.by_id[each].hidden)

    def file_at(self, commit: str, file: str) -> bytes | None:
        return self.scene.workspace.repo.blob(commit, file)

    def changed_files(self, old: str, new: str) -> list[str]:
        return self.scene.workspace.repo.changed_files(old, new)
