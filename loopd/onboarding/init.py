"""`loopd init` works out everything first, so that a refusal changes nothing, and then writes it."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from loopd.agents import install
from loopd.config.load import read_text
from loopd.config.schema import TargetConfig
from loopd.errors import UserError
from loopd.onboarding import databases, go_apps, node_apps, python_apps, templates
from loopd.onboarding.adoption import AdoptedSuite, adopt
from loopd.onboarding.environment import has_module, install_command
from loopd.onboarding.project import ProjectFiles, TargetSetup
from loopd.repo.git import Repo
from loopd.reports.init import InitReport
from loopd.suites.layout import is_named_as_test

_MANIFESTS = ("pyproject.toml", "package.json", "requirements.txt", "manage.py", "go.mod")
_SERVED_BY = re.compile(r" -m (uvicorn|flask) |manage\.py'? runserver")


def initialise(folder: Path, start: str | None, url: str | None, agents: bool, disposable: bool = False) -> InitReport:
    """Set the project up."""
    project = ProjectFiles(Repo.around(folder), folder)
    told = start is not None or url is not None or disposable
    files: dict[Path, bytes] = {}
    if existing := _existing_config(project, is_a_project=told or any((folder / n).exists() for n in _MANIFESTS)):
        if told:
            remedy = "Set target.start, target.url or target.disposable there."
            raise UserError(f"{existing} already holds loopd's settings.", remedy)
        folder = existing.parent
        done = InitReport(existing=str(existing))
    else:
        files, done = _plan(project, replace(_setup(project, start, url), disposable=disposable))
    agent_steps = []
    if agents:
        files |= install.changes(folder)
        agent_steps = list(_agent_steps(project, folder))
    return done._replace(agent_steps=agent_steps, written=_write(files, project.folder))


def _plan(project: ProjectFiles, setup: TargetSetup) -> tuple[dict[Path, bytes], InitReport]:
    """Work out the files of a new set-up, and what to say of them."""
    adopted, notes = adopt(project, setup.url)
    suite, files = adopted or AdoptedSuite("", ()), {}
    has_own = any(is_named_as_test(path.name) for path in project.folder.glob("invariants/**/test*.py"))
    has_folder = any((project.folder / path).is_dir() for path in suite.paths)
    if not suite.command and not has_folder and not (adopted and has_own):  # drafts need a folder
        suite = replace(suite, paths=(*suite.paths, "invariants"))
        if has_own:  # they were written for loopd, so they stay in the suite, but init does not run them
            notes = [re.sub(r"^(invariants/\S+\.py) is left out, since it", r"\1", note) for note in notes]
        else:
            files[project.folder / templates.INVARIANT_FILE] = templates.invariant(setup).encode()
    config = templates.config(setup, suite, project.own_python).encode(errors="replace")

    obstacles = list(_obstacles(project, setup, suite))
    report = InitReport(
        found=[each for each in (setup.found, suite.found) if each],
        has_service=bool(setup.start or setup.url),
        warnings=setup.warnings,
        notes=notes,
        steps=[*obstacles, *_advice(project, setup)],
        tests="none" if not adopted else "may-write" if not setup.disposable else "blocked" if obstacles else "ready",
        may_start=bool(setup.start) and not obstacles,
    )
    return {project.folder / "loopd.toml": config, **files}, report


def _existing_config(project: ProjectFiles, is_a_project: bool) -> Path | None:
    """Find a config here or further up, unless this folder is a project of its own in a monorepo."""
    for place in (project.folder, *project.folder.parents):
        if os.path.lexists(place / "loopd.toml"):
            return place / "loopd.toml"
        shared = place / "pyproject.toml"
        if shared.is_file() and re.search(r"^\s*\[?\s*tool\.loopd\s*[.\]=]", read_text(shared), re.MULTILINE):
            return shared
        if is_a_project or place == project.root:
            break
    return None


def _setup(project: ProjectFiles, start: str | None, url: str | None) -> TargetSetup:
    if url is not None:
        try:
            return TargetSetup(url=TargetConfig(url=url).url)
        except ValidationError:
            raise UserError("--target-url is not a URL.", "Give one such as http://127.0.0.1:8000.") from None
    if start is not None and not start.strip():
        raise UserError("--start is empty.", 'Give a command, such as --start "python app.py --port {port}".')
    setup = TargetSetup(start=start)
    if not start:
        found = python_apps.recognise(project) or go_apps.recognise(project) or node_apps.recognise(project)
        setup = found or python_apps.recognise_script(project) or setup
    if not setup.start:
        return replace(setup, copied=dict.fromkeys(project.databases(), databases.SQLITE_COPY))
    prepare = python_apps.migration_command(project, setup.start) or node_apps.migration_command(project)
    setup = replace(setup, build=setup.build or node_apps.build_command(project, setup.start), prepare=prepare)
    return databases.isolate(project, setup)


def _obstacles(project: ProjectFiles, setup: TargetSetup, suite: AdoptedSuite) -> Iterator[str]:
    """List the steps without which the suite cannot run."""
    if not setup.start and not setup.url:
        yield "In loopd.toml, fill in target.start with the command that starts your service, or else target.url."
        if others := list(dict.fromkeys(map(str, project.subprojects)))[:5]:
            yield f"If the service is in a folder of its own ({', '.join(others)}), run `loopd init` there instead."
    if suite.install:
        yield f"Install the test runner: {suite.install}"
    served_by = _SERVED_BY.search(setup.start or "")
    if project.venv:
        python = project.venv / "bin" / "python"
        for package in (*([served_by[1] or "django"] if served_by else []), *([] if suite.command else ["pytest"])):
            if not has_module(python, package):
                yield f"The project's venv lacks {package}: {install_command(python, package, project.folder)}"


def _advice(project: ProjectFiles, setup: TargetSetup) -> Iterator[str]:
    yield from setup.steps
    if not project.venv and _SERVED_BY.search(setup.start or ""):
        yield "There is no venv here, so activate the project's environment, or name its Python in target.start."
    for path in setup.copied:
        if not project.is_ignored(path):
            yield f"Keep {path} out of git, by .gitignore: it changes without your code changing."
    if not setup.disposable:
        yield (
            "If the service's data is throwaway and its calls cost nothing, set `disposable = true` in loopd.toml. "
            "That unlocks drafts that write, bisect, fixes with no model, `loopd diff` and `loopd strength`."
        )


def _agent_steps(project: ProjectFiles, folder: Path) -> Iterator[str]:
    if not shutil.which("loopd"):
        yield "Put `loopd` on PATH: the hook and the MCP entry call it by that name."
    where = "" if folder == project.root else f" in {folder}"
    yield f"Start Claude Code or Codex afresh{where}, and trust the folder and the loopd MCP server when it asks."


def _write(files: dict[Path, bytes], cwd: Path) -> list[tuple[str, bool]]:
    """Write all the files or none. They are written in place, so that a file keeps its mode and its links."""
    before: dict[Path, bytes | None] = {}
    made: list[Path] = []
    try:
        for path, content in files.items():
            for parent in reversed([parent for parent in path.parents if not parent.exists()]):
                parent.mkdir()
                made.append(parent)
            old = path.read_bytes() if path.exists() else None
            with path.open("xb" if old is None else "wb") as stream:
                before[path] = old
                stream.write(content)
    except OSError as error:
        for written, old in before.items():
            if old is None:
                written.unlink()
            else:
                written.write_bytes(old)
        for parent in reversed(made):
            parent.rmdir()
        raise UserError(f"Cannot write {path}: {error.strerror}.", "Mend that. Nothing was changed.") from None
    return [(os.path.relpath(file, cwd), old is None) for file, old in before.items()]
