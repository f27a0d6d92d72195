"""The public names of the loopd at hand, as sets of facts. A later release may add facts, and must keep the old."""

import inspect
import json
import re
import subprocess

import yaml

import loopd.testing
from loopd.config.schema import Config
from tests.release.recording import in_background


def commands(project):
    names = re.findall(r"(?m)^  (\w[\w-]*)", project.loopd("--help").stdout.partition("Commands:")[2])
    for words in ([], *([name] for name in names)):
        command, text = " ".join(["loopd", *words]), project.loopd(*words, "--help").stdout
        yield command
        for flags, value in re.findall(r"(?m)^  (-[\w-]+(?:, -[\w-]+)*)( \S+)?", text):
            yield from (f"{command} {flag}{' VALUE' if value else ''}" for flag in flags.split(", "))


def config_keys():
    return _schema_facts("config", Config.model_json_schema())


def mcp_tools(project):
    for tool in _listed_tools(project):
        yield from _schema_facts(f"{tool['name']}.arguments", tool["inputSchema"])
        yield from _schema_facts(f"{tool['name']}.result", tool["outputSchema"])


def action(file):
    described = yaml.safe_load(file.read_text())
    for name, details in described["inputs"].items():
        yield f"input {name} " + ("is required" if details.get("required") else f"= {details.get('default')!r}")
    yield from (f"output {name}" for name in described["outputs"])


def testing_names():
    for name in loopd.testing.__all__:
        for place, each in enumerate(inspect.signature(getattr(loopd.testing, name)).parameters.values(), 1):
            default = "is required" if each.default is each.empty else f"= {each.default!r}"
            how = {each.KEYWORD_ONLY: "by name", each.VAR_POSITIONAL: "the rest"}.get(each.kind, f"number {place}")
            yield f"{name}: {each.name} ({how}) {'is optional' if each.kind == each.VAR_POSITIONAL else default}"


def _listed_tools(project):
    """Asked in a fixed version of the protocol, as a client that is never upgraded would."""
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with in_background(project, "mcp", stdin=subprocess.PIPE, stderr=None) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        def ask(number, method, params):
            send(id=number, method=method, params=params)
            return next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == number)["result"]

        ask(0, "initialize", hello)
        send(method="notifications/initialized")
        return ask(1, "tools/list", {})["tools"]


def _schema_facts(path, schema, definitions=None):
    """Of a JSON Schema: each field's types, choices and default, whatever the classes behind it are called."""
    definitions = definitions or schema.get("$defs", {})
    if "$ref" in schema:
        schema = {**definitions[schema["$ref"].rpartition("/")[2]], **schema}
    if "type" in schema:
        yield f"{path} may be {schema['type']}"
    if "default" in schema:
        yield f"{path} = {json.dumps(schema['default'])}"
    for choice in schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield f"{path} may be {json.dumps(choice)}"
    for name in schema.get("required", []):
        yield f"{path}.{name} is required"
    # What only a further alternative requires is demanded of no caller.
    parts = [(path, {**each, "required": []} if at else each) for at, each in enumerate(schema.get("anyOf", []))]
    parts += [(f"{path}.{name}", each) for name, each in schema.get("properties", {}).items()]
    parts += [(f"{path}[]", schema.get("items")), (f"{path}.*", schema.get("additionalProperties"))]
    for inner_path, inner in parts:
        if isinstance(inner, dict):
            yield from _schema_facts(inner_path, inner, definitions)
