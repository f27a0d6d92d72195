"""Odd files and odd places, from the reply to the landed commit."""

import os
import py_compile
import subprocess
import sys

import pytest

from tests.support.patches import FIX
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, Project
from tests.support.provider import patch

pytestmark = pytest.mark.no_reruns

OLD, NEW = (
    "the first line of an anchor\nand its second: old",
    "the first line of an anchor\nand its second: $& \\1 {port}",
)
ODD_FILES = {
    "bom.txt": b"\xef\xbb\xbf%s\n",
    "latin.txt": b"caf\xe9\n%s\n",
    "tabs.txt": b"\tone\t\n%s\n\t\ttwo\n",
    "unended.txt": b"%s",
    "tool.sh": b"#!/bin/sh\n%s\n",
    "[id].txt": b"%s\n",
    "HEAD": b"%s\n",
    "café.txt": b"%s\n",
}


def test_every_byte_and_mode_outside_the_edits_stays(tmp_path, provider):
    project = Project(tmp_path.resolve(), "my shop").add_shop()
    for name, form in {**ODD_FILES, "i.txt": b"%s\n"}.items():
        project.write(name, form % OLD.encode(), executable=name == "tool.sh")
    project.break_total()
    project.append("i.txt", "an edit of the user's, in a file that [id].txt matches as a pattern\n")
    edits = [{"file": name, "old_string": OLD, "new_string": NEW} for name in ODD_FILES]
    project.use(provider({"edits": [*edits, {"file": "shop.py", "old_string": BAD_TOTAL, "new_string": GOOD_TOTAL}]}))

    assert project.loopd("run", "--json").statuses == ["landed"]
    for name, form in ODD_FILES.items():
        assert (project.root / name).read_bytes() == form % NEW.encode()
    assert os.access(project.root / "tool.sh", os.X_OK)
    assert project.git("ls-tree", "HEAD", "tool.sh").startswith("100755")
    assert project.git("status", "--porcelain") == " M i.txt"


@pytest.mark.parametrize(
    ("autocrlf", "stored_as"), [("false", "false"), ("true", "true"), ("input", "input"), ("true", "false")]
)
@pytest.mark.slow
def test_a_crlf_file_keeps_its_endings_and_gets_a_one_line_diff(shop, provider, autocrlf, stored_as):
    good = (shop.root / "shop.py").read_bytes().replace(b"\n", b"\r\n")
    shop.git("config", "core.autocrlf", stored_as)
    shop.write("shop.py", good)
    shop.break_total()
    shop.git("config", "core.autocrlf", autocrlf)
    head = "def total(price, quantity):\n"
    shop.use(provider(patch("shop.py", head + BAD_TOTAL, head + GOOD_TOTAL)))
    ran = shop.loopd("run", "--json")

    assert ran.statuses == ["landed"]
    assert (shop.root / "shop.py").read_bytes() == good
    assert shop.git("show", "--numstat", "--format=", ran.json["patches"][0]["commit"]) == "1\t1\tshop.py"
    assert shop.git("status", "--porcelain") == ""


def test_stale_bytecode_in_the_users_tree_is_not_trusted(shop):
    source = shop.root / "shop.py"
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    was = source.stat()
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
    os.utime(source, ns=(was.st_atime_ns, was.st_mtime_ns))
    plain = subprocess.run(
        [sys.executable, "-Bc", "import shop; print(shop.total(7, 2))"], cwd=shop.root, capture_output=True
    )

    assert plain.stdout == b"19\n"  # Python itself is fooled
    assert shop.loopd("check", "--json").outcome == "red"


def test_a_service_in_a_subfolder_installed_in_editable_mode(project, provider):
    """Its .pth file names the user's tree, and its ignored venv and .env must reach the worktree."""
    project.add_shop()
    service = project.root / "services" / "shop"
    (service / "src").mkdir(parents=True)
    for name in ("app.py", "invariants", "loopd.toml"):
        (project.root / name).rename(service / name)
    project.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
    project.append("shop.py", "\nassert open('.env').read() == 'COLOUR=blue\\n' or 'loopd-' not in __file__\n")
    (project.root / "shop.py").rename(service / "src" / "shop.py")
    project.append(".gitignore", ".venv/\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", service / ".venv"], check=True)
    (next(service.glob(".venv/lib/*/site-packages")) / "shop.pth").write_text(f"{service / 'src'}\n")
    (service / ".env").write_text("COLOUR=blue\nOPENAI_API_KEY=not-for-the-service\n")
    model = provider({**FIX, "file": "services/shop/src/shop.py"})
    project.configure(
        target={"start": ".venv/bin/python app.py"},
        suite={"python": sys.executable},
        providers={"p": model.table()},
        fixer={"order": ["p"]},
    )
    (project.root / "loopd.toml").replace(service / "loopd.toml")
    project.commit()
    ran = project.loopd("run", "--json", cwd=service / "src")

    assert (ran.outcome, ran.json["patches"][0]["files"]) == ("fixed", ["services/shop/src/shop.py"])
    assert (service / "LOOP.md").exists()
    assert project.git("status", "--porcelain") == ""


def test_a_service_that_runs_some_other_copy_gets_one_patch_and_a_clear_error(broken, provider):
    for name in ("app.py", "shop.py"):
        broken.write(f"../installed/{name}", (broken.root / name).read_bytes())
    model = provider(FIX)
    broken.configure(target={"readable": ["~/installed"]})
    broken.configure(target={"start": f"python {broken.home}/installed/app.py"}, loop={"trace": False})
    broken.use(model)
    ran = broken.loopd("run", "--json")

    assert (ran.code, len(model.requests)) == (2, 1)
    assert "does not load shop.py from the scratch worktree" in ran.stderr
