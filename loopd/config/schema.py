"""Every key of loopd.toml.

The string under each key describes it. `make docs` reads those from this source, so that they cost a run nothing,
and writes the reference and config.example.toml. A key with no default ends its description with an example.
"""

import re
from datetime import datetime
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator


def _clean_url(url: str) -> str:
    url = url.strip()
    parts = urlsplit(url)
    # Reading .port raises on one that is not a number in range.
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"\s", url):
        raise ValueError("must be a URL such as http://127.0.0.1:8000")
    return url.rstrip("/")


def _valid_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is not a regular expression ({error})") from None
    return pattern


def _never_lands(value: object) -> object:
    if value == "land":
        raise ValueError('cannot be "land", since an edit found by search is only ever proposed. Write "propose"')
    return value


Url = Annotated[str, AfterValidator(_clean_url)]
Pattern = Annotated[str, AfterValidator(_valid_pattern)]
Seconds = Annotated[float, Field(gt=0, le=7 * 24 * 3600)]
Count = Annotated[int, Field(gt=0)]
Price = Annotated[float, Field(ge=0)]
Rule = Literal["test-detection", "special-casing", "process", "eval", "new-host", "size", "weakening"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class TargetConfig(Section):
    """How the service runs, and what patched code may reach."""

    start: str | None = None
    """The command that starts the service. It gets a free port as `{port}` and `PORT`.

    Example: "python app.py --port {port}"
    """
    url: Url | None = None
    """The address of a running service or, with `start`, the fixed address that it listens on.

    Example: "https://staging.example.com"
    """
    ready: str | None = None
    """A path that answers 2xx once the service is ready. Without it, any answer counts.

    Example: "/health"
    """
    ready_timeout: Seconds = 30
    """How long the service may take to become ready."""
    disposable: bool = False
    """Your word that the service's data is throwaway and its calls cost nothing."""
    deploy: str | None = None
    """A command that makes `url` serve the current folder. It needs `disposable`.

    Example: "./deploy.sh"
    """
    version: str | None = None
    """A path on `url` that shows which commit is being served.

    Example: "/version"
    """
    reload: bool = False
    """Whether `url` is a development server that reloads your working tree."""
    reload_wait: Seconds = 3
    """The longest that such a server takes to notice an edit."""
    stop: str | None = None
    """A command that stops a service which detaches. It also runs after a crash.

    Example: "docker compose down"
    """
    logs: str | None = None
    """A command that prints the service's log, where loopd cannot capture it.

    Example: "docker compose logs"
    """
    link: tuple[str, ...] = ()
    """Ignored paths to link into the scratch worktree."""
    copied: tuple[str, ...] = Field(default=(), alias="copy")
    """Ignored paths to copy into the scratch worktree, afresh for each pass."""
    setup: str | None = None
    """A command that runs once per run in the scratch worktree.

    Example: "npm ci"
    """
    build: str | None = None
    """A command that runs once for each version of the code, before it starts.

    Example: "npm run build"
    """
    prepare: str | None = None
    """A command that prepares a pass's data before the service starts.

    Example: "alembic upgrade head"
    """
    sandbox: Literal["auto", "require", "off"] = "require"
    """Where there is no sandbox, `"require"` proposes patches untried and `"auto"` runs them. `"off"` uses none."""
    writable: tuple[str, ...] = ()
    """More paths that patched code may write."""
    readable: tuple[str, ...] = ()
    """More paths that patched code may read."""
    connect: tuple[str, ...] = ()
    """More addresses that patched code may reach. A disposable target may reach any."""
    env: dict[str, str] = {}
    """Variables for the service and commands. Values may use `{run}`, `{port}`, `{database}` and `{database_url}`."""
    pass_env: tuple[str, ...] = ()
    """Secret variables and provider keys that the service and the suite may see."""
    headers: dict[str, str] = {}
    """Headers for loopd's own requests and for drafts, such as a login."""
    login_command: str | None = None
    """Logs drafts in, where they cannot do so by themselves. It is given `$TARGET_URL`, and prints the headers.

    Example: "scripts/test-login.sh"
    """
    login_fixture: Annotated[str, Field(pattern=r"^(.*/)?conftest\.py::[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    """Or a pytest fixture that gives them as a dict. Its conftest.py must be in the drafts' folder, or above it.

    Example: "invariants/conftest.py::login_headers"
    """

    @model_validator(mode="after")
    def _one_way_to_get_live(self) -> Self:
        if sum(map(bool, (self.start, self.deploy, self.reload))) > 1:
            raise ValueError("takes only one of start, deploy and reload")
        if self.deploy and not self.disposable:
            raise ValueError("deploy puts unproven patches on the URL, so it needs disposable = true")
        for entry in self.connect:
            if not re.fullmatch(r"\*|@.+|[^:]*/.+|(?:[\w.-]+|\[[\w:.]+]|\*):(?:\d{1,5}|\*)", entry):
                raise ValueError(f'connect holds {entry!r}, which is not "HOST:PORT", the path of a socket, or "*"')
        if self.stop and not self.start:
            raise ValueError("stop needs start")
        if self.login_command and self.login_fixture:
            raise ValueError("takes only one of login_command and login_fixture")
        return self


class DataConfig(Section):
    """Fresh data for each pass."""

    postgres: str | None = None
    """A PostgreSQL server on which each pass gets a new database.

    Example: "postgresql://app@localhost:5432/postgres"
    """
    template: str | None = None
    """The database to copy for each pass, in place of an empty one.

    Example: "app_seed"
    """
    reset: str | None = None
    """A command that resets any other store before each pass.

    Example: "./reset.sh"
    """

    @model_validator(mode="after")
    def _template_has_a_server(self) -> Self:
        if self.template and not self.postgres:
            raise ValueError("template needs postgres")
        return self


NATIVE_KINDS = ("django", "jest", "vitest", "node", "go")


def with_defaults_of_its_kind(suite: dict[str, object]) -> dict[str, object]:
    return {"live": False, "paths": ["."], **suite} if suite.get("kind") in NATIVE_KINDS else suite


class SuiteConfig(Section):
    """The invariants, and how they run."""

    kind: Literal["pytest", "django", "jest", "vitest", "node", "go", "command", "testsprite"] = "pytest"
    """The test runner. For Django, Jest, Vitest, Node and Go, `live` is false and `paths` defaults to `["."]`."""
    paths: tuple[str, ...] = ("invariants",)
    """The files and folders that hold the invariants."""
    live: bool = True
    """Set it to false for tests that import the code, and need no URL."""
    needs_build: bool = True
    """Set it to false if such tests load the source, so that their passes skip `target.build`."""
    hidden: tuple[str, ...] = ()
    """Files, folders or globs of invariants that run but are never shown to a provider."""
    python: str | None = None
    """The Python for pytest or Django. By default it is the project's `.venv` or `venv`, or else loopd's own.

    Example: ".venv/bin/python"
    """
    command: str | None = None
    """The command that runs the tests, for any kind but pytest and TestSprite.

    Example: "gotestsum --junitfile {junit} -- ./invariants/... {only}"
    """
    project: str | None = None
    """The TestSprite project.

    Example: "project-id"
    """
    environment: str | None = None
    """The TestSprite environment.

    Example: "staging"
    """
    timeout: Seconds = 120
    """The time limit for each invariant."""
    rerun: bool = True
    """Set it to false to skip the run's re-runs, controls and tracing, if the suite costs money."""
    fail_on_flaky: bool = False
    """Whether a flaky invariant makes the run red."""
    fix_timeouts: bool = False
    """Whether an invariant that times out is sent to a provider."""
    infra_patterns: tuple[Pattern, ...] = ()
    """Regular expressions that mark a failure as infrastructure, in its message, last response or log."""
    capabilities: tuple[str, ...] = ()
    """The names that an invariant's `requires` may ask for."""
    ratchet: Literal["report", "fail"] = "report"
    """With `"fail"`, a deleted, skipped or loosened invariant makes runs red until `--accept`."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_kind(cls, given: object) -> object:
        return with_defaults_of_its_kind(given) if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _kind_has_what_it_needs(self) -> Self:
        if self.kind == "command" and not self.command:
            raise ValueError('kind = "command" needs a command')
        if self.command and self.kind not in ("command", *NATIVE_KINDS):
            raise ValueError('command needs kind = "command"')
        if self.kind in NATIVE_KINDS and (self.live or re.search(r"\{(?:junit|only)}", self.command or "")):
            raise ValueError(
                f'kind = "{self.kind}" is for tests that import the code, and takes no {{junit}} or {{only}}. '
                'For live tests, use kind = "command"'
            )
        if self.kind == "testsprite" and not self.live:
            raise ValueError('kind = "testsprite" is always live')
        return self


class FixerConfig(Section):
    """Who is asked for patches."""

    order: tuple[str, ...] | None = None
    """The providers to ask, in order. An empty list asks nobody.

    Example: ["anthropic", "builtin"]
    """
    undo: Literal["off", "propose", "land"] = "propose"
    """What the built-in fixer does with a proven undo of the breaking commit."""
    search: Annotated[Literal["off", "propose"], BeforeValidator(_never_lands)] = "off"
    """Whether the built-in fixer searches for small edits."""
    builtin_seconds: Seconds = 120
    """The time limit for each undo or search, and for the faults that `draft` plants."""
    hint: str | None = None
    """Where to look. It steers the ranking of suspects, and providers see it.

    Example: "Prices are in shop/rates.py"
    """


class ProviderConfig(Section):
    """A model's endpoint, or an agent's command. A table with a preset's name changes only the keys that it gives."""

    kind: Literal["openai", "anthropic", "command"] | None = None
    """The API that the server speaks, Chat Completions or Messages, or else `"command"`.

    Example: "openai"
    """
    base_url: Url | None = None
    """The server's address. It usually ends in `/v1` for `openai`, and not for `anthropic`.

    Example: "http://127.0.0.1:8080/v1"
    """
    model: str | None = None
    """The model's name.

    Example: "some-model"
    """
    api_key_env: str | None = None
    """The variable that holds the key.

    Example: "LOCAL_KEY"
    """
    timeout: Seconds = 180
    """The time limit for one answer, retries included. For a command it is 900 by default."""
    max_prompt_chars: Annotated[int, Field(ge=2000)] = 300_000
    """The limit on instructions, evidence, later turns and schema together. At least 2,000."""
    max_output_tokens: Count = 8192
    """The limit on a reply, thinking included. If it is not set, a cut-off reply is retried with 32,000."""
    effort: str | None = None
    """How much the model thinks. It is sent as `reasoning_effort` or `output_config.effort`.

    Example: "high"
    """
    extra_body: dict[str, JsonValue] = {}
    """More fields for each request. It cannot set the model, messages, tools, streaming or output limit."""
    anchors: bool | None = None
    """Whether the reply's schema lists valid values of `old_string`. It is on except for hosted presets.

    Example: true
    """
    input_price: Price | None = None
    """The price of a million input tokens, cached or not.

    Example: 3.0
    """
    output_price: Price | None = None
    """The price of a million output tokens.

    Example: 15.0
    """
    command: str | None = None
    """The command that starts a coding agent. It gets the task on stdin, in a throwaway checkout.

    Example: "my-agent --yes"
    """
    pass_env: tuple[str, ...] = ()
    """Secret variables that the command may see. They count as provider keys."""
    readable: tuple[str, ...] = ()
    """More paths that the command may read."""
    writable: tuple[str, ...] = ()
    """More paths that the command may write, such as the folder of its login."""
    sandbox: Literal["require", "off"] = "require"
    """With `"off"`, the command runs with all your rights."""


class GateConfig(Section):
    """Static checks on a patch."""

    protected: tuple[str, ...] = ()
    """More files that no patch may touch, in `.gitignore` syntax from the repo's root."""
    critical: tuple[str, ...] = ()
    """Files in which a patch that weakens a check is refused."""
    allow: tuple[Rule, ...] = ()
    """Rules that only record a patch, and do not refuse it."""
    max_changed_lines: Count = 200
    """The limit on a patch's added and removed lines together."""


class CommandsConfig(Section):
    """Your own commands around a run."""

    before: str | None = None
    """Runs before each pass, once the service is ready. If it fails, the verdict is `infra`.

    Example: "./seed.sh"
    """
    recover: str | None = None
    """Runs in your tree after an infrastructure failure, before the retry.

    Example: "./top-up.sh"
    """
    require: str | None = None
    """Runs on each patch. A patch that makes it fail is rejected.

    Example: "make test"
    """
    after: str | None = None
    """Runs in your tree at the end of `loopd run`.

    Example: "./push.sh {outcome} {branch}"
    """
    timeout: Seconds = 600
    """The time limit for these and all other commands, except the service and the suite."""


class BudgetConfig(Section):
    """What one run may spend. At a limit the run stops, and what is already proven lands."""

    seconds: Seconds = 3600
    """The time limit for a run."""
    suite_runs: Count = 100
    """The limit on passes. Bisect and the built-in fixer's trials are limited by time instead."""
    tokens: Count = 1_000_000
    """The limit on tokens. It is checked before each request, so the last one may overshoot."""
    money: Annotated[float, Field(gt=0)] | None = None
    """The limit on cost, checked in the same way. It needs the providers' prices.

    Example: 2.0
    """


class LoopConfig(Section):
    """The loop and its records."""

    max_iterations: Count = 4
    """How many rounds of patches a run may try, and how often the Stop hook may block."""
    trace: bool = True
    """Whether to trace the service's lines and values once an invariant has failed."""
    record: bool = True
    """Whether to record the suite's requests. Without that, a suite that sends none can pass."""
    compare: Literal["off", "report", "gate"] = "gate"
    """`"gate"` holds back a patch that changes other routes' replies, and `"report"` only lists them."""
    commit_log: bool = True
    """Whether LOOP.md is committed as well as written."""
    git_timeout: Seconds = 60
    """The time limit for each git hook, for signing and for fetching."""
    state_dir: str | None = None
    """Where runs are stored. By default they are inside `.git`.

    Example: ".cache"
    """
    keep_runs: Count = 200
    """How many runs that tried a patch are kept. As many other runs are kept too."""


class WatchConfig(Section):
    """The daemon, `loopd watch`."""

    saves: bool | None = None
    """Whether to verify when files are saved. By default, only a disposable target is.

    Example: true
    """
    settle: Seconds = 2
    """How long files must stay unchanged before a save counts."""
    schedules: dict[str, str] = {}
    """A cron expression for each tier, in local time. The name `all` means the whole suite."""
    fast_forward: bool = False
    """Whether to fetch and fast-forward at the start and before each scheduled run."""
    daily_tokens: Count = 2_000_000
    """The limit on tokens for each local day."""
    daily_money: Annotated[float, Field(gt=0)] | None = None
    """The limit on cost for each local day. It needs the providers' prices.

    Example: 5.0
    """
    webhook: str | None = None
    """A URL that is told when the state changes.

    Example: "${WEBHOOK_URL}"
    """
    webhook_format: Literal["json", "slack"] = "json"
    """The form of those notices."""

    @model_validator(mode="after")
    def _schedules_are_cron(self) -> Self:
        for tier, expression in self.schedules.items():
            try:
                CronSim(expression, datetime.now())
            except CronSimError as error:
                raise ValueError(f'schedules.{tier} is not a cron expression such as "0 3 * * *" ({error})') from None
        return self


class Config(Section):
    format: Literal[1] = 1
    """The version of this file's format."""
    target: TargetConfig = Field(default_factory=TargetConfig)
    data: DataConfig = Field(default_factory=DataConfig)
    suite: SuiteConfig = Field(default_factory=SuiteConfig)
    suites: dict[str, SuiteConfig] = {}
    fixer: FixerConfig = Field(default_factory=FixerConfig)
    providers: dict[str, ProviderConfig] = {}
    gate: GateConfig = Field(default_factory=GateConfig)
    commands: CommandsConfig = Field(default_factory=CommandsConfig)
    budget: BudgetConfig = Field(default_factory=BudgetConfig)
    loop: LoopConfig = Field(default_factory=LoopConfig)
    watch: WatchConfig = Field(default_factory=WatchConfig)

    @property
    def all_suites(self) -> dict[str, SuiteConfig]:
        """Give each suite by its name, which is empty for [suite]. Beside others, that one may have no paths."""
        return self.suites if self.suites and not self.suite.paths else {"": self.suite, **self.suites}

    def suite_name(self, invariant: str) -> str:
        name, colon, rest = invariant.partition(":")
        return name if colon and name in self.suites and not rest.startswith(":") else ""

    def suite_of(self, invariant: str) -> SuiteConfig:
        return self.suites.get(self.suite_name(invariant), self.suite)

    @property
    def has_live_suite(self) -> bool:
        return any(suite.live for suite in self.all_suites.values())

    @property
    def has_in_process_suite(self) -> bool:
        return not all(suite.live for suite in self.all_suites.values())

    @property
    def reruns(self) -> bool:
        return all(suite.rerun for suite in self.all_suites.values())

    @model_validator(mode="after")
    def _suites_have_plain_names(self) -> Self:
        for name in self.suites:
            if not re.fullmatch(r"[A-Za-z][\w-]*", name):
                raise ValueError(
                    f"the suite {name!r} needs a name of letters, digits, - and _, that begins with a letter"
                )
        return self

    @model_validator(mode="after")
    def _loopd_runs_what_it_prepares(self) -> Self:
        if self.target.start or self.has_in_process_suite:
            return self
        if self.data.postgres:
            raise ValueError("data.postgres needs target.start, since a running service cannot be given a database")
        for key in ("build", "prepare"):
            if getattr(self.target, key):
                raise ValueError(f"target: {key} needs start, or a suite with live = false")
        return self
