"""The last good settings."""

import hashlib
from collections.abc import Callable
from typing import Any

from loopd.config.load import Settings
from loopd.daemon import webhook
from loopd.daemon.voice import Voice
from loopd.errors import UserError
from loopd.fixers.llm import presets
from loopd.repo.git import Repo
from loopd.run.wiring import redactor_for
from loopd.state.notes import NoteFolder
from loopd.state.store import Store


class Configuration:
    def __init__(self, repo: Repo, settings: Settings, load: Callable[[], Settings], voice: Voice) -> None:
        self.repo, self.load, self.voice = repo, load, voice
        self._adopt(settings)
        self._stamps: object = None

    def refresh(self) -> None:
        stamps = self._read_stamps()
        if stamps == self._stamps:
            return
        self._stamps, before = stamps, self.settings
        try:
            if (loaded := self.load()) != before:
                self._adopt(loaded)
        except UserError as error:
            self.voice.complain("config", f"Keeping the last good config. {error}")
            return
        if self.voice.withdraw("config") or self.settings is not before:
            self.voice.say("config", "Using the edited config.")

    @property
    def notes(self) -> NoteFolder:
        return Store.of(self.repo.home, self.settings).notes

    def recall(self, subject: str) -> dict[str, Any]:
        """Read afresh each time, so that `loopd reset` takes effect on a running daemon."""
        return self.notes.get(self._name(subject)) or {}

    def remember(self, subject: str, note: dict[str, Any]) -> None:
        self.notes.put(self._name(subject), note)

    def _name(self, subject: str) -> str:
        # Linked worktrees and a monorepo's projects share one store.
        place = f"{self.repo.git_dir.name}/{self.settings.from_root()}"
        return f"watch-{subject}-{hashlib.sha256(place.encode(errors='replace')).hexdigest()[:12]}"

    def _adopt(self, settings: Settings) -> None:
        """Raises, with nothing changed, for mistakes that would otherwise wait for a red day to show."""
        target = settings.config.target
        if not target.start and not target.url:
            raise UserError(
                "There is no target to watch.", "Give --target-url, or set target.start or target.url in loopd.toml."
            )
        endpoints = presets.resolve(settings.config, settings.environ, settings.dotenv)
        self.webhook = webhook.address(settings)
        self.fixers = [each if isinstance(each, str) else f"{each.name} {each.model}" for each in endpoints]
        self.settings = settings
        self.voice.redactor = redactor_for(settings)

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
