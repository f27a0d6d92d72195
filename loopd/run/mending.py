"""The wiring of the parts that only a red run needs."""

from __future__ import annotations

from contextlib import nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

from loopd.fixers.chain import Chain, Submitted
from loopd.fixers.llm import presets
from loopd.fixers.llm.model import Model
from loopd.fixers.provider import Provider
from loopd.loop import Loop
from loopd.patch.gate import Gate
from loopd.state.events import BundleBuilt, ProviderTried
from loopd.steps.attempts import Attempts
from loopd.steps.bisect import Detective
from loopd.steps.investigator import Investigator
from loopd.steps.lab import ScratchLab
from loopd.steps.landing import Lander
from loopd.steps.referee import Referee
from loopd.targets.reloading import Reloading

if TYPE_CHECKING:
    from loopd.run.parts import Parts

SEARCH_HOLD = 'builtin found it by search, and fixer.search is "propose"'


class Mending:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.config, self.request, self.journal = parts.config, parts.request, parts.journal
        self.gate = Gate(self.config.gate, self.journal.emit)
        self.models = {
            endpoint.name: Model(endpoint, self.journal.redactor, parts.budget, self.journal.emit)
            for endpoint in parts.endpoints
            if isinstance(endpoint, presets.Endpoint)
        }

    def warm(self) -> None:
        """Have the first SDK import while the failure is being confirmed."""
        for model in list(self.models.values())[:1]:
            model.warm()

    @cached_property
    def investigator(self) -> Investigator:
        parts, since = self.parts, self.request.since
        asked = self.request.command == "run" or self.request.explain
        detective = Detective(
            parts.workspace,
            parts.verifier.runner,
            self.journal,
            last_green=lambda invariant: since or parts.memory.last_green(invariant),
            may_bisect=asked and parts.uses_worktree and self.config.target.disposable,
        )
        folder = parts.store.runs / parts.run_id
        selection, keep = self.request.selection, self.request.keep_bundle
        return Investigator(
            parts.workspace, parts.verifier, detective, self.gate, self.journal, selection, folder, keep
        )

    @cached_property
    def referee(self) -> Referee:
        return Referee(self.parts.workspace, self.parts.verifier, self.investigator)

    @cached_property
    def lander(self) -> Lander:
        parts = self.parts
        return Lander(
            parts.workspace,
            self.referee,
            parts.committer,
            self.journal,
            parts.ledger,
            hold="the run was asked only to propose" if self.request.propose else "",
            reloaded=parts.target.reloaded if isinstance(parts.target, Reloading) else nullcontext,
        )

    @cached_property
    def loop(self) -> Loop:
        attempts = Attempts(self.parts.workspace, self.gate, self.journal)
        if self.request.patch:
            return Loop(
                self.investigator,
                Submitted(self.request.patch, self.journal.emit),
                attempts,
                self.referee,
                self.lander,
                1,
            )
        fixer = Chain(self._providers(), self._advise)
        return Loop(self.investigator, fixer, attempts, self.referee, self.lander, self.config.loop.max_iterations)

    def _providers(self) -> list[Provider]:
        parts, fixer, emit = self.parts, self.config.fixer, self.journal.emit
        lab = ScratchLab(parts.verifier.runner, self.investigator)
        providers: list[Provider] = []
        for endpoint in parts.endpoints:
            if isinstance(endpoint, presets.Endpoint):
                providers.append(self.models[endpoint.name])
            elif self.config.target.start and self.config.target.disposable:
                from loopd.fixers.search.search import Search
                from loopd.fixers.undo.undo import Undo

                providers.insert(0, Undo(lab, fixer.builtin_seconds, parts.budget, emit))  # free, so before the models
                if fixer.search != "off":
                    hold = SEARCH_HOLD if fixer.search == "propose" else ""
                    providers.append(Search(lab, fixer.builtin_seconds, parts.budget, emit, hold))
        return providers

    def _advise(self) -> None:
        """Nobody gave a patch: say what would help."""
        record, target = self.journal.record, self.config.target
        if presets.BUILTIN in self.parts.endpoints:
            if not (target.start and target.disposable):
                text = "builtin was passed over: it runs many versions of the service, so it needs a start target"
                self.journal.note("disposable", f"{text} and disposable = true.")
            elif self.config.fixer.search == "off":
                self.journal.note("search", 'builtin can also search for a small edit: set fixer.search = "propose".')
        if not any(
            call.provider in self.models and call.result not in ("error", "retry") for call in record.all(ProviderTried)
        ):
            self.journal.note("provider", f"No model could be asked. {presets.HOW_TO_GET_ONE}")
        bundle = record.all(BundleBuilt)[-1].path.removeprefix(f"{self.parts.repo.root}/")
        self.journal.note("bundle", f"No provider gave a usable patch. The evidence is in {bundle}")
