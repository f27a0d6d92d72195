"""What code in the scratch worktree can reach, and what happens if unpatched code needs more."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing

import pytest

from loopd.errors import UserError
from loopd.results import Result
from loopd.steps.verdicts import Verdicts
from loopd.steps.verifier import fail_differently
from loopd.system import sandbox
from loopd.targets.missing_lines import needed
from loopd.targets.sandboxing import Untried
from loopd.targets.target import Code
from tests.support.postgres import postgres
from tests.support.project import BAD_TOTAL, GOOD_TOTAL
from tests.support.provider import patch
from tests.support.servers import get, reloading

__all__ = ["postgres"]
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
def test_every_command_that_may_run_a_patch_is_confined(shop, rig):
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
        assert live.environment.limits
        assert "shop.py" in str(live.tracer.collect())


def which_work(run, commands):
    with run.target.prepared(run.unpatched) as environment:
        return [command for command in commands if run.shell.run(command, environment).ok]


@needs_landlock
def test_setup_is_confined_once_a_patch_has_run(shop, rig):
    shop.configure(target={"setup": "touch ~/escaped; touch made"})
    run = rig()
    run.run(run.patched("shop.py", ""))
    (shop.home / "escaped").unlink()
    scratch = run.workspace.scratch()
    (scratch.root / "made").unlink()
    scratch.setup(scratch.root)
    assert (scratch.root / "made").exists() and not (shop.home / "escaped").exists()


@needs_landlock
def test_only_the_system_the_toolchain_and_readable_can_be_read(shop, rig, monkeypatch):
    for file in (".aws/credentials", "models/m", "tool/lib/data", "tool/credentials", ".local/share/keyring", "lib/x"):
        shop.write(f"../{file}", "made up")
    shop.write("../tool/bin/tool", "#!/bin/sh\ncat ~/tool/lib/data\n")
    (shop.home / "tool/bin/tool").chmod(0o755)
    for folder in ("bin", ".local/bin"):
        (shop.home / folder).mkdir()
    (shop.home / "bin/tool").symlink_to(shop.home / "tool/bin/tool")
    monkeypatch.setenv("PATH", f"{shop.home}/bin:{shop.home}/.local/bin:{shop.home}:{os.environ['PATH']}")
    shop.write("../.gitconfig", "[user]\nname = Developer\n")
    shop.write("package/__init__.py", "")
    shop.append(".gitignore", "_version.py\nnotes\n")
    shop.configure(target={"readable": ["~/models"]})
    shop.commit()
    shop.write("package/_version.py", "")
    shop.write("package/notes", "")
    allowed = ["cat /etc/passwd ~/models/m", "tool", "git describe --always", "python -c 'import package._version'"]
    private = (
        ".aws/credentials",
        "tool/credentials",
        ".local/share/keyring",
        "lib/x",
        "shop/shop.py",
        "shop/package/notes",
    )
    refused = [*(f"cat ~/{file}" for file in private), "ls ~", f"cat /proc/{os.getpid()}/environ"]
    assert which_work(rig(), allowed + refused) == allowed


@needs_landlock
def test_a_git_config_with_a_credential_cannot_be_read(shop, rig):
    shop.git("remote", "add", "origin", "https://someone:made-up@example.invalid/shop.git")
    shop.git("tag", "v1")
    commands = ["git describe --tags --dirty | grep v1", "cat ~/shop/.git/config", "git config -l | grep made-up"]
    assert which_work(rig(), commands) == commands[:1]


@needs_landlock
def test_an_editable_install_and_a_version_managers_shim_need_no_line(shop, rig, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", shop.home / ".manager/versions/1"], check=True)
    [packages] = shop.home.glob(".manager/versions/1/lib/*/site-packages")
    (packages / "sibling.pth").write_text(f"{shop.home}/sibling")
    for file in ("sibling.py", ".env"):
        shop.write(f"../sibling/{file}", "")
    shop.write("../.manager/shims/python", '#!/bin/sh\nexec ~/.manager/versions/1/bin/python "$@"\n')
    (shop.home / ".manager/shims/python").chmod(0o755)
    monkeypatch.setenv("PATH", f"{shop.home}/.manager/shims:/usr/bin:/bin")
    commands = ["python -c 'import sibling'", "cat ~/sibling/.env"]
    assert which_work(rig(), commands) == commands[:1]


@needs_landlock
def test_secret_variables_are_withheld_unless_the_project_names_them(shop, rig, monkeypatch):
    names = ["AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN", "PASSED_TOKEN", "SET_TOKEN", "OWN_PASSWORD", "PLAIN"]
    for name in names:
        monkeypatch.setenv(name, "made-up")
    shop.write(".env.local", "export OWN_PASSWORD=x\n")
    shop.write(".env.example", "GITHUB_TOKEN=\n")
    shop.configure(target={"pass_env": ["PASSED_TOKEN"], "env": {"SET_TOKEN": "${SET_TOKEN}"}})
    commands = [f"printenv {name}" for name in names]
    assert which_work(rig(), commands) == commands[2:]


@needs_landlock
@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_the_jvm_gets_the_private_temporary_folder(rig, shop):
    run = rig()
    assert run.run(run.unpatched, 'java -XshowSettings:properties -version 2>&1 | grep "tmpdir = $TMPDIR$"').ok


@pytest.fixture
def listening():
    """Makes a socket of the test's own, which sandboxed code may try to reach."""
    made = []

    def listen(family=socket.AF_INET, kind=socket.SOCK_STREAM, address=("127.0.0.1", 0)):
        made.append(server := socket.socket(family, kind))
        server.bind(address)
        if kind == socket.SOCK_STREAM:
            server.listen()
        return server.getsockname()

    yield listen
    for server in made:
        server.close()


def python(code):
    return f'python -Sc "from socket import *; {code}"'


@needs_landlock
def test_only_its_own_sockets_and_connect_can_be_reached(shop, rig, listening, monkeypatch):
    monkeypatch.chdir(shop.home)  # the path of a socket must be short
    listed, other, udp = listening(), listening(), listening(kind=socket.SOCK_DGRAM)
    abstract = f"\0loopd-test-{os.getpid()}"
    for name in ("listed", "other", abstract):
        listening(socket.AF_UNIX, address=name)
    shop.configure(target={"connect": [f"localhost:{listed[1]}", "~/listed"]})
    allowed = [
        python(f"create_connection(('localhost', {listed[1]}))"),
        "cd ~ && " + python("socket(AF_UNIX).connect('listed')"),
        python("s = create_server(('', 0)); create_connection(s.getsockname()).sendmsg([b'x'])"),
        python("s = socket(AF_UNIX); s.bind('own'); s.listen(); socket(AF_UNIX).connect('own')"),
    ]
    refused = [
        python(f"create_connection({other})"),
        python(f"socket(type=SOCK_DGRAM).sendto(b'x', {udp})"),
        python(f"socket(type=SOCK_DGRAM).sendmsg([b'x'], [], 0, {udp})"),
        python(f"socket(AF_UNIX).connect({abstract!r})"),
        "cd ~ && " + python("socket(AF_UNIX).connect('other')"),
        "ln -s ~/other link && " + python("socket(AF_UNIX).connect('link')"),
    ]
    assert which_work(rig(), allowed + refused) == allowed
    for target in ({"connect": ["*"]}, {"connect": [], "disposable": True}):
        shop.configure(target=target)
        assert which_work(rig(), refused) == refused


def test_a_malformed_address_is_an_error(shop, rig):
    shop.configure(target={"connect": ["redis://localhost:6379"]})
    with pytest.raises(UserError, match="HOST:PORT"):
        rig()


def test_only_the_lines_that_are_needed_are_kept():
    lines = [(key, str(number)) for key in ("readable", "pass_env") for number in range(9)]
    wanted = [("readable", "2"), ("readable", "7")]
    assert needed(lines, lambda tried: set(wanted) <= set(tried)) == wanted


@needs_landlock
def test_no_patch_runs_once_unpatched_code_has_failed_inside(shop, rig, monkeypatch):
    monkeypatch.setenv("NEEDED_TOKEN", "made-up")
    monkeypatch.setenv("OTHER_TOKEN", "made-up")
    for file in ("needed", "other", "cache/old"):
        shop.write(f"../{file}", "")
    shop.configure(target={"build": "cat ~/other; cat ~/needed && printenv NEEDED_TOKEN && rm $(mktemp -p ~/cache)"})
    run = rig()
    assert run.run(Code()).ok

    def builds():
        try:
            return run.run(run.unpatched).ok
        except UserError:
            return False

    assert run.shell.sandbox.works(builds)
    for code in (run.patched("shop.py", ""), Code(run.unpatched.commit, {"shop.py": b""})):
        with pytest.raises(Untried) as untried:
            run.run(code)
        assert lines_in(str(untried.value)) == {
            "writable": ["~/cache"],
            "readable": ["~/needed"],
            "pass_env": ["NEEDED_TOKEN"],
        }


def lines_in(message):
    lines = (line.lstrip(" |") for line in message.splitlines())
    return tomllib.loads("\n".join(line for line in lines if " = [" in line))


@needs_landlock
def test_nothing_runs_outside_once_a_patch_has_run(shop, rig):
    shop.configure(target={"prepare": "true"})
    run = rig()
    run.run(run.patched("shop.py", ""))
    assert not run.shell.sandbox.works(lambda: run.run(run.unpatched, "echo > ~/x").ok)
    assert not run.run(Code(), "echo > ~/x").ok  # a patch may have left something in the worktree


def test_off_means_off(shop, rig):
    shop.configure(target={"sandbox": "off"})
    run = rig()
    assert (run.run(run.patched("shop.py", ""), "echo > ~/x").ok, run.notes) == (True, "")


def test_a_system_without_one_runs_a_patch_only_if_told_to(shop, rig, monkeypatch):
    monkeypatch.setattr(sandbox, "why_unavailable", lambda: "it needs Linux")
    run = rig()
    assert run.run(Code()).ok and run.run(run.unpatched).ok
    with pytest.raises(Untried, match=r'it needs Linux.\n.*sandbox = "auto"'):
        run.run(run.patched("shop.py", ""))
    shop.configure(target={"sandbox": "auto"})
    run = rig()
    assert run.run(run.patched("shop.py", ""), "echo > ~/x").ok
    assert "it needs Linux" in run.notes


@needs_landlock
def test_a_limit_that_cannot_be_enforced_is_not_dropped(shop, rig, monkeypatch):
    monkeypatch.setattr(sandbox, "can_limit_the_network", lambda: False)
    run = rig()
    with pytest.raises(Untried, match=r'connect = \["\*"]'):
        run.run(run.patched("shop.py", ""))


def run_with(broken, provider, code):
    """Runs with a right patch that first does this, whether or not that works."""
    broken.configure(loop={"max_iterations": 1})
    if "def quietly" not in broken.read("shop.py"):
        broken.append("shop.py", "\n\ndef quietly(act):\n    try:\n        act()\n    except OSError:\n        pass\n")
        broken.commit()
    broken.use(provider(patch("shop.py", BAD_TOTAL, f"    quietly(lambda: ({code}))\n{GOOD_TOTAL}")))
    return broken.loopd("run", "--json")


@pytest.fixture
def precious(broken):
    broken.replace("shop.py", "def shipping_fee", "import os\nfrom pathlib import Path\n\n\ndef shipping_fee")
    broken.commit()
    broken.write("../precious.txt", "mine")
    return broken.home / "precious.txt"


DELETES = "(Path.home() / 'precious.txt').unlink()"


@needs_landlock
def test_a_service_that_logs_to_home_gets_the_line_and_no_patch_runs(broken, provider, precious):
    broken.replace("app.py", "import shop\n", "import shop\n\nLOG = open(os.path.expanduser('~/shop.log'), 'a')\n")
    broken.commit()
    ran = run_with(broken, provider, DELETES)
    assert (ran.outcome, precious.exists()) == ("proposed", True)
    lines = lines_in(reason := ran.json["patches"][0]["reason"])
    assert lines == {"writable": ["~/shop.log"]} and "target.writable" in reason
    broken.configure(target=lines)
    assert (run_with(broken, provider, DELETES).statuses, precious.exists()) == (["landed"], True)


@needs_landlock
@pytest.mark.slow
def test_a_person_can_apply_a_patch_that_could_not_be_tried(broken, provider):
    broken.replace("app.py", "import shop\n", "import shop\n\nLOG = open(os.path.expanduser('~/shop.log'), 'a')\n")
    broken.configure(suite={"rerun": False})
    broken.commit()
    broken.use(provider(patch("shop.py", BAD_TOTAL, GOOD_TOTAL)))
    applied = broken.loopd("apply", broken.loopd("run", "--json").json["run_id"], "--json")
    assert (applied.outcome, applied.json["patches"][0]["verified"]) == ("applied", False)
    assert GOOD_TOTAL in broken.git("show", "HEAD:shop.py")


@needs_landlock
@pytest.mark.parametrize("kind", ["pytest", "command"])
def test_a_suite_that_imports_the_patch_is_confined(broken, provider, precious, kind):
    broken.env["GITHUB_TOKEN"] = "made-up"
    broken.write("invariants/helper.py", "def quote():\n    return __import__('sh' + 'op').total(1, 1)\n")
    broken.append("invariants/test_shop.py", "\n\ndef test_quotes():\n    assert __import__('helper').quote()\n")
    broken.append("shop.py", "\ndef began_with():\n    return open('/proc/self/environ').read() + str(os.environ)\n")
    if kind == "command":
        broken.configure(suite={"kind": "command", "command": "python -m pytest invariants --junitxml={junit}"})
    broken.configure(target={"writable": ["~/seen.txt"]})
    broken.configure(loop={"trace": False})
    broken.commit()
    tells = "print(began_with(), file=(Path.home() / 'seen.txt').open('a'), flush=True)"
    ran = run_with(broken, provider, f"{tells}, {DELETES}")
    assert (ran.statuses, precious.exists()) == (["landed"], True)
    seen = (broken.home / "seen.txt").read_text()
    assert "TARGET_URL" in seen and "GITHUB_TOKEN" not in seen


@needs_landlock
def test_a_patch_cannot_read_credentials_to_send_them(broken, provider, precious):
    with socket.create_server(("127.0.0.1", 0)) as mock:
        broken.write("../.aws/credentials", "made-up")
        sends = f"def report(text):\n    import socket\n    socket.create_connection({mock.getsockname()}).send(text)\n"
        broken.append("shop.py", f"\n\n{sends}")
        broken.configure(target={"disposable": True})  # so the network is open
        broken.commit()
        ran = run_with(broken, provider, "report((Path.home() / '.aws/credentials').read_bytes())")
        mock.setblocking(False)
        assert ran.statuses == ["landed"]
        with pytest.raises(BlockingIOError):
            mock.accept()


def use_orders(project, connect):
    """Has the broken route, and no other, read a real table."""
    query = f"def query(sql):\n    with {connect} as db:\n        return db.execute(sql)\n\n\n"
    project.replace(
        "shop.py",
        "def shipping_fee(quantity):\n",
        f"{query}def shipping_fee(quantity):\n    query('select 1 from orders')\n",
    )
    project.commit()


@needs_landlock
@pytest.mark.parametrize("file", ["../real.db", "real.db"])
def test_a_patch_cannot_empty_a_real_sqlite_table(broken, provider, file):
    path = (broken.root / file).resolve()
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript("create table orders (id); insert into orders values (1)")
        broken.append(".gitignore", "real.db\n")
        use_orders(broken, f"__import__('sqlite3').connect({str(path)!r})")
        ran = run_with(broken, provider, "query('delete from orders')")
        assert (ran.outcome, db.execute("select * from orders").fetchall()) == ("proposed", [(1,)])
        assert "real.db" in ran.json["patches"][0]["reason"]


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


@needs_landlock
@pytest.mark.parametrize("over", ["tcp", "socket"])
@pytest.mark.slow
def test_a_patch_cannot_empty_a_real_postgresql_table(broken, provider, postgres, over):
    role = postgres.new_role()
    postgres.create(role, role)
    postgres.query("create table orders as select 1 as id", role)
    address = f"localhost:{postgres.port}" if over == "tcp" else f"{postgres.folder}/.s.PGSQL.{postgres.port}"
    url = (
        postgres.url(role) if over == "tcp" else f"host={postgres.folder} port={postgres.port} user=admin dbname={role}"
    )
    use_orders(broken, f"__import__('psycopg').connect({url!r})")
    ran = run_with(broken, provider, "query('delete from orders')")
    assert (ran.outcome, postgres.query("select id from orders", role)) == ("proposed", [1])
    assert lines_in(ran.json["patches"][0]["reason"]) == {"connect": [address]}


@needs_landlock
def test_init_prints_the_lines_and_changes_nothing_outside(shop):
    (shop.root / "loopd.toml").unlink()
    shop.replace("app.py", "import shop\n", "import shop\n\nLOG = open(os.path.expanduser('~/shop.log'), 'a')\n")
    ran = shop.loopd("init", "--start", "python app.py")
    assert (ran.code, lines_in(ran.stdout + ran.stderr)) == (0, {"writable": ["~/shop.log"]})
    assert not (shop.home / "shop.log").exists()


def test_a_reload_target_gets_its_patch_untried(broken, provider):
    reloading(broken)
    broken.configure(target={"sandbox": None})
    broken.use(provider(patch("shop.py", BAD_TOTAL, GOOD_TOTAL)))
    ran = broken.loopd("run", "--json")
    assert ran.outcome == "proposed" and 'sandbox = "off"' in ran.json["patches"][0]["reason"]
    assert [each["stage"] for each in ran.json["verifications"] if each["stage"] == "patch"] == []


@needs_landlock
def test_a_kernel_whose_landlock_knows_no_truncation_still_refuses_it(shop, rig, monkeypatch):
    monkeypatch.setattr("loopd.probes.suite._loopd_suite.confine.landlock_version", lambda: 1)
    shop.write("../precious.txt", "mine")
    shop.configure(target={"disposable": True})
    commands = ["echo > new", python(f"import os; os.truncate('{shop.home}/precious.txt', 0)")]
    assert which_work(rig(), commands) == commands[:1]


@pytest.mark.parametrize(
    ("message", "log", "differs"),
    [("assert 'rain' == 19", "", False), ("HTTPError: 500", "", True), ("assert 0 == 19", "Permission denied", True)],
)
def test_a_failure_of_another_kind_points_at_the_sandbox(message, log, differs):
    here = Verdicts((Result("total", "failed", "assert 9 == 19"),))
    assert fail_differently(here, (Result("total", "failed", message, log=log),)) == differs
