"""Record what a run checked, on which code, and whether that code changed during the run."""

import time
from collections.abc import Collection, Iterable
from functools import cache, partial
from pathlib import PurePath

from loopd import hidden
from loopd.config.load import Settings
from loopd.repo import contents, history, ignored_source
from loopd.repo.git import Repo
from loopd.repo.service_output import kind_of, written_by_the_service
from loopd.repo.snapshot import SOURCE_SUFFIXES
from loopd.run.check_summary import code_digest, digest, result_of, settings_digest
from loopd.run.loosened import SuiteSeen, follow
from loopd.run.memory import Memory
from loopd.run.request import Request
from loopd.state import events as e
from loopd.state.check_log import CheckLog, CheckResult, StoredCheck, with_check
from loopd.state.record import Record
from loopd.steps.verdicts import Verdicts
from loopd.text import one_line

MOST_REMEMBERED = 200  # of the files that a run wrote


class CheckInProgress:
    """A whole check is stored as it begins, so that an unfinished one still overrides an earlier green."""

    def __init__(self, request: Request, repo: Repo, settings: Settings, log: CheckLog, start: e.RunStarted) -> None:
        self._request, self._repo, self._settings, self._log, self._start = request, repo, settings, log, start
        # `baseline` counts known failures as new ones, so its verdicts are not the project's.
        self._counts = request.with_baseline and not settings.other_target
        self._verified: str | None = None  # the commit that the last verdicts are of, if they are of one
        self._last_green: str | None = None
        self._began = time.time_ns()
        self._before = contents.read(repo)
        self._ignored = ignored_source.read(repo)
        self.is_uncommitted = contents.is_uncommitted(repo, self._before)
        files = self._before.files
        apart = contents.unrelated_projects(repo, files, settings.from_root()) if not settings.other_target else ()
        code, config = code_digest(files | self._ignored, apart), settings_digest(settings, files)
        self._check = StoredCheck(
            run_id=start.run_id,
            settings=config,
            code=code,
            apart=apart,
            whole=not start.selection,
            uncommitted=self.is_uncommitted,
        )
        # `apply` may end before it checks anything, for reasons that cast no doubt on the code.
        if self._counts and self._check.whole and request.command != "apply":
            note = log.read()
            log.write(note.model_copy(update={"checks": with_check(note.checks, self._check)}))

    def judged(self, final: Verdicts, memory: Memory) -> None:
        """Take the run's last verdicts. This must come before the memory learns them."""
        request, settings, note = self._request, self._settings, self._log.read()
        results, target = memory.by_key(final), settings.config.target
        address = None if settings.other_target else digest(ascii((settings.file, target.start, target.url)))
        seen = SuiteSeen(results, request.selection, self._start.branch, self._start.head, address, request.accept)
        called_out = {each.id: memory.known[each.id] for each in memory.ratchet(final, request.selection)}

        def shown(key: str) -> str:
            if key in results:
                return hidden.text_about(results[key], key)
            return hidden.for_agents(Record([e.Ratcheted(id=key, change="missing")]), settings).all(e.Ratcheted)[0].id

        watched, loosened = follow(note.watched, called_out, seen, cache(partial(history.is_ours, self._repo)), shown)
        if tuple(watched) != note.watched:
            self._log.write(note.model_copy(update={"watched": tuple(watched)}))
        self._check = self._check.model_copy(update={"loosened": tuple(sorted(loosened))})
        self._verified = final.commit
        self._last_green = next(filter(None, map(memory.last_green, sorted(final.having("failed")))), None)

    def finish(self, record: Record) -> None:
        check, found = self._check, result_of(record, self._settings)
        is_bad_news = found.result == "failed" or found.down or found.flaky
        is_wanted = is_bad_news or (check.whole and (found.total or self._request.command != "apply"))
        if found.down and not self._counts and not self._settings.other_target:
            found = found.model_copy(update={"result": "unjudged"})  # all that `baseline` can tell
        elif not self._counts or not is_wanted:
            return
        note, after = self._log.read(), contents.read(self._repo)
        written = contents.written_since(self._repo.root, after.files, self._began)
        if after.files != self._before.files:
            written.update(file for file, _ in self._before.files.items() ^ after.files.items())
        others = tuple(f"{folder}/" for folder in check.apart)
        written = {file for file in written if not file.startswith(others)}
        # Without re-runs the last pass is on the user's tree, once the patches have held in the worktree.
        patched = [each.commit for each in record.all(e.Verified) if each.stage in ("patch", "landing")]
        if record.patches and (verified := self._verified or (patched and patched[-1])):
            proven = self._repo.file_entries(verified, written)
            written -= {file for file, entry in proven.items() if after.files.get(file) == f"{entry.mode} {entry.id}"}
        untracked = after.untracked | self._before.untracked
        kinds = {file: digest(kind_of(file, untracked)) for file in written}
        again = {file for file in written if kinds[file] in note.written and self._is_rewritten(file, after)}
        output = written_by_the_service(written, untracked, lambda: after.files.keys() - untracked, again.__contains__)
        edited = sorted(written - output)

        ignored = ignored_source.read(self._repo)
        rewritten = contents.written_since(self._repo.root, ignored, self._began)
        ignored_kinds = {file: _ignored_kind(file) for file in sorted(rewritten) if not file.startswith(others)}
        edited += [file for file in ignored_kinds if self._is_ignored_edit(file, ignored[file], note.written)]
        kinds |= ignored_kinds

        has_moved = written or record.patches or ignored != self._ignored
        code = code_digest(after.files | ignored, check.apart) if has_moved else check.code
        earlier = (each.found for each in note.checks if (each.settings, each.code) == (check.settings, code))
        if found.result == "failed":
            found = _with_earlier_work(found.model_copy(update={"last_green": self._last_green}), earlier)
        told = {"found": found, "code": code, "edited": tuple(map(one_line, edited[:3]))}
        checks = with_check(note.checks, check.model_copy(update=told))
        remembered = tuple(sorted(set(kinds.values()))[:MOST_REMEMBERED])
        self._log.write(note.model_copy(update={"checks": checks, "written": remembered}))

    @property
    def _generates(self) -> bool:
        config = self._settings.config
        return bool(config.target.build or config.target.prepare or config.commands.before)

    def _is_ignored_edit(self, file: str, content: str, last_time: Collection[str]) -> bool:
        """Tell an edit to ignored source from a build's output, which is new, or is written by each run."""
        is_changed = self._ignored.get(file, content) != content
        return is_changed and not (self._generates and "/" in file) and _ignored_kind(file) not in last_time

    def _is_rewritten(self, file: str, after: contents.Contents) -> bool:
        """Tell whether the service may write this file, or a build may write it again as it was."""
        if (file in after.untracked or file in self._before.untracked) and not file.endswith(SOURCE_SUFFIXES):
            return True
        return self._generates and after.files.get(file) == self._before.files.get(file)


def _ignored_kind(file: str) -> str:
    """Group ignored files by their outermost folder, since a build writes many."""
    return digest(f"ignored {file.partition('/')[0]} {PurePath(file).suffix}")


def _with_earlier_work(found: CheckResult, earlier: Iterable[CheckResult | None]) -> CheckResult:
    """Keep what earlier runs learnt and tried on the same code, which a plain check does not repeat."""
    for each in reversed([each for each in earlier if each and each.result == "failed"]):
        work: dict[str, object] = {"culprits": found.culprits or each.culprits, "tried": found.tried or each.tried}
        if not found.tried:
            work["hindrance"] = found.hindrance or each.hindrance
        found = found.model_copy(update=work)
    return found
