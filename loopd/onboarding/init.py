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
from loopd.onboarding import databases, node_apps, python_apps, templates
from loopd.onboarding.environment import has_module, install_command
from loopd.onboarding.project import ProjectFiles, TargetSetup
from loopd.repo.git import Repo
from loopd.reports.terminal import Line
from loopd.suites.layout import is_named_as_test
from loopd.text import one_line

_MANIFESTS = ("pyproject.toml", "package.json", "requirements.txt", "manage.py")


def initialise(folder: Path, start: str | None, url: str | None, agents: bool) -> list[Line]:
    """Set the project up, and give the lines that tell the user so."""
    project = ProjectFiles(Repo.around(folder), folder)
    told = start is not None or url is not None
    files: dict[Path, bytes] = {}
    warnings: tuple[str, ...] = ()
    if existing := _existing_config(project, is_a_project=told or any((folder / n).exists() for n in _MANIFESTS)):
        if told:
            raise UserError(f"{existing} already holds loopd's settings.", "Set target.start or target.url there.")
        folder = existing.parent
        opening, steps = f"{existing} already holds loopd's settings, and is left as it is.", []
    else:
        setup = _setup(project, start, url)
        files[folder / "loopd.toml"] = templates.config(setup, project.own_python).encode(errors="replace")
        if not any(is_named_as_test(str(p.relative_to(folder))) for p in folder.glob("invariants/**/test*.py")):
            files[folder / templates.INVARIANT_FILE] = templates.invariant(setup).encode()
        opening = f"Found {setup.found}." if setup.found else "" if told else "Found no service that loopd knows."
        steps, warnings = list(_steps(project, setup)), setup.warnings
    if agents:
        files |= install.changes(folder)
        steps += _agent_steps(project, folder)

    lines = [(one_line(opening, 1000), "bold")] if opening else []
    lines += [(one_line(each, 1000), "green") for each in _write(files, project.folder)]
    lines += [(f"Warning: {one_line(each, 1000)}", "yellow") for each in warnings]
    steps = steps or ["Run `loopd doctor` to check the set-up."]
    return [*lines, ("Next:", "bold"), *((f"  {n}. {one_line(step, 1000)}", "") for n, step in enumerate(steps, 1))]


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
        found = python_apps.recognise(project) or node_apps.recognise(project) or python_apps.recognise_script(project)
        setup = found or setup
    if not setup.start:
        return replace(setup, copied=dict.fromkeys(project.databases(), databases.SQLITE_COPY))
    prepare = python_apps.migration_command(project, setup.start) or node_apps.migration_command(project)
    setup = replace(setup, build=node_apps.build_command(project, setup.start), prepare=prepare)
    return databases.isolate(project, setup)


def _steps(project: ProjectFiles, setup: TargetSetup) -> Iterator[str]:
    if not setup.start and not setup.url:
        yield "In loopd.toml, fill in target.start with the command that starts your service, or else target.url."
        if others := list(dict.fromkeys(map(str, project.subprojects)))[:5]:
            yield f"If the service is in a folder of its own ({', '.join(others)}), run `loopd init` there instead."
    yield from setup.steps
    served_by = re.search(r" -m (uvicorn|flask) |manage\.py'? runserver", setup.start or "")
    if project.venv:
        python = project.venv / "bin" / "python"
        for package in (*([served_by[1] or "django"] if served_by else []), "pytest"):
            if not has_module(python, package):
                yield f"The project's venv lacks {package}: {install_command(python, package, project.folder)}"
    elif served_by:
        yield "There is no venv here, so activate the project's environment, or name its Python in target.start."
    for path in setup.copied:
        if not project.is_ignored(path):
            yield f"Keep {path} out of git, by .gitignore: it changes without your code changing."
    yield "Run `loopd doctor` to check the set-up, then `loopd check`."
    yield "Add invariants to invariants/, and commit them with loopd.toml."
    yield "Decide on `disposable` in loopd.toml. If the service's data is throwaway, true lets loopd fix without a key."
    yield "When an invariant breaks, `loopd run` mends it, or proposes a patch for `loopd apply`."


def _agent_steps(project: ProjectFiles, folder: Path) -> Iterator[str]:
    if not shutil.which("loopd"):
        yield "Put `loopd` on PATH: the hook and the MCP entry call it by that name."
    where = "" if folder == project.root else f" in {folder}"
    yield f"Start Claude Code afresh{where}, and approve the loopd MCP server when it asks."


def _write(files: dict[Path, bytes], cwd: Path) -> list[str]:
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
    return [f"{'Wrote' if old is None else 'Added to'} {os.path.relpath(file, cwd)}" for file, old in before.items()]
