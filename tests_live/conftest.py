import os

import pytest

from loopd.config.schema import Config
from loopd.fixers.llm.presets import BUILTIN, key_names, resolve
from tests.conftest import project, shop  # noqa: F401

# A small model on a CPU reads and writes slowly.
LOCAL = {"kind": "openai", "timeout": 900, "max_prompt_chars": 4000, "max_output_tokens": 400}
PASSED_ON = ("LOOP_", "OPENAI_", "ANTHROPIC_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


@pytest.fixture
def live(shop):  # noqa: F811
    """The shop, set up to ask only the real providers that the environment configures."""
    tables, order = {}, None
    if url := os.environ.get("LIVE_BASE_URL"):
        tables, order = {"live": {**LOCAL, "base_url": url, "model": os.environ.get("LIVE_MODEL")}}, ["live"]
    config = Config(providers=tables, fixer={"order": order})
    environ = {name: value for name, value in os.environ.items() if not (url and name == "LOOP_PROVIDER_ORDER")}
    usable = [each.name for each in resolve(config, environ, {}) if each != BUILTIN and not each.unusable]
    if not usable:
        pytest.skip("No provider: export a key, LOOP_PROVIDER_ORDER, or LIVE_BASE_URL and LIVE_MODEL")

    keys = key_names(config)
    shop.env |= {name: value for name, value in environ.items() if name in keys or name.upper().startswith(PASSED_ON)}
    shop.env["LOOP_PROVIDER_ORDER"] = ",".join(usable)
    shop.configure(providers=tables, loop={"max_iterations": 2}, budget={"seconds": 3000, "tokens": 50_000})
    shop.commit("Configure loopd")
    return shop
