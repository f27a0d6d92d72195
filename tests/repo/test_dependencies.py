import json
import os
import sys
import tempfile
from dataclasses import replace

import pytest

from loopd.config.load import load
from loopd.config.schema import TargetConfig
from loopd.errors import WillNotStart
from loopd.repo import snapshot
from loopd.repo.packages.install_commands import installs_dependencies
from loopd.repo.scratch import Scratch
from loopd.repo.untracked import UntrackedFiles
from loopd.trace.redirect import redirect
from tests.support import packages
from tests.support.packages import BAD, GOOD, contents, shell
from tests.support.patches import FIX, useless
from tests.support.provider import patch


@pytest.fixture(autouse=True)
def no_registry(project):
    project.env |= {"npm_config_offline": "true", "npm_config_audit": "false", "npm_config_update_notifier": "false"}
    project.env |= {"UV_OFFLINE": "1", "UV_PYTHON_DOWNLOADS": "never", "PIP_NO_INDEX": "1"}


@pytest.fixture
def open_scratch(project, open_repo, monkeypatch):
    """Give a function that commits all and prepares the worktree, as each run does."""
    monkeypatch.setattr(tempfile, "tempdir", project.env["TMPDIR"])

    def start(**target):
        packages.add_invariant(project, **{"start": "serve", **target})
        project.commit()
        repo = open_repo()
        repo.home.mkdir(exist_ok=True)
        settings = replace(load(project.root, project.root), environ=project.env)

        def setup(_worktree):
            if "setup" in target:
                run_in(project, scratch, target["setup"])

        scratch = Scratch(repo, UntrackedFiles(settings, (), lambda _, env: (env, None)), setup)
        scratch.prepare(snapshot.take(repo))
        return scratch

    return start


def run_in(project, scratch, command):
    return shell(project, command, scratch.root, redirect(project.env, project.root, scratch.root))


def serve(project, scratch, commit, command):
    scratch.checkout(commit, {})
    return run_in(project, scratch, command)


def mend(project, provider, file, *folders):
    """Break the total, and see it mended with these folders untouched."""
    project.replace(file, GOOD, BAD)
    project.commit("Rework the total")
    before = contents(*(project.root / folder for folder in folders))
    project.use(provider(patch(file, BAD, GOOD)))
    ran = project.loopd("run", "--json")

    assert (ran.outcome, ran.statuses) == ("fixed", ["landed"])
    assert "work in the sandbox" not in ran.stdout + ran.stderr
    assert before
    assert contents(*(project.root / folder for folder in folders)) == before
    return ran


@pytest.mark.slow
def test_npm_ci_behind_npm_start_in_a_workspace(project, provider):
    file = packages.add_node_workspace(project, prestart="npm ci", start="node packages/app/server.js")
    packages.add_invariant(project, start="npm start")
    shell(project, "npm install")
    project.write("node_modules/fee/notes.txt", "An install would remove this.")
    mend(project, provider, file, "node_modules")


@pytest.mark.slow
def test_uv_run_with_an_editable_install(project, provider):
    file = packages.add_python_package(project)
    packages.add_invariant(project, start="uv run app.py")
    shell(project, "uv sync")
    mend(project, provider, file, ".venv")


def test_setup_installs_into_the_worktrees_venv(project):
    packages.add_python_package(project)
    setup = 'python -c \'import sys; open(sys.prefix + "/installed", "w")\''
    packages.add_invariant(project, setup=setup, prepare="test -f .venv/installed", start="python app.py")
    shell(project, "uv sync")
    project.commit()
    before = contents(project.root / ".venv")

    assert project.loopd("check").code == 0
    assert contents(project.root / ".venv") == before


@pytest.mark.slow
def test_a_bisect_across_a_new_version_of_a_package_names_the_culprit(project, provider):
    """Today's package lacks the name that the green commit imports, and today's code fails with the old one."""
    file = packages.add_node_workspace(project)
    packages.add_invariant(project, start="node packages/app/server.js", disposable=True)
    shell(project, "npm install")
    project.commit()
    assert project.loopd("check").code == 0
    packages.tarball(project, "fee", "2.0.0", "exports.SHIPPING = 5;")
    shell(project, "npm install -w price ./vendor/fee-2.0.0.tgz")
    project.replace(file, "{ FEE }", "{ SHIPPING: FEE }")
    project.commit("Move to the new fee")
    ran = mend(project, provider, file, "node_modules")

    assert [culprit["subject"] for culprit in ran.json["culprits"]] == ["Rework the total"]


def test_a_copy_folder_is_fresh_for_each_pass(broken, provider):
    broken.append(".gitignore", "data/\n")
    broken.write("data/seed.txt", "seed")
    broken.append(
        "shop.py", "\nseed = open('data/seed.txt', 'r+b', 0)\nassert seed.read() == b'seed'\nseed.write(b'!')\n"
    )
    broken.configure(target={"copy": ["data"]})
    broken.commit()
    broken.use(provider(useless(), FIX))

    assert broken.loopd("run", "--json").statuses == ["reverted", "landed"]
    assert broken.read("data/seed.txt") == "seed"


def test_a_copy_folder_loses_what_a_pass_did_and_leaves_tracked_files_to_git(project, open_scratch):
    project.write("data/rules.txt", "old")
    project.write("data/gone/rules.txt", "since deleted")
    old = project.commit()
    project.git("rm", "-rq", "data/gone")
    project.write("data/rules.txt", "new")
    project.append(".git/info/exclude", "*.db\nlatest\nvar\n")
    for file in ("data/a.db", "data/deep/b.db", "var/db/c.db"):
        project.write(file, "seed")
    (project.root / "data/latest").symlink_to(project.root / "data/a.db")
    before = contents(project.root / "data")
    scratch = open_scratch(copy=["data", "var/db", "absent"])
    run_in(project, scratch, "printf rows > data/latest; touch -r data/deep/b.db data/a.db; rm -r data/deep")
    run_in(project, scratch, "mkdir absent; touch data/new.db var/beside absent/rows")

    listing = "find data var absent -type f 2>/dev/null | sort | xargs grep -H ''"
    assert serve(project, scratch, old, listing).splitlines() == [
        "data/a.db:seed",
        "data/deep/b.db:seed",
        "data/gone/rules.txt:since deleted",
        "data/rules.txt:old",
        "var/db/c.db:seed",
    ]
    assert not any((scratch.root / file).exists() for file in ("data/new.db", "var/beside", "absent"))
    assert contents(project.root / "data") == before


@pytest.mark.parametrize("target", [{}, {"copy": ["node_modules"]}, {"link": ["node_modules"], "start": "vite"}])
def test_no_write_reaches_the_users_node_modules(project, open_scratch, target):
    project.write("packages/price/index.js", "ours")
    project.write("node_modules/.store/client/index.js", "generated")
    (project.root / "node_modules/client").symlink_to(project.root / "node_modules/.store/client")
    (project.root / "node_modules/price").symlink_to(project.root / "packages/price")
    project.write("../library/index.js", "outside")
    (project.root / "node_modules/library").symlink_to("../../library")
    before = contents(project.root / "node_modules")
    scratch = open_scratch(**target)
    scratch.checkout(project.git("rev-parse", "HEAD"), {"packages/price/index.js": b"patched"})
    run_in(project, scratch, "printf again >> node_modules/client/index.js; mkdir node_modules/.vite")

    assert run_in(project, scratch, "cat node_modules/*/index.js") == "generatedagain" + "outside" + "patched"
    assert contents(project.root / "node_modules") == before


def test_the_next_run_copies_only_what_changed_on_either_side(project, open_scratch):
    for name in ("same", "updated", "spoiled", "removed"):
        project.write(f"node_modules/{name}/index.js", "1")
    scratch = open_scratch()
    copy = scratch.root / "node_modules"
    untouched = (copy / "same/index.js").stat().st_ctime_ns
    shell(
        project,
        "printf 2 > updated/index.js; touch -r same/index.js updated/*; rm -r removed",
        project.root / copy.name,
    )
    shell(project, "cp -p spoiled/index.js ../t; printf 9 > spoiled/index.js; touch -r ../t spoiled/*; mkdir new", copy)
    scratch.close()
    open_scratch()

    assert {each.name: (each / "index.js").read_text() for each in copy.iterdir()} == {
        "same": "1",
        "updated": "2",
        "spoiled": "1",
    }
    assert (copy / "same/index.js").stat().st_ctime_ns == untouched


def test_a_link_in_place_of_the_copy_is_not_written_through(project, open_scratch):
    """Earlier versions of loopd left one in the worktree."""
    project.write("node_modules/fee/index.js", "1")
    scratch = open_scratch()
    run_in(project, scratch, f"rm -r node_modules; ln -s {project.root}/node_modules .")
    before = contents(project.root / "node_modules")
    open_scratch()

    assert not (scratch.root / "node_modules").is_symlink()
    assert contents(project.root / "node_modules") == before


def test_link_saves_the_copy_while_nothing_installs(project, open_scratch):
    project.write("node_modules/fee/index.js", "1")
    assert (open_scratch(link=["node_modules"]).root / "node_modules").is_symlink()


@pytest.mark.parametrize("place", ["shop/.venv", "outside"])
def test_a_venvs_launchers_and_records_name_the_copy(project, open_scratch, place):
    venv = project.home / place
    project.write("requirements.txt", "")
    project.write("src/price.py", "print('ours')")
    shell(project, f"{sys.executable} -m venv --without-pip {venv}")
    (project.home / "alias").symlink_to(venv)
    project.write(venv / "bin/tool", f"#!{project.home}/alias/bin/python\nimport sys; print(sys.prefix)", True)
    site = next(venv.glob("lib/*/site-packages"))
    project.write(site / "price.pth", f"{project.root}/src\n")
    project.write(site / "price-1.dist-info/RECORD", f"{site}/price.pth,,\n")  # as poetry writes it
    project.env |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{project.env['PATH']}"}
    before = contents(venv)
    scratch = open_scratch(start="pip install -r requirements.txt && tool")
    scratch.checkout(project.git("rev-parse", "HEAD"), {"src/price.py": b"print('patched')"})

    answers = run_in(project, scratch, "tool; echo $VIRTUAL_ENV; python -I -c 'import price'")
    assert answers.split() == [str(scratch.root / ".venv")] * 2 + ["patched"]
    run_in(project, scratch, "rm $(cut -d, -f1 .venv/lib/*/site-packages/price-1.dist-info/RECORD)")
    assert contents(venv) == before


SHOW = "python -c 'import fee, importlib.util as u; print(fee.FEE, bool(u.find_spec(\"tax\")))'"


@pytest.mark.parametrize("lock", ["uv.lock", "requirements.txt"])
def test_each_commit_gets_the_python_packages_that_it_pins(project, open_scratch, lock):
    packages.add_python_package(project)
    packages.wheel(project, "fee", "2", "FEE = 6")
    packages.wheel(project, "tax", "1", "")
    project.write(".gitignore", packages.IGNORED)

    def pin(*pins):
        if lock == "uv.lock":
            shell(project, f"uv add {' '.join(pins)}")
        else:
            project.write("requirements.txt", "-r pins/base.txt\n")
            project.write("pins/base.txt", "\n".join(pins))
            shell(project, "uv venv --allow-existing && uv pip install -r requirements.txt")
        return project.commit()

    old, new = pin("fee==1"), pin("fee==2", "tax==1")
    before = contents(project.root / ".venv")
    scratch = open_scratch(setup=f"{SHOW} > made-by-setup")

    for commit, expected in ((old, "5 False"), (new, "6 True"), (old, "5 False")):
        assert serve(project, scratch, commit, f"{SHOW}; cat made-by-setup").splitlines() == [expected] * 2
    assert contents(project.root / ".venv") == before


@pytest.fixture
def versions(project):
    """Give three commits: one that cannot be installed, one that differs only in the app's version, and today's."""
    project.write("package.json", json.dumps({"name": "shop", "dependencies": {"fee": "file:gone.tgz"}}))
    project.write(".gitignore", packages.IGNORED)
    project.write("node_modules/fee/index.js", "today")

    def commit(own, fee):
        pinned = {"": {"version": own}, "node_modules/fee": {"version": fee, "resolved": "file:gone.tgz"}}
        project.write("package-lock.json", json.dumps({"version": own, "lockfileVersion": 3, "packages": pinned}))
        return project.commit()

    return commit("1.0.0", "1.0.0"), commit("1.0.0", "2.0.0"), commit("1.1.0", "2.0.0")


def test_a_commit_whose_packages_cannot_be_installed_cannot_be_judged(project, open_scratch, versions):
    other, alike, today = versions
    scratch = open_scratch()
    with pytest.raises(WillNotStart, match=r"package-lock\.json exited"):
        scratch.checkout(other, {})

    for commit in (alike, today):
        assert serve(project, scratch, commit, "cat node_modules/fee/index.js") == "today"
    scratch.checkout(other)  # as for a commit's hooks
    assert (scratch.root / "node_modules/fee/index.js").read_text() == "today"


def test_a_command_that_installs_only_when_needed_finds_no_packages_of_today(project, open_scratch, versions):
    scratch = open_scratch(start="test -d node_modules || npm ci --force")
    scratch.checkout(versions[0], {})
    assert not os.path.lexists(scratch.root / "node_modules")


def test_what_a_patch_pins_is_not_installed(project, open_scratch, versions):
    scratch = open_scratch()
    lock = project.git("show", f"{versions[0]}:package-lock.json").encode()
    patched = scratch.commit(project.git("rev-parse", "HEAD"), {"package-lock.json": lock}, "A patch")
    assert serve(project, scratch, patched, "cat node_modules/fee/index.js") == "today"


def test_an_ignored_npmrc_is_there_for_the_run_only(project, open_scratch):
    project.append(".git/info/exclude", ".npmrc\n")
    project.write(".npmrc", "legacy-peer-deps=true")
    scratch = open_scratch()
    assert (scratch.root / ".npmrc").read_text() == "legacy-peer-deps=true"
    scratch.close()
    assert not (scratch.root / ".npmrc").exists()


WRITERS = [
    "npm ci && node app.js",
    "npm --prefix web i",
    "pnpm install --frozen-lockfile; pnpm start",
    "yarn && yarn serve",
    "yarn --frozen-lockfile",
    "uv run app",
    "uv --directory api sync",
    "poetry install && poetry run app",
    ".venv/bin/pip3 install -e .",
    "python -m pip install -r requirements.txt",
    "npx vite --port {port}",
    "node_modules/.bin/prisma generate",
    "npm start",
    "yarn dev",
    "cd web && npm run up",
    "npm run up -w web",
    "sh scripts/up.sh",
    "./scripts/outer",
    "make serve",
    "python launch.py",
    "node middleware.js",
]
READERS = [
    "node app.js",
    "python app.py",
    "npm run serve",
    "yarn serve",
    "poetry run app",
    "uvicorn app:app",
    "sh scripts/loop.sh",
    "node invite.js",
    "node_modules/.bin/tsx app.ts",
    "npm run install-hint",
]


@pytest.mark.parametrize("command", WRITERS + READERS)
def test_which_commands_write_among_the_dependencies(tmp_path, command):
    scripts = {"prestart": "npm run deps", "deps": "npm ci", "dev": "vite", "serve": "node app.js"}
    files = {
        "package.json": json.dumps({"scripts": scripts}),
        "web/package.json": json.dumps({"scripts": {"up": "prisma generate"}}),
        "scripts/up.sh": "pip \\\n  install -r requirements.txt",
        "scripts/outer": '#!/bin/sh\n. "$(dirname "$0")/up.sh"',
        "scripts/loop.sh": "# First run npm ci.\nsh scripts/loop.sh",
        "Makefile": "serve:\n\tuv sync",
        "launch.py": 'subprocess.run(\n    ["uv",\n     "sync"])',
        "middleware.js": 'import { createServer } from "vite";',
        "app.py": 'print("Try pip install flask")',
    }
    for file, text in files.items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(text)

    for key in ("start", "build", "prepare"):
        config = TargetConfig(**{"start": "serve", key: command})
        assert installs_dependencies(config, tmp_path) == (command in WRITERS)


def test_a_git_folder_that_a_service_leaves_in_the_worktree_is_not_obeyed(project, open_scratch):
    project.write("price.py", "")
    scratch = open_scratch()
    pointer = (scratch.root / ".git").read_bytes()
    run_in(project, scratch, "rm .git && git init -q")
    scratch.checkout(project.git("rev-parse", "HEAD"))
    assert (scratch.root / ".git").read_bytes() == pointer
