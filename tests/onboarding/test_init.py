import json
import shutil
import subprocess
import sys
import tomllib

import pytest

from loopd.errors import UserError
from loopd.onboarding.init import initialise
from loopd.reports.init import next_steps, summary
from tests.support.node import node_modules

FLASK = """\
from flask import Flask


def create_app():
    app = Flask(__name__)

    @app.get("/health")
    def health():
        return "ok"

    @app.get("/")
    def home():
        return {"each": 12 / 4}

    return app
"""
NODE = """\
require("http").createServer((request, response) => {
  response.statusCode = request.url === "/health" ? 200 : 404;
  response.end();
}).listen(process.env.PORT, process.env.HOST);
"""


def contents(project):
    return {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file() and ".git" not in path.parts}


def init(folder, start=None, url=None, agents=False):
    """Run `loopd init` in this process, and give what it tells the user."""
    done = initialise(folder, start, url, agents)
    return "\n".join(text for text, _ in [*summary(done), *next_steps(done)])


def test_the_first_invariant_runs_and_can_fail(project):
    project.write("services/web/src/store/__init__.py", FLASK)
    here = project.root / "services/web"
    assert "Found Flask" in project.loopd("init", cwd=here).stdout
    assert tomllib.loads(project.read("services/web/loopd.toml"))["format"] == 1
    assert not any(map(tomllib.loads(project.read("services/web/loopd.toml")).get, ("fixer", "loop")))
    assert project.loopd("check", "--json", cwd=here).outcome == "green"

    project.replace("services/web/src/store/__init__.py", "12 / 4", "12 / 0")
    ran = project.loopd("check", "--json", cwd=here)
    assert (ran.code, list(ran.verdicts.values())) == (1, ["failed", "passed"])

    plain = subprocess.run([sys.executable, "-m", "pytest"], cwd=here, env=project.env, capture_output=True, text=True)
    assert "2 skipped" in plain.stdout, "the project's own test run must not break"


@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node.js and npm")
def test_a_node_service_is_green_at_once(project):
    project.write("package.json", json.dumps({"scripts": {"start": "node server.js"}}))
    project.write("server.js", NODE)
    init(project.root)
    assert project.loopd("check", "--json", env={"npm_config_update_notifier": "false"}).outcome == "green"


@pytest.mark.slow
def test_a_stale_dist_gives_no_green(project):
    (project.root / "node_modules").symlink_to(node_modules({"typescript": "5.9.3"}))
    scripts = {"build": "tsc", "start": "node dist/server.js"}
    project.write("package.json", json.dumps({"scripts": scripts}))
    options = {"outDir": "dist", "rootDir": "src", "noCheck": True, "lib": ["es5"], "types": []}
    project.write("tsconfig.json", json.dumps({"compilerOptions": options}))
    project.write(".gitignore", "node_modules\ndist/\n")
    project.write("dist/server.js", NODE)
    project.write("src/server.ts", NODE.replace("404", "(500 as number)"))
    init(project.root)
    project.commit()

    ran = project.loopd("check", "--json", env={"npm_config_update_notifier": "false"})
    assert (ran.outcome, list(ran.verdicts.values())) == ("red", ["failed", "passed"])
    assert project.read("dist/server.js") == NODE


def test_a_venv_with_another_name_and_without_pytest(project):
    project.write("app.py", FLASK)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.root / "env"], check=True)
    told = init(project.root)
    config = tomllib.loads(project.read("loopd.toml"))
    assert config["suite"]["python"] == "env/bin/python"
    assert config["target"]["start"].startswith("env/bin/python -m flask")
    assert "lacks flask" in told
    assert "lacks pytest: uv pip install --python env/bin/python pytest" in told


@pytest.mark.parametrize(
    ("flag", "key", "value"),
    [("--start", "start", 'sh -c "run \\\\ 🛒 {port}"\n[x]'), ("--target-url", "url", "http://127.0.0.1:8123")],
)
def test_a_flag_is_written_as_given_and_never_overwrites(project, flag, key, value):
    assert project.loopd("init", flag, value).code == 0
    assert tomllib.loads(project.read("loopd.toml"))["target"] == {key: value, "disposable": False}
    before = contents(project)
    with pytest.raises(UserError, match="already holds"):
        init(project.root, **{key: value + "1"})
    assert contents(project) == before


@pytest.mark.parametrize("flags", [("--target-url", "localhost"), ("--start=x", "--target-url=y")])
def test_bad_flags_write_nothing(project, flags):
    ran = project.loopd("init", *flags)
    assert (ran.code, contents(project)) == (2, {})
    assert "Traceback" not in ran.stderr


def test_an_empty_start_command_writes_nothing(project):
    with pytest.raises(UserError, match="--start is empty"):
        init(project.root, start=" ")
    assert contents(project) == {}


def test_agents_merges_into_an_initialised_project_once(shop):
    theirs = {"hooks": [{"type": "command", "command": "make lint"}]}
    shop.write(".claude/settings.json", json.dumps({"model": "é", "hooks": {"Stop": [theirs]}}, indent="\t"))
    shop.write(".mcp.json", b'\xef\xbb\xbf{"mcpServers": {"other": {"command": "other"}}}')
    shop.write("CLAUDE.md", b"# Notes\r\nCaf\xe9")
    (shop.root / "AGENTS.md").symlink_to("CLAUDE.md")
    config = shop.read("loopd.toml")

    assert shop.loopd("init", "--agents").code == 0

    ours = {"hooks": [{"type": "command", "command": "loopd hook", "timeout": 600}]}
    hooks = {"Stop": [theirs, ours], "UserPromptSubmit": [ours]}
    assert json.loads(shop.read(".claude/settings.json")).items() > {"model": "é", "hooks": hooks}.items()
    assert '\n\t"model": "é"' in shop.read(".claude/settings.json")
    servers = json.loads(shop.read(".mcp.json"))["mcpServers"]
    assert servers == {"other": {"command": "other"}, "loopd": {"command": "loopd", "args": ["mcp"]}}
    guide = (shop.root / "CLAUDE.md").read_bytes()
    assert guide.startswith(b"# Notes\r\nCaf\xe9\r\n\r\n")
    assert b"submit_patch" in guide
    assert guide.count(b"\n") == guide.count(b"\r\n")
    assert shop.read("loopd.toml") == config

    shop.replace(".claude/settings.json", '"loopd hook"', '"uv run loopd hook --config x.toml"')
    before = contents(shop)
    init(shop.root, agents=True)
    assert contents(shop) == before


@pytest.mark.parametrize(
    ("file", "content"),
    [(".mcp.json", '{"a": 1,}'), (".mcp.json", "[]"), (".claude/settings.json", '{"hooks": {"Stop": {}}}')],
)
def test_agents_refuses_json_that_it_cannot_add_to(project, file, content):
    project.write(file, content)
    before = contents(project)
    with pytest.raises(UserError, match=f"{file} is not JSON"):
        init(project.root, agents=True)
    assert contents(project) == before
