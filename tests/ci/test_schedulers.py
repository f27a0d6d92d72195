"""The examples' very command lines, in the bare environment that a scheduler gives."""

import configparser
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.ci.conftest import EXAMPLES, run
from tests.support.project import BAD_TOTAL, GOOD_TOTAL
from tests.support.provider import patch

pytestmark = pytest.mark.no_reruns


@pytest.fixture
def bare(shop):
    """The start of a command that runs with only HOME, where loopd is installed as pipx would."""
    link = shop.home / ".local" / "bin" / "loopd"
    link.parent.mkdir(parents=True)
    link.symlink_to(Path(sys.executable).with_name("loopd"))
    shop.configure(target={"start": f"{shlex.quote(sys.executable)} app.py"})  # the system's may be any
    shop.commit()
    return ["env", "-i", f"HOME={shop.home}", f"TMPDIR={shop.env['TMPDIR']}"]


def test_the_crontab(shop, bare):
    *variables, job = (line for line in (EXAMPLES / "crontab").read_text().splitlines() if line and line[0] != "#")
    assert "%" not in job  # cron would cut the command there
    done = run([*bare, *variables, "/bin/sh", "-c", job.split(maxsplit=5)[5]], shop.home, shop.env)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    assert "green: 2 passed" in (shop.home / "loopd.log").read_text()


def test_the_systemd_service(shop, bare):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string((EXAMPLES / "loopd.service").read_text().replace("%h", str(shop.home)))
    service = unit["Service"]
    done = run([*bare, "PATH=/usr/bin:/bin", *shlex.split(service["ExecStart"])], service["WorkingDirectory"], shop.env)
    assert done.returncode == 0
    assert "green: 2 passed" in done.stdout


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_units(shop, bare):
    units = [
        shop.write(name, (EXAMPLES / name).read_text().replace("%h", str(shop.home)))
        for name in ("loopd.service", "loopd.timer")
    ]
    done = run(["systemd-analyze", "verify", "--man=no", *units], shop.root, shop.env)
    assert done.returncode == 0
    assert "loopd." not in done.stderr  # an unknown key only warns


@pytest.mark.slow
def test_the_kubernetes_job_clones_mends_and_opens_a_pull_request(shop, hub, provider):
    shop.use(provider(patch("shop.py", BAD_TOTAL, GOOD_TOTAL)))
    shop.break_total()
    shop.git("push", "-q", "origin", "main")
    _, cronjob = yaml.safe_load_all((EXAMPLES / "cronjob.yml").read_text())
    [container] = cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    env = {"REPO_URL": str(hub.remote), "LOOP_STATE_DIR": str(shop.home / "state"), "HOME": str(shop.home)}
    assert env.keys() == {variable["name"] for variable in container["env"]}

    done = run(container["command"], shop.home, {**shop.env, **env})

    assert done.returncode == 1
    assert [pull["title"] for pull in hub.pulls] == ["Mend the fault"]
    assert list((shop.home / "state").rglob("events.jsonl"))
