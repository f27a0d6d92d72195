"""`build`, `prepare` and `reset`: what each pass finds, and how often they run."""

import subprocess
import sys

import pytest

from loopd.errors import WillNotStart
from loopd.system import sandbox
from loopd.targets.target import Code
from tests.support.provider import patch

COUNT = "echo >> ~/log/builds"


def building(shop, build, **target):
    shop.append(".gitignore", "dist\nnode_modules\n")
    shop.write("source", "one")
    shop.write("tracked", "stale")
    shop.configure(target={"build": f"{COUNT}; {build}", "writable": ["~/log"], **target})
    (shop.home / "log").mkdir()
    shop.commit()
    return lambda: (shop.home / "log/builds").read_text().count("\n")


@pytest.mark.parametrize(
    ("build", "show", "target", "times"),
    [
        ("mkdir -p dist/empty; cp source dist/$(cat source)", "cat dist/empty/../???", {}, 3),
        ("cp source dist/$(cat source)", "cat dist/*", {"setup": "mkdir dist"}, 3),
        ("cp source tracked; rm shop.py", "cat tracked shop.py 2>&-", {}, 3),
        ("cp source $TMPDIR/out; ln -s $TMPDIR/out out", "cat out", {}, 3),
        ("cp source node_modules/out; touch done", "cat node_modules/out", {"setup": "mkdir node_modules"}, 5),
        ("cp source ~/log/out", "cat ~/log/out", {}, 5),
        ("cp source ~/log/out; touch done", "cat ~/log/out", {"stop": "true"}, 5),
    ],
    ids=["ignored", "kept folder", "tracked", "temporary", "dependencies", "outside", "detached"],
)
def test_each_version_gets_its_own_output(shop, rig, build, show, target, times):
    builds = building(shop, build, **target)
    run = rig()
    patch, trial = run.patched("source", "two"), Code(run.unpatched.commit, {"source": b"six"})
    order = [Code(), run.unpatched, patch, trial, run.unpatched, patch, patch]
    assert [run.run(code, show).text for code in order] == ["one", "one", "two", "six", "one", "two", "two"]
    assert builds() == times + (not sandbox.why_unavailable())  # the first pass builds outside the sandbox


def test_a_stale_or_spoilt_output_never_answers_and_the_users_is_left_alone(shop, rig):
    builds = building(shop, "mkdir dist; cp source dist/out")
    shop.write("dist/out", "stale")
    run = rig()
    assert [run.run(Code(), "cat dist/out; echo spoilt > dist/out").text for _ in range(2)] == ["one", "one"]
    run.run(run.unpatched, "rm -r dist; ln -s ~/shop/dist dist")
    assert run.run(run.unpatched, "cat dist/out").text == "one"
    assert (builds(), shop.read("dist/out")) == (1 + (not sandbox.why_unavailable()), "stale")
    run.target.close()
    assert not list((shop.home / "tmp").rglob(".builds"))


@pytest.mark.parametrize("key", ["target.build", "target.prepare", "data.reset"])
def test_a_failure_is_a_broken_start_with_its_log(shop, rig, key):
    table, name = key.split(".")
    shop.configure(**{table: {name: "echo line 3 is wrong >&2; exit 4"}})
    with pytest.raises(WillNotStart, match=f"{key} exited 4:\nline 3 is wrong"), rig().serve(Code()):
        pass


def test_the_steps_run_in_order_before_each_start_and_never_in_the_users_tree(shop, rig):
    target = {"build": "echo build >> steps", "prepare": "echo prepare $AT >> steps", "env": {"AT": "{port}"}}
    shop.configure(target=target, data={"reset": "echo reset >> steps"})
    run = rig()
    for _ in range(2):
        with run.serve(Code()) as live:
            port = live.environment.url.rpartition(":")[2]
            assert (live.environment.folder / "steps").read_text().split() == ["build", "reset", "prepare", port]
    assert not (shop.root / "steps").exists()


def test_the_first_pass_gets_a_copy_too(shop, rig):
    shop.append(".gitignore", "shop.db\n")
    shop.write("shop.db", "seed")
    shop.configure(target={"copy": ["shop.db"]})
    run = rig()
    assert [run.run(Code(), "cat shop.db; echo row >> shop.db").text for _ in range(2)] == ["seed", "seed"]
    assert shop.read("shop.db") == "seed"


def test_a_green_run_that_uses_none_of_this_pays_for_none_of_it(shop):
    command = [sys.executable, "-X", "importtime", "-P", "-m", "loopd", "check"]
    ran = subprocess.run(command, cwd=shop.root, env=shop.env, capture_output=True, text=True)
    assert (ran.returncode, "loopd.targets.isolation" in ran.stderr) == (0, True)
    assert "psycopg" not in ran.stderr and "_loopd_suite.confine" not in ran.stderr
    assert not list((shop.home / "tmp").glob("loopd-*/*/shop"))


@pytest.mark.slow
def test_a_broken_build_is_bisected_and_proposed_though_it_does_not_fit_in_the_sandbox(shop, provider):
    build = "echo > ~/cache && python -Sm py_compile shop.py"
    shop.configure(target={"build": build, "disposable": True}, loop={"trace": False})
    body = '\n    return "Welcome to the little shop, "'
    shop.use(provider(patch("shop.py", f"def greeting(name){body}", f"def greeting(name):{body}")))
    assert shop.loopd("check").code == 0
    shop.replace("shop.py", "def greeting(name):", "def greeting(name)")
    culprit = shop.commit()
    ran = shop.loopd("run", "--json")
    assert (ran.outcome, culprit in ran.stdout) == ("proposed", True)
    assert ("target.writable" if not sandbox.why_unavailable() else "no sandbox") in shop.read("LOOP.md")
