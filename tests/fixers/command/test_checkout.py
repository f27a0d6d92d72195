import subprocess

import pytest

from loopd.config.load import load
from loopd.fixers.command.checkout import Checkout
from loopd.patch.editing import edited
from loopd.patch.values import Refused, WholeFile
from loopd.repo.git import Repo
from tests.support import forked
from tests.support.project import PLAIN_CLIENT, Project

TWICE = "def one():\r\n    return 1\r\n\r\n\r\ndef another_with_a_longer_name():\r\n    return 1\r\n"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    forked.start()
    shop = Project(tmp_path_factory.mktemp("source").resolve()).add_shop(PLAIN_CLIENT)
    shop.write("invariants/test_held.py", "from held_cases import CASES\n\n\ndef test_held():\n    assert CASES\n")
    shop.write("invariants/held_cases.py", "CASES = ['zebra']\n")
    shop.write("twice.py", TWICE.encode())
    shop.write("VERSION", "1\n")
    shop.write("server.key", "zebra")
    shop.write("LOOP.md", "zebra")
    shop.write("package.json", "{}")
    shop.append(".gitignore", "*.log\nnode_modules/\n")
    shop.write("node_modules/left/index.js", "")
    (shop.root / "latest").symlink_to("VERSION")
    shop.configure(suite={"hidden": ["invariants/test_held.py"]})
    shop.write("tests/test_open.py", "def test_open():\n    assert True\n")
    shop.write("tests/held/test_more.py", "def test_zebra():\n    assert True\n")
    shop.configure(suites={"unit": {"paths": ["tests"], "hidden": ["tests/held"], "live": False}})
    shop.commit()
    return shop


@pytest.fixture
def checkout(source, tmp_path):
    repo = Repo.around(source.root)
    return Checkout(tmp_path / "shop", repo, load(source.root, source.root), repo.head())


def do(checkout, script):
    return subprocess.run(script, shell=True, cwd=checkout.root, check=True, capture_output=True, text=True).stdout


def test_it_has_the_packages_and_no_hidden_invariant_or_secret_in_its_files_or_objects(checkout):
    everything = do(checkout, "git cat-file --batch-all-objects --batch | strings; find . -type f | xargs grep -I .")
    assert "test_total_includes_shipping" in everything
    assert "zebra" not in everything and "CASES" not in everything
    assert (checkout.root / "node_modules/left/index.js").exists()
    assert do(checkout, "git status --porcelain") == ""
    assert checkout.patch().edits == ()


def test_neither_the_hook_nor_the_server_runs_there(source, checkout):
    hook = source.loopd("hook", stdin='{"session_id": "1"}', cwd=checkout.root / "invariants")
    assert (hook.code, hook.stdout, hook.stderr) == (0, "", "") and not (checkout.root / ".git/loopd").exists()
    assert "Run $LOOPD_CHECK instead" in source.loopd("mcp", cwd=checkout.root).stderr


def test_changes_become_unique_edits_whether_committed_or_not_and_its_git_settings_run_nothing(checkout, tmp_path):
    do(
        checkout,
        "sed -i '$s/1/2/' twice.py && git commit -qam Mend && echo 2 >VERSION && mkdir new && echo a >new/b.py",
    )
    do(checkout, "echo x >debug.log && touch app.py && ln -sf VERSION latest && sed -i 's/$/\\r/' shop.py")
    do(checkout, f"git config core.fsmonitor 'touch {tmp_path}/ran'")

    version, new, edit = checkout.patch().edits

    assert (version, new) == (WholeFile("VERSION", "2\n"), WholeFile("new/b.py", "a\n"))
    assert edited("twice.py", TWICE.encode(), [edit]) == (TWICE[:-3] + "2\r\n").encode()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("git mv shop.py store.py", "deleted or renamed shop.py"),
        ("printf 'a\\0b' >logo.png", "wrote logo.png. A patch holds only text"),
        ("chmod +x shop.py", "changed the mode of shop.py"),
        ("ln -sf shop.py latest", "changed the symbolic link latest"),
        ("ln -sf {tree}/invariants/held_cases.py shop.py", "made a symbolic link or an unreadable file at shop.py"),
        ("rm -r invariants && ln -s {tree}/invariants .", "symbolic link or an unreadable file at invariants"),
        ("rm shop.py && mkfifo shop.py", "a device at shop.py"),
    ],
)
def test_what_no_patch_can_hold_is_refused_by_name(source, checkout, script, reason):
    do(checkout, script.format(tree=source.root))
    with pytest.raises(Refused, match=reason):
        checkout.patch()
