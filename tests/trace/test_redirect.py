import subprocess
import sys
import venv

import pytest

from loopd.trace.redirect import BOOT, redirect

# The shape of the hooks that setuptools and hatch install.
FINDER = """\
import sys
from importlib.util import spec_from_file_location

class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name == "shop":
            return spec_from_file_location(name, {init!r})

sys.meta_path.append(Finder)
"""


@pytest.fixture
def site(bench):
    """The site-packages of a venv inside the tree, which the worktree links to."""
    venv.create(bench.tree / ".venv", symlinks=True)
    (bench.worktree / ".venv").symlink_to(bench.tree / ".venv")
    for root, name in ((bench.tree, "tree"), (bench.worktree, "worktree")):
        bench.write("src/shop/__init__.py", f"PLACE = {name!r}", [root])
        bench.write("src/shop/price.py", f"PLACE = {name!r}", [root])
    bench.write("src/shop/_version.py", "PLACE = 'generated'", [bench.tree])
    return next(bench.tree.glob(".venv/lib/*/site-packages"))


def output(bench, program, python=".venv/bin/python", **env):
    env = redirect({**bench.env, **env}, bench.tree, bench.worktree)
    done = subprocess.run([python, "-c", program], cwd=bench.worktree, env=env, capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout.split()


@pytest.mark.parametrize("install", ["path", "path through a link", "hook", "tree of links"])
def test_an_editable_install_imports_the_worktree(bench, site, install):
    source = bench.tree / "src"
    if install == "hook":
        (site / "finder.py").write_text(FINDER.format(init=str(source / "shop/__init__.py")))
        source = "import finder"
    elif install == "path through a link":
        (bench.tree.parent / "link").symlink_to(bench.tree)
        source = bench.tree.parent / "link/src"
    elif install == "tree of links":
        (bench.tree / "build/shop").mkdir(parents=True)
        for file in source.glob("shop/*.py"):
            (bench.tree / "build/shop" / file.name).symlink_to(file)
        source = bench.tree / "build"
    (site / "shop.pth").write_text(f"{source}\n")
    (site / "library.py").write_text("PLACE = 'venv'")
    program = (
        "import library, shop.price, shop._version as v; print(shop.PLACE, shop.price.PLACE, v.PLACE, library.PLACE)"
    )
    assert output(bench, program) == ["worktree", "worktree", "generated", "venv"]


def test_top_level_modules_that_only_one_side_has(bench, site):
    (site / "shop.pth").write_text(f"{bench.tree / 'src'}\n")
    bench.write("src/ignored.py", "print('ignored')", [bench.tree])
    bench.write("src/since_deleted.py", "print('old')", [bench.worktree])
    assert output(bench, "import ignored, since_deleted") == ["ignored", "old"]


def test_the_users_sitecustomize_still_runs(bench, python):
    bench.write("tools/sitecustomize.py", "print('theirs')\nMARK = 'kept'")
    program = "import sitecustomize; print(sitecustomize.MARK)"
    assert output(bench, program, python, PYTHONPATH=str(bench.tree / "tools")) == ["theirs", "kept"]


def test_a_missing_module_is_still_missing(bench):
    program = "from importlib.util import find_spec; print(find_spec('absent'), find_spec('json.absent'))"
    assert output(bench, program, sys.executable) == ["None", "None"]


def test_redirecting_twice_changes_nothing(bench):
    once = redirect({"PYTHONPATH": "lib"}, bench.tree, bench.worktree)
    assert once["PYTHONPATH"] == f"{BOOT}:lib"
    assert redirect(once, bench.tree, bench.worktree) == once
