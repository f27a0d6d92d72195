"""The warm Python behind a pytest suite, and the end of its processes."""

import importlib.metadata
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from loopd.errors import Interrupted, OverBudget, WillNotStart
from tests.support.project import until

STALLS = """
    import subprocess, time
    def test_it(loopd_http):
        subprocess.Popen(["sleep", "600"])
        loopd_http.get("/stalling")
        time.sleep(600)
"""
forks = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its jobs")


@pytest.fixture
def packages(runner):
    """The site-packages of a venv in the project, which has pytest and no loopd."""
    venv = runner.project.root / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (folder,) = venv.glob("lib/*/site-packages")
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        distribution = importlib.metadata.distribution(name)
        for entry in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            (folder / entry).symlink_to(distribution.locate_file(entry))
    return folder


def telling(runner, imports, expression):
    """Gives a function that runs a job, and returns what the expression was in it."""
    runner.project.write(
        "invariants/test_it.py", f"import os, pytest, {imports}\ndef test_it(): pytest.skip(str({expression}))"
    )
    suite = runner.suite()
    return lambda **job: suite.run(runner.job(**job))[0].message


def test_none_of_the_users_code_runs_before_the_service_is_ready(runner):
    runner.project.write("invariants/conftest.py", "open('ran', 'w')")

    def wait():
        raise WillNotStart("no", "mend it")

    with pytest.raises(WillNotStart):
        runner.run("def test_it(): pass", job=runner.job(wait=wait))
    assert not (runner.project.root / "ran").exists()


@forks
def test_libraries_stay_imported_but_the_repos_files_are_read_afresh(runner, packages):
    (packages / "library.py").write_text("import os\nPID = os.getpid()")
    runner.project.write("shop.py", "FEE = 1")
    tell = telling(runner, "library, shop", "[library.PID != os.getpid(), shop.FEE, os.environ.get('ONCE')]")
    assert tell(env={"ONCE": "x"}) == "[False, 1, 'x']"
    runner.project.write("shop.py", "FEE = 2")
    assert tell() == "[True, 2, None]"
    runner.project.write("invariants/library.py", "import os\nPID = os.getpid()")
    assert tell() == "[False, 2, None]"


def test_a_library_that_imports_the_repo_is_not_kept(runner, packages):
    (packages / "editable.pth").write_text(str(runner.project.root))
    (packages / "library.py").write_text("from shop import FEE")
    tell = telling(runner, "library", "library.FEE")
    for fee in ("1", "2", "3"):
        runner.project.write("shop.py", f"FEE = {fee}")
        assert tell() == fee


def test_a_library_that_reads_the_environment_sees_each_jobs_own(runner, packages):
    (packages / "library.py").write_text("import os\nURL = os.environ.get('TARGET_URL')")
    tell = telling(runner, "library", "library.URL")
    for url in ("first", "second", "third"):
        assert tell(env={"TARGET_URL": url}) == url


def test_a_library_with_a_thread_is_never_forked(runner, packages):
    (packages / "library.py").write_text(
        "import threading, time\nworker = threading.Thread(target=time.sleep, args=[600], daemon=True)\nworker.start()"
    )
    tell = telling(runner, "library", "library.worker.is_alive()")
    assert [tell() for _ in range(3)] == ["True"] * 3
    runner.suites[0].close()
    until(lambda: not runner.project.processes())


def test_python_starts_again_when_it_dies_or_the_venv_changes(runner, packages):
    (packages / "library.py").write_text("VERSION = 1")
    tell = telling(runner, "library", "library.VERSION")
    assert [tell(), tell()] == ["1", "1"]
    (packages / "library.py").unlink()
    (packages / "library.py").write_text("VERSION = 22")
    assert tell() == "22"
    runner.suites[0].interpreter.launcher.send_signal(signal.SIGKILL)
    assert tell() == "22"


def test_the_marker_and_fixtures_need_no_loopd_and_no_client_is_imported(runner, packages):
    source = """
        import importlib.util, sys, pytest
        @pytest.mark.invariant(repeat=2)
        def test_it(loopd_evidence):
            loopd_evidence.assert_short("No.")
            assert not importlib.util.find_spec("loopd")
            assert "urllib.request" not in sys.modules
    """
    assert runner.run(source, python=None)["test_it"].pass_rate == (2, 2)


def test_two_trees_at_once(runner, tmp_path):
    suite = runner.suite()
    trees = [tmp_path / name for name in ("one", "two")]
    for tree in trees:
        (tree / "invariants").mkdir(parents=True)
        (tree / "src").mkdir()
        (tree / "src/shop.py").write_text(f"NAME = {tree.name!r}")
        (tree / "invariants/test_it.py").write_text("import pytest, shop\ndef test_it(): pytest.skip(shop.NAME)")
    jobs = [runner.job(tree, env={"PYTHONPATH": str(tree / "src")}) for tree in trees * 2]
    with ThreadPoolExecutor(2) as pool:
        assert [results[0].message for results in pool.map(suite.run, jobs)] == ["one", "two"] * 2


def test_an_interruption_ends_every_process(runner):
    def report(_result):
        raise Interrupted(15)

    source = STALLS.replace("time.sleep(600)", "pass\n    def test_more(): time.sleep(600)")
    with pytest.raises(Interrupted):
        runner.run(source, job=runner.job(report=report))
    runner.suites[0].close()
    until(lambda: not runner.project.processes())


@pytest.mark.parametrize("config", [{}, {"kind": "command", "command": "sleep 600"}])
def test_the_deadline_ends_every_process(runner, config):
    with pytest.raises(OverBudget):
        runner.run(STALLS, job=runner.job(seconds=1), **config)
    runner.suites[0].close()
    until(lambda: not runner.project.processes())


@pytest.mark.parametrize("config", [{}, {"kind": "command", "command": "sleep 600 & sleep 600"}])
def test_children_end_when_loopd_is_killed(runner, config):
    runner.project.write("invariants/test_it.py", STALLS)
    script = f"""if True:
        import os, pathlib, time
        from loopd.config.schema import SuiteConfig
        from loopd.results import Job, Selection
        from loopd.suites.kinds import make_suite
        here = pathlib.Path.cwd()
        suite = make_suite(SuiteConfig(**{config}), Selection(), here, here, os.environ)
        suite.run(Job(here, here, "", os.environ, lambda: None, time.monotonic() + 600))
    """
    env = {**runner.env, "TARGET_URL": runner.url}
    with subprocess.Popen([sys.executable, "-c", script], cwd=runner.project.root, env=env) as loopd:
        try:
            until(lambda: any(each.name() == "sleep" for each in psutil.Process(loopd.pid).children(recursive=True)))
        finally:
            loopd.kill()
    until(lambda: not runner.project.processes())


def test_a_librarys_random_numbers_differ_between_jobs_unless_it_seeded_them(runner, packages):
    (packages / "library.py").write_text("import random\nfree, fixed = random.Random(), random.Random(1)")
    tell = telling(runner, "library", "(library.free.random(), library.fixed.random())")
    free, fixed = zip(*(tell().split() for _ in range(3)), strict=True)
    assert (len(set(free)), len(set(fixed))) == (3, 1)
