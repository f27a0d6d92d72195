"""Make the objects of a run from its settings."""

import os
import time

from loopd.config.load import Settings
from loopd.fixers.llm import presets
from loopd.redaction import Redactor, secret_values
from loopd.repo.git import Repo
from loopd.results import Selection, Suite
from loopd.state.notes import open_ledger
from loopd.suites.kinds import make_suite
from loopd.system.orphans import RUN_TAG
from loopd.targets.shell import Shell, child_environment


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(2).hex()}"


def withheld(settings: Settings) -> frozenset[str]:
    """The variables that the service and the suite do not get."""
    return presets.key_names(settings.config) - set(settings.config.target.pass_env)


def redactor_for(settings: Settings) -> Redactor:
    config = settings.config
    keys = [
        source.get(name, "") for name in presets.key_names(config) for source in (settings.environ, settings.dotenv)
    ]
    named = " ".join([*config.target.headers.values(), config.watch.webhook or ""])
    keys += [value for name, value in {**settings.dotenv, **settings.environ}.items() if f"${{{name}}}" in named]
    written = secret_values({**config.target.headers, **config.target.env}, {})
    known = secret_values(settings.environ, settings.dotenv)
    return Redactor([*known, *(value for value in (*keys, *written) if len(value) >= 8 and "{" not in value)])


def warm_suite(repo: Repo, settings: Settings, selection: Selection) -> Suite:
    """Make a suite that serves many runs. The caller closes it."""
    run_id = new_run_id()
    shell = Shell(settings, child_environment(settings, withheld(settings)), run_id, open_ledger(repo.home))
    return make_suite(settings.config.suite, selection, settings.project, repo.root, {**shell.env, RUN_TAG: run_id})
