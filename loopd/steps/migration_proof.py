"""Prove a patch's migration on a fresh database, and on one that the last green commit has migrated."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from loopd import hidden
from loopd.errors import OverBudget, SuiteBroken, WillNotStart
from loopd.patch.protected import is_migration, lists_migrations
from loopd.repo.git import Repo
from loopd.repo.history import newest
from loopd.results import START
from loopd.steps.claim import Claim
from loopd.steps.verifier import Verifier
from loopd.targets.abilities import pass_abilities
from loopd.targets.kept_data import NoEarlierDatabase
from loopd.targets.target import Code

NO_WAY_BACK = "it is untried, since a migration could not be taken out of this target's database again"
_OWN_DATABASE = "If the tests build a database of their own, only target.prepare has used those."
_EDITED = "A database that has run the migration as it was will not run it again."


class Upgrade(NamedTuple):
    account: str = ""  # what was proved and what was not, for the person who decides
    problem: str = ""  # why the patch is refused


@dataclass(frozen=True)
class MigrationProof:
    repo: Repo
    verifier: Verifier

    def cannot_be_tried(self, claim: Claim) -> bool:
        """Tell whether the patch has a migration, and the target a database that outlives the pass."""
        return not pass_abilities(self.verifier.config).starts_each_pass and bool(self._migrations(claim))

    def prove(self, claim: Claim, greens: Sequence[str]) -> Upgrade:
        """Make the further passes that a patch needs if it has a migration."""
        if not (files := self._migrations(claim)):
            return Upgrade()
        upgrade = self._upgrade(claim, newest(self.repo, set(greens)) or greens[0])
        is_edited = not all(map(lists_migrations, self.repo.modes(claim.old, *files)))
        return upgrade._replace(account=f"{upgrade.account} {_EDITED}") if is_edited else upgrade

    def _upgrade(self, claim: Claim, green: str) -> Upgrade:
        config, earlier = self.verifier.config, f"migrated at {green[:12]}"
        if not config.target.prepare:
            return Upgrade(
                f"loopd ran no migration itself, on a fresh database or on one {earlier}. To have both proved, "
                "give target.prepare the command that migrates."
            )
        proved = "The invariants pass after target.prepare on a fresh database"
        if config.data.template or config.target.copied:  # so no pass has begun with an empty one
            proved = "The invariants pass after target.prepare on a copy of your data"
            if not (problem := self._problem_from_nothing(claim.new)):
                proved = (
                    "target.prepare works on an empty database. The invariants pass after it on a copy of your data"
                )
            elif not self._problem_from_nothing(green):
                return Upgrade(problem=f"it holds on a copy of your data, but not on an empty database.\n{problem}")
            else:
                proved = f"It is not proved on an empty database, where {green[:12]} fails too. {proved}"
        try:
            if not (problem := self._problem(claim, green)):
                caveat = f" {_OWN_DATABASE}" if config.has_in_process_suite else ""
                return Upgrade(f"{proved}, and on one {earlier}.{caveat}")
            if not self._problem(claim, claim.new):
                return Upgrade(problem=f"it holds on a fresh database, but not on one {earlier}.\n{problem}")
            why = "they fail whenever target.prepare runs twice on one database"
        except (NoEarlierDatabase, OverBudget) as error:
            why = str(error)
        return Upgrade(f"{proved}. It is not proved on a database {earlier}, since {why}.")

    def _problem_from_nothing(self, commit: str) -> str:
        try:
            with self.verifier.target.prepared(Code(commit, starts_empty=True)):
                return ""
        except WillNotStart as error:
            return error.problem

    def _problem(self, claim: Claim, earlier: str) -> str:
        try:
            after = self.verifier.run(Code(claim.new, migrated_from=earlier), "upgrade")
        except (WillNotStart, SuiteBroken) as error:
            return error.problem
        if after.verdict(START) == "failed":
            return after.by_id[START].log
        lost = sorted(claim.after.having("passed") - claim.after.intermittent - after.passing)
        results = [after.by_id.get(each, claim.after.by_id[each]) for each in lost]
        message = "".join(each.message for each in hidden.visible(results)[:1])
        return f"There it fails {hidden.names(results)}\n{message}".strip() if lost else ""

    def _migrations(self, claim: Claim) -> list[str]:
        return list(filter(is_migration, self.repo.changed_files(claim.old, claim.new)))
