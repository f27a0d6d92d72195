import os

from loopd.config.load import load
from loopd.redaction import MARK
from loopd.run import env_files, secrets
from loopd.run.secrets import redactor_for

VALUE = "plum-tart-99"


def test_env_files_are_found_by_name_but_not_templates_source_or_a_dependencys(project):
    loaded = """.env.local .envrc prod.env backend/.env apps/web/.env.development.local .flaskenv .dev.vars
        .envs/.local/.django"""
    others = ".env.example backend/.env.sample .env.ts env.py environment.yml node_modules/a/.env"
    for name in f"{loaded} {others}".split():
        project.write(name, "")
    found = [str(path.relative_to(project.root)) for path in env_files.find([project.root], 1000)]
    assert sorted(name for name in found if (project.root / name).is_file()) == sorted(loaded.split())


def test_whatever_can_be_read_of_them_counts(tmp_path):
    (tmp_path / "a").write_bytes(f'use flake\r\nexport DB_PASSWORD="{VALUE}"\r\nPORT=8000\r\n'.encode("utf-16"))
    os.mkfifo(tmp_path / "pipe")
    assert env_files.secrets_in([tmp_path / "pipe", tmp_path / "missing", tmp_path, tmp_path / "a"]) == [VALUE]


def test_a_file_that_the_start_command_names_counts_wherever_it_is(project):
    (project.home / "settings").write_text(f"API_TOKEN={VALUE}")
    project.configure(target={"start": "node --env-file=../settings app.js"})
    assert redactor_for(load(project.root, project.root)).text(VALUE) == MARK


def test_a_large_repo_is_searched_whole_only_when_there_is_a_failure_to_show(project, monkeypatch):
    monkeypatch.setattr(secrets, "NEAR_ENTRIES", 3)
    project.write("a/b/c/d/.env", f"API_TOKEN={VALUE}")
    redactor = redactor_for(load(project.root, project.root))
    assert [redactor.text(VALUE), redactor.text(f"log\n{VALUE}")] == [VALUE, f"log\n{MARK}"]
