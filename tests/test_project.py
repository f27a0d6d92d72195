"""The project's own shape: its layers, its manual and its package."""

import ast
import re
import subprocess
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from docs import generate

ROOT = Path(__file__).parents[1]
ENTRY_POINTS = {"__init__", "__main__", "testing"}
PAGES = ("README.md", "CONTRIBUTING.md", "CHANGELOG.md", "docs/**/*.md", "examples/*/README.md", "bench/README.md")
MANUAL = sorted(page for pattern in PAGES for page in ROOT.glob(pattern))


def layers():
    """Each folder's row in the table of CONTRIBUTING.md."""
    table = (ROOT / "CONTRIBUTING.md").read_text().partition("\n## The layers\n")[2].partition("\n## ")[0]
    rows = [line.split("|")[1] for line in table.splitlines() if line.startswith("| `")]
    return {name: depth for depth, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}


def module_of(file):
    return ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


@cache
def source():
    """The parsed modules of the package, but for the example service."""
    files = (file for file in (ROOT / "loopd").rglob("*.py") if "market" not in file.parts)
    return {module_of(file): ast.parse(file.read_text()) for file in files}


def imported_by(module):
    for node in ast.walk(source()[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in source() else node.module for name in names)


def folder_of(module):
    return [*module.split("."), "__init__"][1]


def test_imports_point_one_way():
    depth, upward = layers(), []
    for module in source():
        if (own := folder_of(module)) not in ENTRY_POINTS:
            assert own in depth, f"{own} has no row in CONTRIBUTING.md"
            others = {folder_of(each) for each in imported_by(module) if each.startswith("loopd.")}
            upward += [(module, other) for other in others - {own} if depth[other] <= depth[own]]
    assert upward == []


def test_no_import_is_part_of_a_cycle():
    graph = {module: set(imported_by(module)) & source().keys() for module in source()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


@pytest.mark.parametrize(
    ("library", "home"),
    [
        ("git", "repo"),
        ("subprocess", "system"),
        ("fcntl", "system"),
        ("ast", "languages"),
        ("tree_sitter", "languages"),
        ("charset_normalizer", "text"),
        ("structlog", "reports"),
        ("rich", "reports"),
    ],
)
def test_one_place_uses_each_library(library, home):
    users = {
        folder_of(module) for module in source() if library in {each.split(".")[0] for each in imported_by(module)}
    }
    assert users - {"probes"} == {home}


def test_only_the_targets_ask_what_kind_a_target_is():
    def conditions(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.If | ast.IfExp):
                yield ast.unparse(node.test)

    asking = [
        module
        for module, tree in source().items()
        if folder_of(module) not in ("targets", "config")
        if any(re.search(r"\btarget\.(start|deploy|reload)\b", each) for each in conditions(tree))
    ]
    assert asking == []


def test_only_one_module_asks_what_is_hidden():
    """The suites set the mark. Elsewhere it may only be copied, as in `hidden=result.hidden`."""
    asking = set()
    for module, tree in source().items():
        copies = {node.value for node in ast.walk(tree) if isinstance(node, ast.keyword) and node.arg == "hidden"}
        reads = {node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and node.attr == "hidden"}
        if reads - copies and folder_of(module) != "suites":
            asking.add(module)
    assert asking == {"loopd.hidden"}


def packages_imported(file):
    nodes = list(ast.walk(ast.parse(file.read_text())))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return {module.split(".")[0] for module in modules}


def test_the_benchmarks_know_only_the_command_line():
    files = [file for file in ROOT.glob("bench/**/*.py") if not file.is_relative_to(ROOT / "bench/data")]
    assert [file.name for file in files if packages_imported(file) & {"loopd", "tests"}] == []


def test_only_their_own_test_imports_the_benchmarks():
    users = [file.name for file in ROOT.glob("tests*/**/*.py") if "bench" in packages_imported(file)]
    assert users == ["test_bench.py"]


def test_a_class_name_belongs_to_one_class():
    names = Counter(
        node.name for tree in source().values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)
    )
    assert [name for name, times in names.items() if times > 1] == []


def test_help_imports_no_command(project):
    ran = project.loopd("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"git", "pydantic", "structlog"}


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], path


def test_the_source_names_only_pages_that_exist():
    named = {page for tree in source().values() for page in re.findall(r"\bdocs/[\w/-]+\.md", ast.dump(tree))}
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_no_pattern_repeats_a_group_possessively():
    """Early releases of Python 3.11, such as Debian 12's, match those wrongly. An atomic group does the same job."""
    possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")
    found = [
        (module, node.lineno)
        for module, tree in source().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and possessive.search(str(node.value))
    ]
    assert found == []


def test_the_reference_is_current():
    stale = [path.name for path, text in generate.files().items() if path.read_text() != text]
    assert stale == [], "Run `make docs`."


@pytest.mark.parametrize(("typed", "offered"), [("loopd ch", "check"), ("loopd run --prop", "--propose")])
def test_bash_completes(project, typed, offered):
    script = f"""eval "$(_LOOPD_COMPLETE=bash_source loopd)"
    COMP_WORDS=({typed}); COMP_CWORD={typed.count(" ")}; _loopd_completion loopd; echo "${{COMPREPLY[@]}}" """
    done = subprocess.run(["bash", "-c", script], env=project.env, capture_output=True, text=True)
    assert done.stdout.split() == [offered], done.stderr
