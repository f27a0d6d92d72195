"""The text of the files that `init` writes."""

import json
from collections.abc import Iterator, Sequence

from loopd.onboarding.adoption import AdoptedSuite
from loopd.onboarding.project import TargetSetup

INVARIANT_FILE = "invariants/test_first_invariant.py"

_DISPOSABLE = """
# Git cannot undo what a service does to its database, or the money that it spends. Set this to true only if its
# data is throwaway and its calls cost nothing. loopd may then run many versions of it: to bisect for the commit
# that broke an invariant, to try fixes that need no model, and to draft invariants that write.
disposable = {}"""

_FIXER = """
[fixer]
# Who is asked for a patch. By default: each of venice, nvidia, anthropic and openai whose key is in the
# environment, then builtin, which needs no key but does need disposable = true.
# order = ["anthropic", "builtin"]
"""

_INVARIANT = '''\
"""What must be true of the running service. `loopd check` runs these against it."""

import os

import pytest

pytestmark = pytest.mark.skipif("TARGET_URL" not in os.environ, reason="needs the live service: run `loopd check`")


# loopd supplies the loopd_http fixture. requests or httpx, aimed at TARGET_URL, work as well.
@pytest.mark.parametrize("path", {pages})
def test_the_service_answers_without_a_server_error(loopd_http, path):
    assert loopd_http.get(path).status_code < 500


# The invariants that pay are about meaning: what could be wrong while every call answers 200?
#
# def test_a_discount_never_raises_the_price(loopd_http):
#     full = loopd_http.get("/quote", params={{"quantity": 3}}).json()["total"]
#     reduced = loopd_http.get("/quote", params={{"quantity": 3, "coupon": "TEN"}}).json()["total"]
#     assert 0 < reduced < full
'''


def invariant(setup: TargetSetup) -> str:
    return _INVARIANT.format(pages=json.dumps([*setup.pages, *filter(None, [setup.ready])]))


def config(
    setup: TargetSetup,
    suites: Sequence[AdoptedSuite],
    python: str | None,
    held_back: Sequence[AdoptedSuite] = (),
    serves: bool = True,
) -> str:
    opening = ["# loopd's settings. Paths start at this folder. `loopd doctor` checks them.", "format = 1", ""]
    target = ["[target]", *_service(setup, serves), *_passes(setup), _DISPOSABLE.format(json.dumps(setup.disposable))]
    tables = []
    for number, suite in enumerate(each for each in suites if each.live):
        tables += ["", f"[suites.live{number + 1}]" if number else "[suite]", *_suite(suite, python)]
    for suite in (each for each in suites if not each.live):
        tables += ["", *own_suite(suite, python)]
    for suite in held_back:
        tables += ["", "# Not seen to work without reaching your data:", *(f"# {x}" for x in own_suite(suite, python))]
    return "\n".join([*opening, *target, *env(setup), *data(setup), *tables, _FIXER])


def own_suite(suite: AdoptedSuite, python: str | None) -> list[str]:
    name = "mocha" if suite.kind == "command" else suite.kind
    return [f"[suites.{name}]", "live = false  # they import the code, and need no URL", *_suite(suite, python)]


def _suite(suite: AdoptedSuite, python: str | None) -> Iterator[str]:
    if suite.paths != (".",) or suite.kind in ("pytest", "command"):
        yield f"paths = [{', '.join(map(_quoted, suite.paths))}]"
    if suite.kind != "pytest":
        yield f"kind = {_quoted(suite.kind)}"
    if suite.kind == "command":
        yield "# {only} lets loopd run one test alone. Take it out if your tests depend on those before them."
    if suite.command:
        yield f"command = {_quoted(suite.command)}"
    if not suite.needs_build:
        yield "needs_build = false"
    if python and suite.kind in ("pytest", "django"):
        yield f"python = {_quoted(python)}"


def _service(setup: TargetSetup, serves: bool) -> Iterator[str]:
    if setup.url:
        yield "# A service that is already running. loopd cannot make it serve a patch, so patches are only proposed."
        yield f"url = {_quoted(setup.url)}"
        yield "# reload = true  # it is a dev server that reloads this folder, so patches can be proven on it"
        yield '# version = "/version"  # a route that shows which commit it serves'
    else:
        yield "# loopd starts the service afresh for each pass, on a free port: {port} here, and $PORT."
        yield (
            "# " * (not setup.start or not serves) + f"start = {_quoted(setup.start or 'python app.py --port {port}')}"
        )
        if not setup.start:
            yield '# url = "http://127.0.0.1:8000"  # instead of start, for a service that is already running'
    yield "# Polled until it answers 2xx. Without it, any HTTP answer means ready."
    yield f"ready = {_quoted(setup.ready)}" if setup.ready else '# ready = "/health"'
    if setup.ready_timeout:
        yield f"ready_timeout = {setup.ready_timeout}  # seconds"


def _passes(setup: TargetSetup) -> Iterator[str]:
    if setup.build:
        yield "# Run once for each version of the code, in a scratch worktree, so that no stale output is served."
        yield f"build = {_quoted(setup.build)}"
    if setup.prepare:
        yield "# Run before each pass, on its own database."
        yield f"prepare = {_quoted(setup.prepare)}"
    if setup.copied:
        yield "# Patches are tried in a scratch worktree. These are copied into it:"
        yield from (f"# - {reason}" for reason in dict.fromkeys(setup.copied.values()))
        yield f"copy = [{', '.join(map(_quoted, setup.copied))}]"


def env(setup: TargetSetup) -> Iterator[str]:
    if lines := {**setup.env, **(setup.database.env if setup.database else {})}:
        yield "\n[target.env]"
        if any("${" in value for value in lines.values()):
            yield "# ${NAME} is filled in from the environment or .env."
        yield from (f"{name} = {_quoted(value)}" for name, value in lines.items())


def data(setup: TargetSetup) -> Iterator[str]:
    if setup.database:
        yield "\n[data]"
        yield "# On this server, loopd makes a database for each pass, named in {database} and {database_url}, and"
        yield "# drops it afterwards. Give a password as ${NAME}, from the environment or .env."
        yield f"postgres = {_quoted(setup.database.postgres)}"
        yield '# template = "seed"  # each pass gets a copy of this database, instead of an empty one'


def _quoted(text: str) -> str:
    """Quote text for TOML. JSON's escapes are TOML's too, but for surrogate pairs and DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
