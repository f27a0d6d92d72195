"""`loopd init` works out everything first, so that a refusal changes nothing, and then writes it."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from loopd.agents import install
from loopd.config.load import read_text
from loopd.config.schema import TargetConfig
from loopd.errors import UserError
from loopd.onboarding import go_apps, node_apps, own_tests, plan, python_apps, templates, trial
from loopd.onboarding.adoption import AdoptedSuite, adopt
from loopd.onboarding.environment import has_module, install_command
from loopd.onboarding.project import ProjectFiles, TargetSetup
from loopd.onboarding.setup_finder import SetupFinder
from loopd.repo.git import Repo
from loopd.reports.init import InitReport, TestsState
from loopd.suites.layout import is_named_as_test

_MANIFESTS = ("pyproject.toml", "package.json", "requirements.txt", "manage.py", "go.mod")
_SERVED_BY = re.compile(r" -m (uvicorn|flask) |manage\.py'? runserver")


def initialise(
    folder: Path,
    start: str | None,
    url: str | None,
    agents: bool,
    disposable: bool = False,
    announce: Callable[[str], None] | None = None,
) -> InitReport:
    """Set the project up. Its code is tried only if there is a way to `announce` that."""
    project = ProjectFiles(Repo.around(folder), folder)
    told = start is not None or url is not None or disposable
    files: dict[Path, bytes] = {}
    is_a_project = told or any((folder / name).exists() for name in _MANIFESTS)
    chosen, others = (project, []) if start or url else own_tests.project_with_the_tests(project)
    if existing := _existing_config(project, is_a_project) or (
        chosen is not project and _existing_config(chosen, True)
    ):
        if told:
            remedy = "Set target.start, target.url or target.disposable there."
            raise UserError(f"{existing} already holds loopd's settings.", remedy)
        folder = min(folder, existing.parent)
        done = InitReport(existing=str(existing))
    else:
        if agents:
            install.changes(folder)  # which may refuse, and is quicker than the trials
        files, done = _plan(chosen, replace(_setup(chosen, start, url), disposable=disposable), announce)
        notes = [f"{name} is a project with tests of its own. Run `loopd init` there too." for name in others]
        done = done._replace(notes=[*notes, *done.notes], folder=chosen.folder)
    agent_steps = []
    if agents:
        files |= install.changes(folder)
        agent_steps = list(_agent_steps(project, folder))
    return done._replace(agent_steps=agent_steps, written=_write(files, project.folder))


def _plan(
    project: ProjectFiles, setup: TargetSetup, announce: Callable[[str], None] | None
) -> tuple[dict[Path, bytes], InitReport]:
    """Work out the files of a new set-up, and what to say of them."""
    adopted = adopt(project, setup.url)
    own = own_tests.find(project, adopted.files)
    has_invariants = any(is_named_as_test(path.name) for path in project.folder.glob("invariants/**/test*.py"))
    lacking = [*_lacks_packages(project, setup, adopted.suites), *filter(None, (s.install for s in adopted.suites))]
    why_not = trial.why_no_trials()
    chosen = plan.make(
        project,
        setup,
        [] if lacking else adopted.suites,
        own,
        SetupFinder(project, announce) if announce and not why_not else why_not or "no trial was asked for",
        service_is_needed=bool(adopted.suites or has_invariants or setup.url or (setup.start and not setup.found)),
        service_is_installed=not any(_lacks_packages(project, setup, None)),
    )
    has_service = bool(setup.start or setup.url)
    live, notes, files = adopted.suites, adopted.notes, {}
    # A first invariant would make a run green while the project's own tests are left out.
    if live or has_invariants or not own:
        live, needs_first = _with_a_folder(project, live, has_invariants)
        if needs_first:
            files[project.folder / templates.INVARIANT_FILE] = templates.invariant(chosen.setup).encode()
        elif has_invariants:  # they were written for loopd, so they stay in the suite, but init does not run them
            notes = [re.sub(r"^(invariants/\S+\.py) is left out, since it", r"\1", note) for note in notes]
    text = templates.config(chosen.setup, [*live, *chosen.own], project.own_python, chosen.held_back, chosen.serves)

    obstacles = list(_obstacles(project, setup, adopted.suites)) if live else []
    has_run = len(chosen.runs) == len(chosen.own) + bool(adopted.suites)
    report = InitReport(
        found=[each for each in (setup.found, *(suite.found for suite in adopted.suites)) if each],
        has_service=has_service or bool(own),
        results=chosen.results,
        warnings=chosen.warnings,
        notes=notes,
        steps=[*obstacles, *_advice(project, chosen)],
        tests=_state_of_tests(chosen, bool(adopted.suites), has_run, bool(obstacles)),
        needs_advice=bool(setup.start and chosen.serves) and not obstacles and _lacks_a_cause(chosen.service),
    )
    return {project.folder / "loopd.toml": text.encode(errors="replace"), **files}, report


def _with_a_folder(
    project: ProjectFiles, live: list[AdoptedSuite], has_invariants: bool
) -> tuple[list[AdoptedSuite], bool]:
    """Give drafts a folder, unless another runner has the live tests, and tell whether it needs a first invariant."""
    first, *rest = live or [AdoptedSuite("", ())]
    has_folder = any((project.folder / path).is_dir() for path in first.paths)
    if first.command or has_folder or (live and has_invariants):
        return live, False
    return [replace(first, paths=(*first.paths, "invariants")), *rest], not has_invariants


def _state_of_tests(chosen: plan.InitPlan, has_live: bool, has_run: bool, is_blocked: bool) -> TestsState | None:
    if not has_live and not chosen.own:
        return None if chosen.held_back else "none"
    if has_run:
        return "failing" if any(run.failures for run in chosen.runs) else "passing"
    return "may-write" if not chosen.setup.disposable else "blocked" if is_blocked else "ready"


def _lacks_a_cause(service: trial.Seen | None) -> bool:
    """Tell whether more trials may find what the service needs of the sandbox."""
    return service is None or not (service.works or service.reached_out)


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
    prepare = python_apps.migration_command(project, setup.start or "") or node_apps.migration_command(project)
    build = setup.build or (node_apps.build_command(project, setup.start) if setup.start else None)
    return replace(setup, build=build, prepare=prepare).copying(project.databases())


def _obstacles(project: ProjectFiles, setup: TargetSetup, live: Sequence[AdoptedSuite]) -> Iterator[str]:
    """List the steps without which the live suites cannot run."""
    if not setup.start and not setup.url:
        yield "In loopd.toml, fill in target.start with the command that starts your service, or else target.url."
        if others := list(dict.fromkeys(map(str, project.subprojects)))[:5]:
            yield f"If the service is in a folder of its own ({', '.join(others)}), run `loopd init` there instead."
    yield from (f"Install the test runner: {suite.install}" for suite in live if suite.install)
    yield from _lacks_packages(project, setup, live)


def _lacks_packages(project: ProjectFiles, setup: TargetSetup, live: Sequence[AdoptedSuite] | None) -> Iterator[str]:
    """Say what the venv lacks for the service, and for the live suites if they are given."""
    served_by = _SERVED_BY.search(setup.start or "")
    needs_pytest = live is not None and not (live and live[0].command)
    if project.venv:
        python = project.venv / "bin" / "python"
        for package in (*([served_by[1] or "django"] if served_by else []), *["pytest"] * needs_pytest):
            if not has_module(python, package):
                yield f"The project's venv lacks {package}: {install_command(python, package, project.folder)}"


def _advice(project: ProjectFiles, chosen: plan.InitPlan) -> Iterator[str]:
    setup = chosen.setup
    yield from (*(setup.database.steps if setup.database else ()), *setup.steps)
    if chosen.service is None and not project.venv and _SERVED_BY.search(setup.start or ""):
        yield "There is no venv here, so activate the project's environment, or name its Python in target.start."
    for path in setup.copied:
        if not project.is_ignored(path):
            yield f"Keep {path} out of git, by .gitignore: it changes without your code changing."
    if chosen.service and chosen.service.left_its_database_alone and not (chosen.own or chosen.held_back):
        yield "Add an invariant that uses the database. Until one does, a pass cannot show that it is isolated."
    if chosen.own and chosen.service and chosen.service.works and not chosen.service.verdicts:
        yield "To judge the running service too, run `loopd draft`, or write tests in invariants/."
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
