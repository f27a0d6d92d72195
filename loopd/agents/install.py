"""Build the settings files that `loopd init --agents` writes, keeping what they already hold."""

import codecs
import json
import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from loopd.errors import UserError

T = TypeVar("T", dict[str, Any], list[Any])

HOOK_SECONDS = 600
CLAUDE_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_IMPORT = re.compile(rb"(?<!\S)@(\S*AGENTS\.md)\b")
_HOOK = re.compile(r'"command": ("(?:[^"\\]|\\.)*\bloopd(?:\\"|\')? hook\b(?:[^"\\]|\\.)*")')
# Left to a person's approval are `run`, which spends money, and `start`, which can call it.
TOOLS = ("check", "bundle", "status", "diff", "try_invariant", "submit_patch", "wait")
PERMISSIONS = (
    *(f"mcp__loopd__{tool}" for tool in TOOLS),
    *(f"Bash(loopd {command})" for command in ("check", "check --explain", "diff", "status")),
)
CODEX_SERVER = """\
[mcp_servers.loopd]
command = "loopd"
args = ["mcp"]
tool_timeout_sec = 1800
"""
CODEX_GRACE = "mcp_optional_startup_grace_ms"  # by default, Codex begins without a server that is still loading
MARKER = "<!-- loopd -->"
SECTION = f"""\
{MARKER}
## Invariants

The invariants that loopd's config names say what must be true of the running service.

- After a change, run `loopd check`, or the MCP tool `check`. Exit 0 means that they hold.
- In a sandbox that forbids writing in `.git` or opening a port, use the tools. In another worktree, pass `folder`.
- For a failure, `loopd check --explain` or the tool `bundle` gives the assertion, HTTP exchanges and suspect code.
- Mend the service. Do not edit, skip or delete an invariant to make it pass; if one looks wrong, say so.
- The tool `submit_patch` proves your patch on the live service and commits it. The tool `run` has loopd find one.
- `loopd diff`, or the tool `diff`, shows each reply that your edit changed, even where no invariant looks.
- Before you add an invariant, have the tool `try_invariant` show that it passes now and can fail.
- `loopd status` says whether anything is left to do.
- `infra` and `timeout` verdicts are not wrong answers. Report them, and do not patch around them.
- LOOP.md is loopd's record. Do not edit it.
"""


class _WrongShape(Exception):
    """A settings file has a part of the wrong type, which the message names."""


def changes(folder: Path) -> dict[Path, bytes]:
    """Give the new content of each file that needs any. Nothing is written."""
    settings, servers, guide = folder / ".claude" / "settings.json", folder / ".mcp.json", folder / "AGENTS.md"
    wanted = {settings: _merged(settings, _add_hook, _add_permissions), servers: _merged(servers, _add_server)}
    wanted |= {(codex := folder / ".codex" / "config.toml"): _codex_config(codex), guide: _guide(guide)}
    wanted |= _import_of(guide, folder)
    return {path: content for path, content in wanted.items() if content}


def _add_hook(settings: dict[str, Any]) -> None:
    """Add the hook to both ends of a turn, with the command that the user's Stop hook has, if there is one."""
    command = "loopd hook"
    for event in ("Stop", "UserPromptSubmit"):
        groups: list[Any] = _part(_part(settings, "hooks", {}), event, [])
        if found := _HOOK.search(json.dumps(groups)):
            command = json.loads(found[1])
        else:
            groups.append({"hooks": [{"type": "command", "command": command, "timeout": HOOK_SECONDS}]})


def _add_permissions(settings: dict[str, Any]) -> None:
    """Let a headless Claude Code, which can ask nobody, use the tools. A user's `ask` and `deny` rules still win."""
    allowed: list[Any] = _part(_part(settings, "permissions", {}), "allow", [])
    allowed += [rule for rule in PERMISSIONS if rule not in allowed]


def _codex_config(path: Path) -> bytes | None:
    old = _read(path).removeprefix(codecs.BOM_UTF8)
    try:
        config = tomllib.loads(old.decode())
        if "loopd" in _part(config, "mcp_servers", {}):
            return None
        grace = b"" if CODEX_GRACE in config else _in_the_style_of(old, f"{CODEX_GRACE} = 10000\n")
        new = _appended(grace + old, CODEX_SERVER)
        tomllib.loads(new.decode())  # an inline table cannot grow
    except (ValueError, _WrongShape) as error:
        raise UserError(
            f"{path} is not TOML that loopd can add to: {error}.",
            f"Mend it, or add this yourself, and try again. Nothing was changed.\n{CODEX_SERVER.strip()}",
        ) from None
    return new


def _add_server(settings: dict[str, Any]) -> None:
    _part(settings, "mcpServers", {}).setdefault("loopd", {"command": "loopd", "args": ["mcp"]})


def _part(table: dict[str, Any], key: str, empty: T) -> T:
    part = table.setdefault(key, empty)
    if not isinstance(part, type(empty)):
        raise _WrongShape(f'"{key}" is not {"a list" if isinstance(empty, list) else "an object"}')
    return part


def _merged(path: Path, *additions: Callable[[dict[str, Any]], None]) -> bytes | None:
    old = _read(path)
    try:
        settings = json.loads(old.strip() or b"{}")
        if not isinstance(settings, dict):
            raise _WrongShape("it is not an object")
        before = json.dumps(settings)
        for add in additions:
            add(settings)
        if json.dumps(settings) == before:
            return None
        indent = re.search(rb'\n([ \t]+)"', old)
        new = json.dumps(settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False) + "\n"
        return _in_the_style_of(old, new)
    except (ValueError, RecursionError, _WrongShape) as error:
        raise UserError(
            f"{path} is not JSON that loopd can add to: {error}.", "Mend it and try again. Nothing was changed."
        ) from None


def _guide(path: Path) -> bytes | None:
    old = _read(path)
    return None if MARKER.encode() in old else _appended(old, SECTION)


def _import_of(guide: Path, folder: Path) -> dict[Path, bytes | None]:
    """Have Claude Code load the guide. Where it finds a CLAUDE.md, it reads AGENTS.md only through an import."""
    theirs = [path for name in CLAUDE_FILES if (path := folder / name).is_file()]
    if not theirs and not any((above / "CLAUDE.md").is_file() for above in folder.parents):
        return {}
    for path in theirs:
        prose = re.sub(rb"(?s)```.*?```|`[^`\n]*`", b"", _read(path))  # an import in code is none
        imported = {(path.parent / os.fsdecode(name)).resolve() for name in _IMPORT.findall(prose)}
        if guide.resolve() in {path.resolve(), *imported} or MARKER.encode() in prose:
            return {}
    path = theirs[0] if theirs else folder / CLAUDE_FILES[0]
    return {path: _appended(_read(path), f"@{os.path.relpath(guide, path.parent)}\n")}


def _appended(old: bytes, text: str) -> bytes:
    gap = "" if not old else "\n" if old.endswith(b"\n") else "\n\n"
    return old + _in_the_style_of(old, gap + text)


def _in_the_style_of(old: bytes, text: str) -> bytes:
    return (text.replace("\n", "\r\n") if b"\r\n" in old else text).encode()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.", "Mend that. Nothing was changed.") from None
