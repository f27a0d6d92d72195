"""Get a login's headers from the user's own command or fixture."""

import json
import shlex
import tempfile
from pathlib import Path

from loopd.config.load import Settings
from loopd.drafts.login import OwnLogin
from loopd.drafts.source import literal, module
from loopd.drafts.trial import trial_runner
from loopd.errors import UserError
from loopd.results import Job
from loopd.run.context import Context
from loopd.targets.environment import Environment
from loopd.text import last_lines

_SAVING = """\
import json


def test_login({fixture}):
    with open({file}, "w") as file:
        json.dump(dict({fixture}), file)
"""


def own_login(context: Context, environment: Environment) -> OwnLogin | None:
    target = context.settings.config.target
    if target.login_command:
        lines = ['return visitor.session(log_in=run_login_command, shared_as="api")']
        return OwnLogin("target.login_command", lambda: _from_command(context, environment), lines)
    if target.login_fixture:
        name = target.login_fixture.rpartition("::")[2]
        lines = [f"return visitor.session({name})"]
        return OwnLogin("target.login_fixture", lambda: _from_fixture(context, environment, name), lines, name)
    return None


def for_trial(source: str, settings: Settings) -> str:
    """Let a file that is tried outside the project find the login's command or fixture."""
    target, project = settings.config.target, str(settings.project)
    if target.login_command:
        command = f"cd {shlex.quote(project)} && {target.login_command}"
        return f'{source}\n__import__("os").environ["LOOPD_LOGIN_COMMAND"] = {literal(command)}\n'
    if target.login_fixture:
        file = settings.project / target.login_fixture.rpartition("::")[0]
        lines = [
            f'__import__("sys").path += {literal([str(file.parent), project])}',
            f'for _name, _value in __import__("runpy").run_path({literal(str(file))}).items():',
            "    globals().setdefault(_name, _value)",
        ]
        return "\n".join([source, *lines, ""])
    return source


def _from_command(context: Context, environment: Environment) -> dict[str, str]:
    remedy = "It is given $TARGET_URL, and must print a JSON object of headers, or one `Name: value` on each line."
    done = context.shell.run(context.settings.config.target.login_command or "", environment)
    if not done.ok:
        raise UserError(context.shell.failure("target.login_command", done), remedy)
    names: dict[str, object] = {}
    exec(module("headers_in", {}), names)  # so that it is read just as the drafts read it
    try:
        return dict(names["headers_in"](done.stdout.decode()))  # type: ignore[operator]
    except ValueError:
        raise UserError("target.login_command printed no headers.", remedy) from None


def _from_fixture(context: Context, environment: Environment, fixture: str) -> dict[str, str]:
    settings = context.settings
    with tempfile.TemporaryDirectory(prefix="loopd-") as folder:
        file = Path(folder, "headers.json")
        source = for_trial(_SAVING.format(fixture=fixture, file=literal(str(file))), settings)
        variables, deadline = environment.client_variables, context.budget.deadline
        job = Job(settings.root, settings.project, environment.url, variables, lambda: None, deadline)
        with trial_runner(context, {"test_login.py": source}) as runner:
            results = runner.suites.members[""].run(job)
        if failed := [each.message for each in results if each.verdict != "passed"]:
            remedy = "Name a pytest fixture that gives a dict of headers, as in invariants/conftest.py::headers."
            raise UserError(f"target.login_fixture gave no headers.\n{last_lines(failed[0], 10)}", remedy)
        return {str(name): str(value) for name, value in json.loads(file.read_text("utf-8")).items()}
