"""Read the table of a command provider. A green run imports this."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from loopd.config.schema import ProviderConfig
from loopd.errors import UserError

SECONDS = 900
COMMAND_KEYS = frozenset({"command", "readable", "writable", "pass_env", "sandbox"})
_SHARED_KEYS = frozenset({"kind", "timeout", "model", "api_key_env", "input_price", "output_price"})


@dataclass(frozen=True)
class LoginFiles:
    """Where a program keeps its login. It gets these files, and nothing else, such as transcripts."""

    folder: str  # in HOME
    variable: str  # names another folder
    credentials: str
    settings: str
    state: str = ""  # a JSON file beside the folder, of which it gets only these keys
    state_keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class AgentPreset:
    command: str = ""
    keys: tuple[str, ...] = ()
    login: LoginFiles | None = None
    confined: str = ""  # more arguments for loopd's sandbox, in which the program's own cannot start
    unconfined: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    how_to_install: str = "Install it, or correct the command."
    how_to_log_in: str = "Name the variable that holds its key in pass_env, or the folder of its login in writable."


PRESETS = {
    "claude-code": AgentPreset(
        "claude -p --output-format json --no-session-persistence --permission-mode acceptEdits"
        ' --allowedTools "Bash($LOOPD_CHECK:*)" --setting-sources user --strict-mcp-config'
        """ --settings '{"disableAllHooks": true, "sandbox": {"enabled": false}}'"""
        " ${LOOPD_MONEY_LEFT:+--max-budget-usd $LOOPD_MONEY_LEFT}",
        keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_TOKEN"),
        login=LoginFiles(
            ".claude",
            "CLAUDE_CONFIG_DIR",
            ".credentials.json",
            "settings.json",
            ".claude.json",
            ("primaryApiKey", "oauthAccount"),
        ),
        variables={"DISABLE_AUTOUPDATER": "1", "BASH_DEFAULT_TIMEOUT_MS": "600000"},
        how_to_install="Install it with `npm install -g @anthropic-ai/claude-code`.",
        how_to_log_in="Run `claude auth login`, or export ANTHROPIC_API_KEY.",
    ),
    "codex": AgentPreset(
        "codex exec --json --ephemeral --disable hooks -c shell_environment_policy.ignore_default_excludes=false"
        " -c mcp_servers.loopd.command=loopd -c mcp_servers.loopd.enabled=false",
        keys=("CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "OPENAI_API_KEY"),
        login=LoginFiles(".codex", "CODEX_HOME", "auth.json", "config.toml"),
        confined="--sandbox danger-full-access",
        unconfined="--sandbox workspace-write",
        how_to_install="Install it with `npm install -g @openai/codex`.",
        how_to_log_in="Run `codex login`, or export CODEX_API_KEY.",
    ),
}


@dataclass(frozen=True)
class Command:
    name: str
    line: str  # for the shell
    model: str  # as the records name it
    timeout: float
    table: ProviderConfig
    preset: AgentPreset


def is_command(name: str, table: ProviderConfig) -> bool:
    return table.kind == "command" or (table.kind is None and name in PRESETS)


def key_names(table: ProviderConfig) -> tuple[str, ...]:
    return (*table.pass_env, *([table.api_key_env] if table.api_key_env else []))


def resolve(name: str, table: ProviderConfig, model: str) -> Command:
    preset = PRESETS.get(name, AgentPreset())
    if unused := sorted(table.model_fields_set - COMMAND_KEYS - _SHARED_KEYS):
        raise UserError(f"[providers.{name}] is a command, so it takes no {' or '.join(unused)}.", "Remove that.")
    line = (table.command or "").strip()
    if not line and not preset.command:
        raise UserError(f"[providers.{name}] lacks command.", 'Give one, as in command = "my-agent --yes".')
    if not line:
        arguments = preset.unconfined if table.sandbox == "off" else preset.confined
        line = " ".join(filter(None, (preset.command, arguments, model and f"--model {shlex.quote(model)}")))
    timeout = table.timeout if "timeout" in table.model_fields_set else SECONDS
    return Command(name, line, model or "command", timeout, table, preset)
