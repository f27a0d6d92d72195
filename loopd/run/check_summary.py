"""Hash a check's code and settings, and summarise its findings. A run stores these for `loopd status`."""

import hashlib
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from loopd import hidden
from loopd.config.load import BASELINE_FILE, Settings
from loopd.repo.snapshot import SOURCE_SUFFIXES
from loopd.reports import next_steps, words
from loopd.results import START
from loopd.state import events as e
from loopd.state.check_log import BreakingCommit, Broken, CheckResult, FailedTry
from loopd.state.record import Record
from loopd.suites.selecting import files_of
from loopd.text import last_lines, one_line

MOST_LISTED = 10
MAX_LOG_CHARS = 4000
NOT_STARTED = "not-started"  # the topic of a note
_JUDGING = {"target", "data", "suite", "suites", "commands"}  # the tables of the config that can change a verdict


def code_digest(files: Mapping[str, str], apart: Iterable[str]) -> str:
    prefixes = tuple(f"{folder}/" for folder in apart)
    rows = [row for row in files.items() if not row[0].startswith(prefixes)] if prefixes else files.items()
    return digest("\0".join(sorted(map("\0".join, rows))))


def settings_digest(settings: Settings, files: Mapping[str, str]) -> str:
    """Hash the inputs of a verdict that git may not track: the config, env files, baseline and invariants."""
    paths = [*settings.root.glob(".env*"), *settings.project.glob(".env*"), settings.project / BASELINE_FILE]
    for place in files_of(hidden.all_paths(settings.config), settings.project):
        name, path = settings.from_root(place), settings.project / place
        if name != "." and name not in files and not any(file.startswith(f"{name}/") for file in files):
            paths += [path, *(each for each in path.rglob("*") if each.name.endswith(SOURCE_SUFFIXES))]
    unseen = sorted({path for path in paths if os.path.relpath(path, settings.root) not in files})
    config = settings.config.model_dump(include=_JUDGING, exclude_defaults=True)
    file = config_file(settings) or None
    return digest(ascii((file, config, [(path.name, data) for path in unseen if (data := _read(path))])))


def config_file(settings: Settings) -> str:
    return os.path.relpath(settings.file.resolve(), settings.root) if settings.file else ""


def config_flag(settings: Settings) -> str:
    """Name the config in a command, unless loopd would find that very file from here."""
    file = settings.file
    usual = settings.project / ("loopd.toml" if (settings.project / "loopd.toml").exists() else "pyproject.toml")
    if file is None or (file.resolve() == usual.resolve() and Path.cwd().resolve() == settings.project):
        return ""
    return f" --config {shlex.quote(str(file))}"


def result_of(record: Record, settings: Settings) -> CheckResult:
    """Summarise what a run found, whether it finished or not."""
    shown = hidden.for_agents(record, settings)
    end = shown.end
    broken = [
        each
        for each, original in zip(end.findings, record.end.findings, strict=True)
        if each.verdict == "failed" or (each.verdict == "flaky" and settings.config.suite_of(original.id).fail_on_flaky)
        if each.blocking or each.id == START
    ]
    held = end.outcome in ("green", "fixed")
    return CheckResult(
        result="held" if held else "failed" if broken else "unjudged",
        outcome=end.outcome,
        at=end.at,
        tally=words.tally(end.findings),
        message=_without_its_log(end.message),
        log=last_lines(words.quoted_log(end.message))[-MAX_LOG_CHARS:],
        hindrance=None if held else next_steps.hindrance_of(shown),
        only_drafts_fail=next_steps.only_drafts_fail(shown),
        routes=end.routes,
        total=len(end.findings),
        failing=len(broken),
        excused=sum(not each.blocking and each.verdict in ("failed", "infra", "timeout") for each in end.findings),
        broken=_listed(broken),
        flaky=_listed([each for each in end.findings if each.verdict == "flaky"]),
        down=not held and _found_it_down(record),
        culprits=tuple(dict.fromkeys(_culprits(record, {each.id for each in broken})))[:MOST_LISTED],
        tried=() if held else tuple(_tried(shown))[-MOST_LISTED:],
    )


def _listed(findings: Sequence[e.Finding]) -> tuple[Broken, ...]:
    return tuple(Broken(id=one_line(each.id), message=words.gist(each.message)) for each in findings[:MOST_LISTED])


def _found_it_down(record: Record) -> bool:
    verdicts = {each.verdict for each in record.end.findings}
    if verdicts & {"infra", "timeout"} or any(note.topic == NOT_STARTED for note in record.all(e.Noted)):
        return True
    return record.end.outcome == "inconclusive" and not verdicts


def _culprits(record: Record, broken: set[str]) -> Iterator[BreakingCommit]:
    for found in record.all(e.CulpritFound):
        if broken.intersection(found.invariants):
            yield BreakingCommit(commit=found.commit, subject=one_line(found.subject))


def _tried(record: Record) -> Iterator[FailedTry]:
    run_id, patches = record.start.run_id, {patch.tried.number: patch.tried for patch in record.patches}
    for event in record.events:
        if isinstance(event, e.ProviderTried) and event.result not in ("patch", "asked", "trial", "retry"):
            reason = words.RESULTS[event.result] + (f": {event.reason}" if event.reason else "")
            yield FailedTry(run_id=run_id, provider=event.provider, reason=one_line(reason))
        elif isinstance(event, e.PatchSettled) and event.status == "reverted" and (patch := patches.get(event.number)):
            reason = one_line(f"was reverted: {event.reason}")
            yield FailedTry(run_id=run_id, provider=patch.provider, patch=one_line(patch.message), reason=reason)


def _without_its_log(message: str) -> str:
    """Put a message on one line, with only the last line of any log that it quotes."""
    log = words.quoted_log(message)
    return one_line(f"{words.gist(message)} {message.partition(log)[2]}" if log else message, 900)


def _read(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes() if path.is_file() else b""
    return b""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:24]
