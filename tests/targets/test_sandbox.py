"""Where code in the scratch worktree may write, and who may switch that off."""

import pytest

from loopd.errors import UserError, WillNotStart
from loopd.system import sandbox
from loopd.targets.target import Code
from tests.support.project import BAD_TOTAL, GOOD_TOTAL
from tests.support.provider import patch
from tests.support.servers import get

needs_landlock = pytest.mark.skipif(bool(sandbox.why_unavailable()), reason="this system has no Landlock")


@needs_landlock
def test_only_the_worktree_its_tmpdir_and_writable_can_be_written(shop, rig):
    shop.write("data/rows", "mine")
    shop.write("../one-file", "")
    shop.append(".gitignore", "data\n")
    shop.configure(target={"writable": ["~/.cache/app", "~/one-file"], "link": ["data"]})
    run = rig()
    allowed = [
        "mkdir a b && touch a/x && mv a/x b/ && ln b/x a/y && rm -r a b",
        'touch "$TMPDIR/left" ~/.cache/app/x && echo x > ~/one-file',
        "echo x > /dev/null && echo x > /dev/stderr && echo x > /dev/stdout",
        "python -Sc 'import multiprocessing, os; multiprocessing.Lock(); os.openpty()'",
    ]
    refused = ["echo > ~/x", "mkdir ~/.cache/other", "touch ~/tmp/x", "touch ../x", "echo x >> data/rows"]
    refused += [f"{verb} ~/shop/shop.py" for verb in ("rm", "truncate -s 0", "echo x >>", "mv -t .", "ln -t $TMPDIR")]
    refused += ['touch "$(git rev-parse --git-common-dir)/hooks/pre-commit"']
    with run.target.prepared(run.unpatched) as environment:
        worked = [command for command in allowed + refused if run.shell.run(command, environment).ok]
    assert worked == allowed
    assert run.run(run.unpatched, 'ls -A "$TMPDIR"').text == ""
    shop.write("../ours", "loopd itself is not confined")


@needs_landlock
def test_every_command_in_the_worktree_is_confined_but_setup(shop, rig):
    def attempt(name):
        return f"touch ~/escaped-{name}; touch ~/log/{name}"

    target = {name: attempt(name) for name in ("setup", "build", "prepare", "stop", "logs")}
    target |= {"start": f"{attempt('start')}; exec python app.py", "writable": ["~/log"]}
    shop.configure(target=target, data={"reset": attempt("reset")})
    (shop.home / "log").mkdir()
    run = rig()
    with run.serve(run.unpatched) as live:
        live.log()
        run.shell.run(attempt("before"), live.environment)
    run.shell.run(attempt("require"), run.shell.environment(run.workspace.scratch().root))
    assert len(list((shop.home / "log").iterdir())) == 9
    assert [path.name for path in shop.home.glob("escaped-*")] == ["escaped-setup"]


@needs_landlock
def test_tracing_works_inside(shop, rig):
    run = rig()
    with run.serve(Code(run.unpatched.commit, traced=True)) as live:
        live.tracer.switch("total")
        get(f"{live.environment.url}/total?price=1&quantity=1")
        assert live.environment.writable
        assert "shop.py" in str(live.tracer.collect())


@needs_landlock
def test_unpatched_code_can_leave_it_and_return(shop, rig):
    old = shop.git("rev-parse", "HEAD")
    shop.break_total()
    shop.append("shop.py", "# unfinished\n")
    run = rig()
    assert not any(run.run(code, "echo > ~/x").ok for code in (run.unpatched, Code(old)))
    assert run.target.leave_sandbox("it cannot write")
    assert not run.target.leave_sandbox("it is off already")
    assert run.run(run.unpatched, "echo > ~/x").ok
    run.target.return_to_sandbox()
    assert (run.run(run.unpatched, "echo > ~/y").ok, run.notes) == (False, "")

    assert run.target.leave_sandbox("it cannot write")
    assert run.run(run.patched("shop.py", ""), "echo > ~/y").ok
    assert "it cannot write" in run.notes and "target.writable" in run.notes


@needs_landlock
@pytest.mark.parametrize("ran", ["a patch", "a trial", "an earlier run's patch", "nothing, under require"])
def test_it_stays_on(shop, rig, ran):
    shop.configure(target={"sandbox": "require" if "require" in ran else "auto", "prepare": "true"})
    run = rig()
    if ran == "a patch":
        run.run(run.patched("shop.py", ""))
    elif ran == "a trial":
        run.run(Code(run.unpatched.commit, {"shop.py": b""}))
    elif ran == "an earlier run's patch":
        run.run(Code(shop.git("commit-tree", "-p", "HEAD", "-m", "Proposed", "HEAD^{tree}")))
    assert not run.target.leave_sandbox("it cannot write")
    assert not run.run(run.unpatched, "echo > ~/x").ok
    assert run.run(Code(), "echo > ~/x").ok == ("require" in ran)  # a patch may have left something in the worktree


@needs_landlock
def test_a_build_that_needs_more_works_in_the_first_pass_and_is_found_out_before_any_patch(shop, rig):
    shop.configure(target={"build": "echo > ~/cache && touch out"})
    run = rig()
    assert run.run(Code(), "test -f out").ok
    with pytest.raises(WillNotStart, match="Permission denied"):
        run.run(run.unpatched)
    assert run.target.leave_sandbox("its build fails")
    assert run.run(run.unpatched, "test -f out").ok


def test_off_means_off(shop, rig):
    shop.configure(target={"sandbox": "off"})
    run = rig()
    assert run.run(run.patched("shop.py", ""), "echo > ~/x").ok
    assert (run.target.leave_sandbox("why"), run.notes) == (False, "")


def test_a_system_without_one_says_so(shop, rig, monkeypatch):
    monkeypatch.setattr(sandbox, "why_unavailable", lambda: "it needs Linux")
    run = rig()
    assert run.run(run.patched("shop.py", ""), "echo > ~/x").ok
    assert run.notes == "Patched code runs without a sandbox, since it needs Linux."
    shop.configure(target={"sandbox": "require"})
    with pytest.raises(UserError, match="no sandbox here: it needs Linux"):
        rig()


@needs_landlock
def test_a_patch_cannot_write_to_home_or_the_users_tree(broken, provider):
    def writing_to(path):
        return patch("shop.py", BAD_TOTAL, f"    open({path}, 'w').close()\n{GOOD_TOTAL}")

    broken.replace("shop.py", "def shipping_fee", "from os import environ\n\n\ndef shipping_fee")
    broken.commit()
    files = [broken.home / "x", broken.root / "x"]
    broken.configure(loop={"max_iterations": 2, "trace": False})
    broken.use(provider(writing_to("environ['HOME'] + '/x'"), writing_to("environ['HOME'] + '/shop/x'")))
    ran = broken.loopd("run", "--json")
    assert (ran.code, ran.statuses) == (1, ["reverted", "reverted"])
    assert not any(file.exists() for file in files)
