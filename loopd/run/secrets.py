"""Find the secrets of a project: those to withhold from the service, and those to redact."""

from loopd.config.load import Settings
from loopd.errors import UserError
from loopd.fixers.llm import presets
from loopd.redaction import Redactor, secret_values
from loopd.run import env_files
from loopd.targets.shell import database_server

NEAR_ENTRIES = 2000  # names that every run looks at for env files, which takes about 2 ms
ALL_ENTRIES = 1_000_000


def withheld(settings: Settings) -> frozenset[str]:
    """Name the variables that the service and the suite do not get."""
    return presets.key_names(settings.config) - set(settings.config.target.pass_env)


def redactor_for(settings: Settings) -> Redactor:
    config = settings.config
    keys = [
        source.get(name, "") for name in presets.key_names(config) for source in (settings.environ, settings.dotenv)
    ]
    named = " ".join([*config.target.headers.values(), config.watch.webhook or ""])
    keys += [value for name, value in {**settings.dotenv, **settings.environ}.items() if f"${{{name}}}" in named]
    written = secret_values({**config.target.headers, **config.target.env}, {})
    known = [*secret_values(settings.environ, settings.dotenv), *_database_passwords(settings)]
    known += [value for value in (*keys, *written) if len(value) >= 8 and "{" not in value]
    folders, target = (settings.project, settings.root), config.target
    runners = (suite.command for suite in config.all_suites.values())
    commands = filter(None, (target.start, target.build, target.prepare, config.commands.before, *runners))
    near = [*env_files.named_in(commands, settings.project), *env_files.find(folders, NEAR_ENTRIES)]
    return Redactor(
        [*known, *env_files.secrets_in(near)], more=lambda: env_files.secrets_in(env_files.find(folders, ALL_ENTRIES))
    )


def _database_passwords(settings: Settings) -> list[str]:
    try:
        server = database_server(settings)
    except UserError:  # the first pass reports it
        return []
    if server is None:
        return []
    # One that is also a name in the URL, as in postgres:postgres, is no secret, and would be struck out of the code.
    return [password for password in server.passwords if password not in server.public]
