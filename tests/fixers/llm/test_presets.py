"""Who is asked, and what each one is sent."""

import pytest

from loopd.config.schema import Config
from loopd.errors import UserError
from loopd.fixers.llm.model import Model
from loopd.fixers.llm.presets import BUILTIN, PRESETS, how_to_get_a_model, key_names, resolve
from tests.fixers.llm.rig import GOOD, schema_of
from tests.support.provider import Raw

LOCAL = {"kind": "openai", "base_url": "http://unused.invalid/v1", "model": "m"}
KEYS = {preset.keys[0]: f"key-of-{name}" for name, preset in PRESETS.items() if preset.keys}


def chain(order=None, environ=None, dotenv=None, **providers):
    return resolve(Config(fixer={"order": order}, providers=providers), environ or {}, dotenv or {})


def names(*arguments, **options):
    return [each if each == BUILTIN else each.name for each in chain(*arguments, **options)]


def test_the_default_order_is_those_with_an_exported_key():
    assert names(environ=KEYS) == ["venice", "nvidia", "anthropic", "openai", "builtin"]
    assert names(environ={"NVIDIA_NIM_API_KEY": "k", "VENICE_API_KEY": " "}, local=LOCAL) == ["nvidia", "builtin"]
    assert names(environ={"MINE": "k"}, openai={"api_key_env": "MINE"}) == ["openai", "builtin"]


def test_a_key_in_dotenv_serves_only_a_provider_that_an_order_names():
    assert names(dotenv=KEYS) == ["builtin"]
    assert chain(["openai"], dotenv=KEYS)[0].api_key == "key-of-openai"


def test_an_order_is_the_whole_chain():
    assert names([], KEYS) == []
    assert names(["builtin", "local", "builtin"], KEYS, local=LOCAL) == ["builtin", "local"]


def test_the_environment_beats_dotenv_which_beats_the_file():
    environ = {"LOOP_PROVIDER_ORDER": " nvidia, my-box,", "LOOP_MY_BOX_MODEL": "exported", "NVIDIA_NIM_API_KEY": "a"}
    dotenv = {"LOOP_PROVIDER_ORDER": "my-box", "LOOP_MY_BOX_MODEL": "dotted", "NVIDIA_API_KEY": "b"}
    nvidia, box = chain(["openai"], environ, dotenv, **{"my-box": LOCAL})
    assert (nvidia.api_key, nvidia.key_name, box.model) == ("a", "NVIDIA_NIM_API_KEY", "exported")
    assert [each.model for each in chain(["openai"], {}, dotenv, **{"my-box": LOCAL})] == ["dotted"]


def test_a_table_overrides_only_its_own_fields():
    (ollama,) = chain(["ollama"], ollama={"model": "m", "timeout": 5})
    assert (ollama.model, ollama.timeout, ollama.max_prompt_chars, ollama.unusable) == ("m", 5, 9000, "")


def test_an_sdks_base_url_moves_only_its_own_preset_and_only_the_key_beside_it():
    gateway = {"OPENAI_BASE_URL": "http://gateway.invalid/v1"}
    openai, venice = chain(["openai", "venice"], {**KEYS, **gateway})
    assert (openai.base_url, venice.base_url) == ("http://gateway.invalid/v1", PRESETS["venice"].table["base_url"])
    assert chain(["openai"], {}, {**KEYS, **gateway})[0].base_url == "http://gateway.invalid/v1"
    assert chain(["openai"], KEYS, gateway)[0].base_url == PRESETS["openai"].table["base_url"]


@pytest.mark.parametrize(
    ("name", "environ", "remedy"),
    [
        ("nvidia", {}, "Set NVIDIA_API_KEY or NVIDIA_NIM_API_KEY"),
        ("nvidia", KEYS, "Set LOOP_NVIDIA_MODEL"),
        ("ollama", {}, "Set LOOP_OLLAMA_MODEL"),
        ("venice", {"VENICE_API_KEY": "two\nlines"}, "Copy the key again"),
        ("openai", {**KEYS, "OPENAI_BASE_URL": "http://["}, "OPENAI_BASE_URL is not"),
    ],
)
def test_an_unusable_provider_names_the_remedy(name, environ, remedy):
    assert remedy in chain([name], environ)[0].unusable


@pytest.mark.parametrize(
    ("order", "tables", "message"),
    [
        (["antropic"], {}, "Did you mean 'anthropic'"),
        (["zzz"], {}, "Use one of venice"),
        (["local"], {"local": {"kind": "openai"}}, "lacks base_url and model"),
        (None, {"builtin": LOCAL}, "Remove it"),
    ],
)
def test_a_bad_order_or_table_is_an_error(order, tables, message):
    with pytest.raises(UserError, match=message):
        chain(order, **tables)


def test_key_names_cover_presets_tables_and_sdk_credentials():
    found = key_names(Config(providers={"local": {**LOCAL, "api_key_env": "MINE"}}))
    assert found >= {*KEYS, "MINE", "NVIDIA_NIM_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_CUSTOM_HEADERS"}
    assert "key-of" not in repr(chain(environ=KEYS))


@pytest.fixture
def sent(rig, provider, monkeypatch):
    """The request that a provider gets when every SDK variable is set."""
    decoy = provider(GOOD)
    environ = {
        **KEYS,
        "OPENAI_ORG_ID": "org-of-openai",
        "OPENAI_PROJECT_ID": "project-of-openai",
        "OPENAI_ADMIN_KEY": "admin-of-openai",
        "OPENAI_CUSTOM_HEADERS": "X-Team: team-of-openai\nauthorization: Bearer custom-of-openai",
        "OPENAI_BASE_URL": decoy.url,
        "ANTHROPIC_AUTH_TOKEN": "token-of-anthropic",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Api-Key: team-of-anthropic\nAUTHORIZATION: Bearer custom-of-anthropic",
        "ANTHROPIC_BASE_URL": decoy.url,
        "MINE": "my-own-key",
    }
    for name, value in environ.items():
        monkeypatch.setenv(name, value)

    def send(name, **table):
        server = provider(GOOD)
        (endpoint,) = chain([name], environ, **{name: {"base_url": server.url, "model": "m", **table}})
        assert Model(endpoint, rig.redactor, rig.budget, rig.events.append).propose(rig.case)
        assert decoy.requests == []
        return server.requests[0]

    return send


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_gets_its_own_key_and_nothing_of_anothers(sent, name):
    request = sent(name)
    assert request.headers["authorization"] == ("Bearer none" if name == "ollama" else f"Bearer key-of-{name}")
    assert "-of-" not in str(request).replace(f"-of-{name}", "")


@pytest.mark.parametrize(("variable", "key"), [(None, "none"), ("MINE", "my-own-key")])
def test_a_custom_endpoint_gets_nothing_from_the_sdks_environment(sent, kind, variable, key):
    request = sent("local", kind=kind, api_key_env=variable)
    assert request.headers["authorization"] == f"Bearer {key}"
    assert request.headers.get("x-api-key") == (key if kind == "anthropic" else None)
    assert "-of-" not in str(request)


def test_a_gateway_behind_the_anthropic_preset_gets_the_key_in_both_headers(sent, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_CUSTOM_HEADERS")
    headers = sent("anthropic").headers
    assert (headers["x-api-key"], headers["authorization"]) == ("key-of-anthropic", "Bearer key-of-anthropic")


@pytest.mark.parametrize(("total", "written"), [(900, 800), (120, 20), (50, 20), (None, 20)])
def test_thinking_that_only_the_total_counts_is_output(rig, provider, total, written):
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": total}
    server = provider(Raw(200, {"choices": [{"message": {"content": "{}"}}], "usage": usage}))
    (endpoint,) = chain(["local"], {}, local=server.table())
    Model(endpoint, rig.redactor, rig.budget, rig.events.append).propose(rig.case)
    assert {event.output_tokens for event in rig.events if getattr(event, "input_tokens", 0)} == {written}


def test_an_sdks_headers_reach_its_own_provider_unless_the_key_is_another(sent):
    assert sent("openai").headers["openai-organization"] == "org-of-openai"
    assert sent("anthropic").headers["x-api-key"] == "team-of-anthropic"
    assert "-of-" not in str(sent("openai", api_key_env="MINE"))


@pytest.mark.parametrize(
    ("name", "extras"),
    [
        (
            "venice",
            {
                "max_completion_tokens": 16_000,
                "venice_parameters": {"include_venice_system_prompt": False, "strip_thinking_response": True},
            },
        ),
        ("nvidia", {"max_tokens": 16_000}),
        ("openai", {"max_completion_tokens": 16_000, "store": False}),
        (
            "openrouter",
            {
                "max_tokens": 16_000,
                "provider": {"require_parameters": True},
                "plugins": [{"id": "context-compression", "enabled": False}],
            },
        ),
        ("ollama", {"max_tokens": 1024}),
    ],
)
def test_the_request_of_an_openai_style_preset(sent, name, extras):
    request = sent(name)
    assert request.path == "/chat/completions"
    assert request.body["response_format"]["json_schema"]["strict"] is True
    assert ("enum" in str(schema_of(request))) == (name == "ollama")
    assert {k: v for k, v in request.body.items() if k not in ("model", "messages", "response_format")} == extras


def test_the_request_of_the_anthropic_preset(sent):
    request = sent("anthropic", max_output_tokens=64_000)
    assert request.path == "/v1/messages"
    assert set(request.body) == {"model", "system", "messages", "max_tokens", "output_config"}
    assert request.body["messages"][0]["content"][0]["cache_control"] == {"type": "ephemeral"}
    assert "enum" not in str(schema_of(request))


@pytest.mark.parametrize(
    ("config", "environ", "dotenv", "advice"),
    [
        ({}, {}, {}, "export ANTHROPIC_API_KEY"),
        ({}, {}, {"OPENAI_API_KEY": "k"}, "name openai in fixer.order."),
        ({}, {"VENICE_API_KEY": "k", "LOOP_PROVIDER_ORDER": "builtin"}, {}, "name venice in LOOP_PROVIDER_ORDER."),
        ({"providers": {"mine": {}}}, {}, {}, "name mine in fixer.order."),
    ],
)
def test_a_key_is_asked_for_only_when_there_is_none(config, environ, dotenv, advice):
    assert f"To let a model try, {advice}" in how_to_get_a_model(Config.model_validate(config), environ, dotenv)
