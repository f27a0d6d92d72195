"""Write the reference pages and config.example.toml from the code. `make docs` runs this."""

import ast
import inspect
import json
import sys
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import anyio
import click
import yaml
from mcp import Client, StdioServerParameters
from mcp.types import Tool

from loopd.cli import COMMANDS, cli
from loopd.config import schema
from loopd.fixers.command.presets import PRESETS as AGENTS
from loopd.fixers.llm.presets import PRESETS
from loopd.state.events import Outcome, RunEnded, RunStarted
from loopd.state.record import Record

ROOT = Path(__file__).parents[1]
NOTICE = "Written by `make docs` from the code. Do not edit."
OUTCOMES = {
    "green": "At least one invariant passed, and all blocking ones held in one whole pass.",
    "fixed": "The run began red, and its patches made it green and have landed.",
    "red": "A blocking invariant still fails. Patches that fixed others have landed.",
    "proposed": "A patch is waiting for you.",
    "error": "The usage or config is wrong, the service or suite cannot start, or a deployment could not be restored.",
    "inconclusive": "Something could not be judged, as after an outage, a time-out, or a suite that only skipped.",
    "busy": "Another run holds this worktree.",
    "interrupted": "A signal stopped the run, and everything was put back.",
    "applied": "`apply` committed a patch that this target cannot verify.",
    "reverted": "`revert` took a run's patches out. It verifies nothing.",
}
MORE_SUITES = "Any number of further suites, each with the keys of `[suite]`. Their ids begin with `NAME:`."
TYPE_NAMES = {str: "text", bool: "boolean", int: "integer", float: "number", tuple: "list", dict: "table"}
# Without these, the example would describe neither a service nor a provider.
SET_IN_THE_EXAMPLE = {"start", "ready", "kind", "base_url", "model"}


@dataclass(frozen=True)
class Key:
    name: str
    type: str
    default: str  # as TOML, or empty if there is none
    meaning: str
    example: str


def files() -> dict[Path, str]:
    pages = {
        "docs/reference/commands.md": commands_page(),
        "docs/reference/config.md": config_page(),
        "config.example.toml": example_config(),
    }
    return {ROOT / path: "\n\n".join(parts) + "\n" for path, parts in pages.items()}


def commands_page() -> Iterator[str]:
    yield f"<!-- {NOTICE} -->\n# Commands"
    yield "`RUN` is a run's id, or any start or end of it that is unique. Every command takes `--help`."
    commands = {name: cli.get_command(click.Context(cli), name) for name in COMMANDS}
    yield table(["Command", "Purpose"], ([usage(each), COMMANDS[name]] for name, each in commands.items()))

    yield "## Flags"
    users: dict[tuple[str, str], list[str]] = {}
    for name, command in commands.items():
        for option in (each for each in command.params if isinstance(each, click.Option)):
            flag, _ = option.get_help_record(click.Context(command))
            users.setdefault((flag, option.help), []).append(name)
    rows = ([f"`{flag}`", ", ".join(names), text] for (flag, text), names in users.items())
    yield table(["Flag", "Commands", "Meaning"], rows)

    yield "## Exit codes"
    yield table(["Outcome", "Exit", "Meaning"], ([f"`{o}`", exit_code(o), OUTCOMES[o]] for o in get_args(Outcome)))
    yield (
        "Where several fit, the first of `proposed`, `red`, `inconclusive` and `fixed` wins. `diff` exits 1 if a\n"
        'reply changed, and `draft "SENTENCE"` if it kept nothing. `status` and `strength` exit 0 whatever they find.'
    )

    yield "## MCP tools"
    rows = ([f"`{tool.name}`", quoted(tool.input_schema["properties"]), summary(tool)] for tool in anyio.run(mcp_tools))
    yield table(["Tool", "Arguments", "Purpose"], rows)

    yield "## The GitHub action"
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    rows = (
        [f"`{name}`", code(each.get("default", "")), each["description"]] for name, each in action["inputs"].items()
    )
    yield table(["Input", "Default", "Meaning"], rows)
    yield table(["Output", "Meaning"], ([f"`{name}`", each["description"]] for name, each in action["outputs"].items()))

    yield "## Shell completion"
    yield (
        '```sh\neval "$(_LOOPD_COMPLETE=bash_source loopd)"    # or zsh_source\n'
        "_LOOPD_COMPLETE=fish_source loopd | source\n```"
    )


def usage(command: click.Command) -> str:
    return code(" ".join(["loopd", command.name, *command.collect_usage_pieces(click.Context(command))[1:]]))


def exit_code(outcome: Outcome) -> str:
    number = Record([RunStarted(run_id="", command="run"), RunEnded(outcome=outcome)]).exit_code
    return f"{number} + signal" if outcome == "interrupted" else str(number)


async def mcp_tools() -> list[Tool]:
    async with Client(StdioServerParameters(command=sys.executable, args=["-m", "loopd", "mcp"], cwd=ROOT)) as client:
        return (await client.list_tools()).tools


def summary(tool: Tool) -> str:
    return tool.description.partition("\n")[0]


def config_page() -> Iterator[str]:
    yield f"<!-- {NOTICE} -->\n# Configuration"
    yield (
        "loopd reads `--config FILE`, or else the nearest `loopd.toml` or `[tool.loopd]` in `pyproject.toml`, up to\n"
        "the repo's root. Failing that, and with no URL given, it reads the only `loopd.toml` up to two folders down.\n"
        "That file's folder is the project, so each service of a monorepo can have its own. Paths\n"
        "start there, and commands run there in `/bin/sh`. Times are in seconds. Flags override\n"
        "[the environment](formats.md#environment-variables), which overrides `.env`, which overrides the file.\n"
        "[config.example.toml](../../config.example.toml) has an example of each key."
    )
    for name, section in sections():
        if name == "suites.NAME":
            yield f"## [{name}]\n\n{MORE_SUITES}"
            continue
        if name:
            yield f"## [{name}]\n\n{section.__doc__}"
        rows = ([f"`{key.name}`", key.type, code(key.default), key.meaning] for key in keys_of(section))
        yield table(["Key", "Type", "Default", "Meaning"], rows)

    yield "## Provider presets"
    limits = ("max_prompt_chars", "max_output_tokens", "timeout")
    rows = []
    for name, preset in PRESETS.items():
        values = {limit: schema.ProviderConfig.model_fields[limit].default for limit in limits} | dict(preset.table)
        rows.append([f"`{name}`", quoted(preset.keys), code(values.get("model", "")), *(values[n] for n in limits)])
    yield table(["Name", "Key", "Model", *map(code, limits)], rows)
    yield f"The presets {quoted(AGENTS)} are [coding agents](../guides/providers.md#let-a-coding-agent-fix-it)."


def example_config() -> Iterator[str]:
    yield f"# {NOTICE}\n# Every key of loopd.toml, with its default or else an example."
    for name, section in sections():
        if name == "suites.NAME":
            yield f'# {MORE_SUITES.replace("`", "")}\n# [suites.unit]\n# paths = ["tests"]\n# live = false'
            continue
        lines = [f"[{name.replace('NAME', 'local')}]"] if name else []
        for key in keys_of(section):
            choices = f" Values: {key.type}." if '"' in key.type else ""
            lines += (f"# {line}" for line in textwrap.wrap((key.meaning + choices).replace("`", ""), 118))
            is_set = key.default or key.name in SET_IN_THE_EXAMPLE
            lines.append(f"{'' if is_set else '# '}{key.name} = {key.default or key.example}")
        yield "\n".join(lines)


def sections() -> Iterator[tuple[str, type[schema.Section]]]:
    """List the top level, whose name is empty, and then each table."""
    yield "", schema.Config
    for name, field in schema.Config.model_fields.items():
        if section := section_in(field.annotation):
            yield name if section is field.annotation else f"{name}.NAME", section


def section_in(annotation: Any) -> type[schema.Section] | None:
    kinds = (each for each in (annotation, *get_args(annotation)) if isinstance(each, type))
    return next((each for each in kinds if issubclass(each, schema.Section)), None)


def keys_of(section: type[schema.Section]) -> Iterator[Key]:
    descriptions = {
        statement.target.id: inspect.cleandoc(following.value.value)
        for statement, following in pairwise(ast.parse(inspect.getsource(section)).body[0].body)
        if isinstance(statement, ast.AnnAssign) and isinstance(following, ast.Expr)
    }
    for name, field in section.model_fields.items():
        if not section_in(field.annotation):
            meaning, _, example = descriptions.get(name, "").partition("Example: ")
            if not meaning or (field.default is None and not example):
                raise ValueError(f"{section.__name__}.{name} needs a description, and an example if it has no default.")
            default = "" if field.default is None else json.dumps(field.default)
            yield Key(field.alias or name, type_name(field.annotation), default, " ".join(meaning.split()), example)


def type_name(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(code(json.dumps(each)) for each in arguments)
    if origin is tuple and get_origin(arguments[0]) is Literal:
        return f"list of {type_name(arguments[0])}"
    return TYPE_NAMES.get(origin or annotation) or type_name(arguments[0])  # inside Optional or Annotated


def table(headings: list[str], rows: Iterable[list[Any]]) -> str:
    head, *body = ("| " + " | ".join(str(cell).replace("|", r"\|") for cell in row) + " |" for row in (headings, *rows))
    return "\n".join([head, "|---" * len(headings) + "|", *body])


def code(text: str) -> str:
    return f"`{text}`" if text else ""


def quoted(names: Iterable[str]) -> str:
    return ", ".join(map(code, names))


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
