"""This decides who is asked for a patch, in what order, and with which key. A green run imports it."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final, Literal
from urllib.parse import urlsplit

from loopd.config.schema import Config, ProviderConfig
from loopd.errors import UserError
from loopd.fixers.command import presets as commands

BUILTIN: Final = "builtin"
DEFAULT_ORDER = ("venice", "nvidia", "anthropic", "openai")
HOW_TO_GET_ONE = (
    "To let a model try, export ANTHROPIC_API_KEY, OPENAI_API_KEY or VENICE_API_KEY, or run a local one with "
    "LOOP_PROVIDER_ORDER=ollama and LOOP_OLLAMA_MODEL=<model>. For a coding agent, set LOOP_PROVIDER_ORDER to "
    "claude-code or codex. If fixer.order is set, name the provider there. `loopd doctor` tests each one."
)

_ROOM_TO_THINK = {"max_output_tokens": 16_000, "timeout": 400}
_OWN_FIELDS = ("model", "messages", "system", "stream", "tools", "max_tokens", "max_completion_tokens")
_OTHER_CREDENTIALS = (
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
    "OPENAI_ADMIN_KEY",
    "OPENAI_CUSTOM_HEADERS",
)


@dataclass(frozen=True)
class Preset:
    table: Mapping[str, object] = field(default_factory=dict)  # defaults for [providers.NAME]
    keys: tuple[str, ...] = ()
    url_variable: str = ""  # the SDK's own; a key that is exported beside it belongs to that URL
    output_cap: str = "max_tokens"
    extra_body: Mapping[str, object] = field(default_factory=dict)


PRESETS = {
    "venice": Preset(
        {"kind": "openai", "base_url": "https://api.venice.ai/api/v1", "model": "default_code", **_ROOM_TO_THINK},
        keys=("VENICE_API_KEY",),
        output_cap="max_completion_tokens",
        extra_body={"venice_parameters": {"include_venice_system_prompt": False, "strip_thinking_response": True}},
    ),
    "nvidia": Preset(
        {"kind": "openai", "base_url": "https://integrate.api.nvidia.com/v1", **_ROOM_TO_THINK},
        keys=("NVIDIA_API_KEY", "NVIDIA_NIM_API_KEY"),
    ),
    "anthropic": Preset(
        {"kind": "anthropic", "base_url": "https://api.anthropic.com", "model": "claude-sonnet-5-6", **_ROOM_TO_THINK},
        keys=("ANTHROPIC_API_KEY",),
        url_variable="ANTHROPIC_BASE_URL",
    ),
    "openai": Preset(
        {"kind": "openai", "base_url": "https://api.openai.com/v1", "model": "gpt-6.2-sol", **_ROOM_TO_THINK},
        keys=("OPENAI_API_KEY",),
        url_variable="OPENAI_BASE_URL",
        output_cap="max_completion_tokens",
        extra_body={"store": False},
    ),
    "openrouter": Preset(
        {"kind": "openai", "base_url": "https://openrouter.ai/api/v1", **_ROOM_TO_THINK},
        keys=("OPENROUTER_API_KEY",),
        extra_body={
            "provider": {"require_parameters": True},
            "plugins": [{"id": "context-compression", "enabled": False}],
        },
    ),
    # Ollama silently drops whatever exceeds its context, which is 4,096 tokens by default.
    "ollama": Preset(
        {
            "kind": "openai",
            "base_url": "http://localhost:11434/v1",
            "timeout": 600,
            "max_prompt_chars": 9000,
            "max_output_tokens": 1024,
        }
    ),
}


@dataclass(frozen=True)
class Endpoint:
    name: str
    kind: Literal["openai", "anthropic"]
    base_url: str
    model: str
    api_key: str = field(repr=False)
    key_name: str  # the variable that holds the key; empty if it needs none
    timeout: float
    max_prompt_chars: int
    max_output_tokens: int
    input_price: float | None  # for a million tokens
    output_price: float | None
    anchors: bool
    output_cap: str  # what the server calls max_output_tokens
    extra_body: Mapping[str, object]
    owns_sdk_headers: bool  # the headers that its SDK reads from the environment are meant for it
    effort: str = ""
    sets_extra_body: bool = False  # the user added to it
    may_raise_cap: bool = True  # max_output_tokens is a default, and not a limit that the user or the server set
    unusable: str = ""  # why it cannot be asked, with the remedy


Entry = Endpoint | commands.Command | Literal["builtin"]  # of the order


def resolve(config: Config, environ: Mapping[str, str], dotenv: Mapping[str, str]) -> tuple[Entry, ...]:
    if BUILTIN in config.providers:
        raise UserError("[providers.builtin] is not a model's table.", "Remove it; builtin is set under [fixer].")
    listed = _first(("LOOP_PROVIDER_ORDER",), environ, dotenv)
    order = listed.replace(",", " ").split() if listed else config.fixer.order
    if order is None:
        order = [*(name for name in DEFAULT_ORDER if _first(_keys(name, config), environ)), BUILTIN]
        order = [name for name in order if not commands.is_command(name, _table(name, config))]

    def entry(name: str) -> Entry:
        if commands.is_command(name, table := _table(name, config)):
            return commands.resolve(name, table, _first((_model_variable(name),), environ, dotenv) or table.model or "")
        return BUILTIN if name == BUILTIN else _endpoint(name, config, environ, dotenv)

    return tuple(map(entry, dict.fromkeys(order)))


def identity(entry: Entry) -> str:
    """Give a text that changes when an entry comes to ask another model or command."""
    if isinstance(entry, str):
        return entry
    return f"{entry.name} {entry.model if isinstance(entry, Endpoint) else entry.line}"


def key_names(config: Config) -> frozenset[str]:
    """Name every environment variable that may hold a provider's credential."""
    presets = (key for preset in PRESETS.values() for key in preset.keys)
    agents = (key for preset in commands.PRESETS.values() for key in preset.keys)
    configured = (key for table in config.providers.values() for key in commands.key_names(table))
    return frozenset((*presets, *agents, *configured, *_OTHER_CREDENTIALS))


def how_to_get_a_model(config: Config, environ: Mapping[str, str], dotenv: Mapping[str, str]) -> str:
    """Say what is missing when the chain holds no model."""
    setting = "LOOP_PROVIDER_ORDER" if _first(("LOOP_PROVIDER_ORDER",), environ, dotenv) else "fixer.order"
    with_keys = (name for name in PRESETS if _first(_keys(name, config), environ, dotenv))
    if ready := list(dict.fromkeys([*config.providers, *with_keys])):
        return f"To let a model try, name {' or '.join(ready)} in {setting}."
    return HOW_TO_GET_ONE


def merged(base: Mapping[str, object], more: Mapping[str, object]) -> dict[str, object]:
    """Lay one table over another, and so too the tables that both hold under one key."""
    result = dict(base)
    for key, value in more.items():
        below = result.get(key)
        result[key] = merged(below, value) if isinstance(below, Mapping) and isinstance(value, Mapping) else value
    return result


def how_to_name_a_model(name: str) -> str:
    return f"Set {_model_variable(name)}, or model under [providers.{name}], to a model that it serves."


def _model_variable(name: str) -> str:
    return f"LOOP_{re.sub(r'[^A-Z0-9]', '_', name.upper())}_MODEL"


def _first(names: tuple[str, ...], *places: Mapping[str, str]) -> str:
    return next((value for place in places for name in names if (value := (place.get(name) or "").strip())), "")


def _table(name: str, config: Config) -> ProviderConfig:
    return config.providers.get(name) or ProviderConfig()


def _keys(name: str, config: Config) -> tuple[str, ...]:
    table = config.providers.get(name)
    if table and table.api_key_env is not None:
        return (table.api_key_env,) if table.api_key_env else ()
    return PRESETS.get(name, Preset()).keys


def _endpoint(name: str, config: Config, environ: Mapping[str, str], dotenv: Mapping[str, str]) -> Endpoint:
    if name not in PRESETS and name not in config.providers:
        known = list(dict.fromkeys([*PRESETS, *commands.PRESETS, *config.providers, BUILTIN]))
        near = difflib.get_close_matches(name.lower(), known, 1)
        advice = f"Did you mean {near[0]!r}?" if near else f"Use one of {', '.join(known)}."
        raise UserError(f"The provider order names {name!r}, which is unknown.", f"{advice} Or add [providers.{name}].")
    preset = PRESETS.get(name, Preset())
    given = _table(name, config).model_dump(exclude_unset=True, exclude_none=True)
    if unused := sorted(commands.COMMAND_KEYS & given.keys()):
        raise UserError(f"[providers.{name}] sets {unused[0]}, which only a command takes.", 'Set kind = "command".')
    table = ProviderConfig.model_validate({**preset.table, **given})
    model = _first((_model_variable(name),), environ, dotenv) or table.model or ""
    if table.kind is None or table.kind == "command" or not table.base_url or not (model or name in PRESETS):
        fields = {"kind": table.kind, "base_url": table.base_url, "model": model}
        raise UserError(
            f"[providers.{name}] lacks {' and '.join(key for key, value in fields.items() if not value)}.",
            'A provider that is not a preset needs kind ("openai" or "anthropic"), base_url and model.',
        )
    if taken := [key for key in _OWN_FIELDS if key in table.extra_body]:
        raise UserError(
            f"extra_body in [providers.{name}] sets {' and '.join(taken)}, which loopd decides.",
            "Remove that. The table has model and max_output_tokens for those two.",
        )

    keys = _keys(name, config)
    api_key = _first(keys, environ, dotenv)
    key_name = next((key for key in keys if _first((key,), environ, dotenv) == api_key), "")
    usual_key = bool(preset.url_variable) and keys == preset.keys
    base_url = table.base_url
    if usual_key and "base_url" not in given:
        # The app's .env must not redirect a key that was exported for the real provider.
        places = (environ,) if _first(keys, environ) else (environ, dotenv)
        base_url = _first((preset.url_variable,), *places).rstrip("/") or base_url

    unusable = ""
    if keys and not api_key:
        unusable = f"It has no key. Set {' or '.join(keys)} in the environment or in .env."
    elif not re.fullmatch(r"[ -~]*", api_key):
        unusable = f"{key_name} holds a line break or a character that is not ASCII. Copy the key again."
    elif not _is_url(base_url):
        unusable = f"{preset.url_variable} is not an http or https URL. Correct it or unset it."
    elif not model:
        unusable = f"No model is named. {how_to_name_a_model(name)}"
    return Endpoint(
        name=name,
        kind=table.kind,
        base_url=base_url,
        model=model,
        api_key=api_key,
        key_name=key_name,
        timeout=table.timeout,
        max_prompt_chars=table.max_prompt_chars,
        max_output_tokens=table.max_output_tokens,
        input_price=table.input_price,
        output_price=table.output_price,
        anchors=not preset.keys if table.anchors is None else table.anchors,
        output_cap=preset.output_cap,
        extra_body=merged(preset.extra_body, table.extra_body),
        owns_sdk_headers=usual_key and table.kind == name,
        effort=table.effort or "",
        sets_extra_body=bool(table.extra_body),
        may_raise_cap="max_output_tokens" not in given,
        unusable=unusable,
    )


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)
