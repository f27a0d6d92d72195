import json
import re
import tomllib

import pytest

from loopd.agents.install import changes
from loopd.errors import UserError


def install(folder, **files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text)
    written = changes(folder)
    for path, content in written.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    assert changes(folder) == {}
    return {str(path.relative_to(folder)): content for path, content in written.items() if "CLAUDE" in path.name}


@pytest.mark.parametrize(
    ("files", "written"),
    [
        ({}, {}),
        ({"CLAUDE.md": b"# Notes\r\n"}, {"CLAUDE.md": b"# Notes\r\n\r\n@AGENTS.md\r\n"}),
        ({"CLAUDE.md": b"See @./AGENTS.md too\n"}, {}),
        ({"CLAUDE.md": b"```\n@AGENTS.md\n```\n"}, {"CLAUDE.md": b"```\n@AGENTS.md\n```\n\n@AGENTS.md\n"}),
        ({".claude/CLAUDE.md": b"Notes\n"}, {".claude/CLAUDE.md": b"Notes\n\n@../AGENTS.md\n"}),
        ({"../CLAUDE.md": b"The whole repo\n"}, {"CLAUDE.md": b"@AGENTS.md\n"}),
    ],
)
def test_a_claude_md_comes_to_import_the_guide(tmp_path, files, written):
    (tmp_path / "app").mkdir()
    assert install(tmp_path / "app", **files) == written


def test_a_stop_hook_from_an_earlier_release_gains_its_twin_at_the_prompt(tmp_path):
    stop = [{"hooks": [{"type": "command", "command": '"$HOME/bin/loopd" hook --config a.toml', "timeout": 600}]}]
    install(tmp_path, **{".claude/settings.json": json.dumps({"hooks": {"Stop": stop}}).encode()})
    hooks = json.loads((tmp_path / ".claude/settings.json").read_text())["hooks"]
    assert hooks == {"Stop": stop, "UserPromptSubmit": stop}


def test_permissions_and_codexs_server_join_what_is_there_and_spend_nothing(tmp_path):
    files = {".claude/settings.json": b'{"permissions": {"allow": ["Edit"]}}', ".codex/config.toml": b'model = "m"'}
    install(tmp_path, **files)
    allowed = json.loads((tmp_path / ".claude/settings.json").read_text())["permissions"]["allow"]
    assert allowed[0] == "Edit" and "mcp__loopd__check" in allowed and not re.search("run|start", str(allowed))
    codex = tomllib.loads((tmp_path / ".codex/config.toml").read_text())
    assert codex["model"] == "m" and codex["mcp_servers"]["loopd"]["args"] == ["mcp"]
    with pytest.raises(UserError, match="add this yourself"):
        install(tmp_path, **{".codex/config.toml": b"mcp_servers = { other = {} }"})
