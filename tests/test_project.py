"""The project's own shape: its layers, its manual and its package."""

import ast
import re
import subprocess
from pathlib import Path

import pytest

from loopd.cli import COMMANDS, cli

ROOT = Path(__file__).parents[1]
ENTRY_POINTS = {"__init__", "__main__", "testing"}
MANUAL = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md"), ROOT / "bench/README.md"]


def layers():
    """Each folder's row in the table of docs/architecture.md."""
    table = (ROOT / "docs/architecture.md").read_text().partition("\n## ")[0]
    rows = [line.split("|")[1] for line in table.splitlines() if line.startswith("| `")]
    return {name: depth for depth, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text())):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{name}" for name in names]
        yield from (name.split(".")[1] for name in names if name.startswith("loopd.") and name != "loopd.__version__")


def test_imports_point_one_way():
    depth, upward = layers(), []
    for file in (ROOT / "loopd").rglob("*.py"):
        own = file.relative_to(ROOT).parts[1].removesuffix(".py")
        if own not in ENTRY_POINTS:
            assert own in depth, f"{own} has no row in docs/architecture.md"
            upward += [(file, other) for other in imported_by(file) if other != own and depth[other] <= depth[own]]
    assert upward == []


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], path


def test_the_manual_names_every_command_and_flag():
    manual = "".join(page.read_text() for page in MANUAL)
    for name in COMMANDS:
        assert f"loopd {name}" in manual
        flags = [flag for each in cli.get_command(None, name).params for flag in each.opts if flag.startswith("-")]
        assert [flag for flag in flags if not re.search(rf"{flag}\b", manual)] == [], name


@pytest.mark.parametrize(("typed", "offered"), [("loopd ch", "check"), ("loopd run --prop", "--propose")])
def test_bash_completes(project, typed, offered):
    script = f"""eval "$(_LOOPD_COMPLETE=bash_source loopd)"
    COMP_WORDS=({typed}); COMP_CWORD={typed.count(" ")}; _loopd_completion loopd; echo "${{COMPREPLY[@]}}" """
    done = subprocess.run(["bash", "-c", script], env=project.env, capture_output=True, text=True)
    assert done.stdout.split() == [offered], done.stderr
