"""Bad input gets one clear message, and changes nothing."""

import re
import shutil
import tomllib
from pathlib import Path

import pytest

from loopd.config.load import keys, load
from tests.support.project import toml

START = {"start": "python app.py"}
CASES = {
    "misspelt key": (toml({"target": {"strat": "x"}}), [], "did you mean target.start?"),
    "key in the wrong table": (toml({"target": {"max_iterations": 2}}), [], "did you mean loop.max_iterations?"),
    "misspelt provider key": ('[providers.mine]\nmodle = "x"', [], "did you mean providers.mine.model?"),
    "not TOML": ("[target\n", [], "line 1"),
    "no-break space after a key": ('[target]\nstart\xa0= "x"', [], "no-break space"),
    "no-break space in start": (toml({"target": {"start": "python\xa0app.py"}}), [], "no-break space"),
    "no-break space in build": (toml({"target": {**START, "build": "make\xa0all"}}), [], "no-break space"),
    "newer format": ("format = 2", [], "upgrading"),
    "text for a list": (toml({"suite": {"paths": "invariants"}}), [], "must be a list"),
    "deploy without disposable": (
        toml({"target": {"url": "http://127.0.0.1:1", "deploy": "x"}}),
        [],
        "disposable = true",
    ),
    "no target": ("", [], "loopd init"),
    "bad URL": ("", ["--target-url", "localhost:80"], "must be a URL such as"),
    "missing config": ("", ["--config", "nowhere.toml"], "nowhere.toml"),
    "unknown flag": ("", ["--wrong"], "--wrong"),
    "unknown commit": (toml({"target": START}), ["--since", "never"], "names no commit"),
    "unknown provider": (toml({"target": START, "fixer": {"order": ["antropic"]}}), [], "anthropic"),
    "missing command": (toml({"target": {"start": "no-such-server"}}), [], "no-such-server"),
    "never ready": (toml({"target": {"start": "sleep 600", "ready_timeout": 0.3}}), [], "ready_timeout"),
    "missing suite": (toml({"target": START}), ["nowhere"], "nowhere"),
    "empty selection": (toml({"target": START}), ["-k", "nothing_matches"], "invariant"),
}


@pytest.mark.parametrize(("config", "flags", "told"), CASES.values(), ids=CASES)
def test_one_clear_message_and_nothing_changed(shop, config, flags, told):
    shop.write("loopd.toml", config)
    head = shop.commit()
    ran = shop.loopd("run", "--json", *flags)

    assert (ran.code, ran.outcome) == (2, "error")
    assert told in ran.json["message"]
    assert told in ran.stderr
    assert "Traceback" not in ran.stderr
    assert (shop.git("rev-parse", "HEAD"), shop.git("status", "--porcelain", "--ignored")) == (head, "")
    assert not shop.processes()


def test_outside_a_repo(shop):
    shutil.rmtree(shop.root / ".git")
    ran = shop.loopd("run", env={"GIT_CEILING_DIRECTORIES": str(shop.home)})
    assert ran.code == 2
    assert "git init" in ran.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them_read_as_clean_ones(tmp_path, monkeypatch, encoding):
    monkeypatch.delenv("TARGET_URL", raising=False)
    monkeypatch.delenv("LOOP_MAX_ITERATIONS", raising=False)
    config = "[tool.loopd.target]\r\nurl = ' http://127.0.0.1:9/ '\r\n[tool.loopd.loop]\r\nmax_iterations = 1\r\n"
    (tmp_path / "pyproject.toml").write_bytes(config.encode(encoding))
    (tmp_path / ".env").write_bytes("export LOOP_MAX_ITERATIONS=\"2\" # why\r\nNAME = 'a b'\r\n".encode(encoding))
    (tmp_path / "deep").mkdir()
    settings = load(tmp_path / "deep", tmp_path)

    assert (settings.project, settings.config.target.url) == (tmp_path, "http://127.0.0.1:9")
    assert (settings.config.loop.max_iterations, settings.dotenv["NAME"]) == (2, "a b")
    monkeypatch.setenv("LOOP_MAX_ITERATIONS", "3")
    assert load(tmp_path, tmp_path).config.loop.max_iterations == 3
    assert load(tmp_path, tmp_path, max_iterations=5).config.loop.max_iterations == 5


def test_the_example_config_is_valid_and_shows_every_key(tmp_path):
    example = Path(__file__).parents[2] / "config.example.toml"
    assert load(tmp_path, tmp_path, example).config.target.start
    lines = [re.sub(r"^# (?=\w+ = |\[[\w.]+\]$)", "", line) for line in example.read_text().splitlines()]
    shown = tomllib.loads("\n".join(lines))
    for key in (key for key in keys() if not key.startswith("suites.")):  # those are the keys of [suite]
        table = shown
        for part in key.split("."):
            table = next(iter(table.values())) if part == "*" else table[part]
