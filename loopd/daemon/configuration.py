"""Hold the last good settings of a running daemon, and find its notes."""

from collections.abc import Callable
from typing import Any

from loopd.config.load import Settings
from loopd.config.schema import Config
from loopd.daemon import webhook
from loopd.daemon.problems import StandingProblems
from loopd.errors import UserError
from loopd.fixers.llm import presets
from loopd.repo.git import Repo
from loopd.reports import log
from loopd.run.secrets import redactor_for
from loopd.state.notes import NoteFolder, project_note
from loopd.state.store import Store
from loopd.state.worktrees import main_home
from loopd.targets.abilities import pass_abilities


class Configuration:
    def __init__(self, repo: Repo, settings: Settings, load: Callable[[], Settings], log_format: str) -> None:
        self._repo, self._load, self._log_format = repo, load, log_format
        self._problems = StandingProblems()
        self._adopt(settings)
        self._stamps: object = None

    def refresh(self) -> None:
        """Load the settings again if one of their files has changed."""
        stamps = self._read_stamps()
        if stamps == self._stamps:
            return
        self._stamps, before = stamps, self.settings
        try:
            if (loaded := self._load()) != before:
                self._adopt(loaded)
        except UserError as error:
            self._problems.report("config", f"Keeping the last good config. {error}")
            return
        if self._problems.clear("config") or self.settings is not before:
            log.say("config", "Using the edited config.")

    @property
    def config(self) -> Config:
        return self.settings.config

    @property
    def notes(self) -> NoteFolder:
        return Store.of(self._repo.home, self.settings).notes

    @property
    def shared_notes(self) -> NoteFolder:
        """Give the notes that all the worktrees of the repo share."""
        return Store.of(main_home(self._repo.home), self.settings).notes

    def recall(self, subject: str) -> dict[str, Any]:
        """Read a note afresh each time, so that `loopd reset` takes effect on a running daemon."""
        return self.notes.get(self._name(subject)) or {}

    def remember(self, subject: str, note: dict[str, Any]) -> None:
        self.notes.put(self._name(subject), note)

    def _name(self, subject: str) -> str:
        # A monorepo's projects share one store, as linked worktrees once did.
        place = f"{self._repo.git_dir.name}/{self.settings.from_root()}"
        return project_note(f"watch-{subject}", place)

    def _adopt(self, settings: Settings) -> None:
        """Use these settings. Raise, with nothing changed, for a mistake that would otherwise show only on red."""
        target = settings.config.target
        if not pass_abilities(settings.config).starts_each_pass and not target.url:
            raise UserError(
                "There is no target to watch.", "Give --target-url, or set target.start or target.url in loopd.toml."
            )
        endpoints = presets.resolve(settings.config, settings.environ, settings.dotenv)
        self.webhook = webhook.address(settings)
        self.fixers = [presets.identity(each) for each in endpoints]
        self.settings = settings
        self.redactor = redactor_for(settings)
        log.configure(self._log_format, self.redactor)

    def _read_stamps(self) -> object:
        settings, stamps = self.settings, []
        for file in (
            settings.file or settings.project / "loopd.toml",
            settings.root / ".env",
            settings.project / ".env",
        ):
            try:
                status = file.stat()
            except OSError:
                continue
            stamps.append((file, status.st_ino, status.st_ctime_ns, status.st_size))
        return stamps
