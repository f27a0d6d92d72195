"""Every key of loopd.toml. config.example.toml explains them."""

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
    start: str | None = None
    url: Url | None = None
    ready: str | None = None
    ready_timeout: Seconds = 30
    disposable: bool = False
    deploy: str | None = None
    version: str | None = None
    reload: bool = False
    reload_wait: Seconds = 3
    stop: str | None = None
    logs: str | None = None
    link: tuple[str, ...] = ()
    copied: tuple[str, ...] = Field(default=(), alias="copy")
    setup: str | None = None
    build: str | None = None
    prepare: str | None = None
    sandbox: Literal["auto", "require", "off"] = "require"
    writable: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    connect: tuple[str, ...] = ()
    env: dict[str, str] = {}
    pass_env: tuple[str, ...] = ()
    headers: dict[str, str] = {}

    @property
    def takes_patches(self) -> bool:
        """Tell whether loopd can put a patch on the URL."""
        return bool(self.start or self.deploy or self.reload)

    @model_validator(mode="after")
    def _one_way_to_get_live(self) -> Self:
        if sum(map(bool, (self.start, self.deploy, self.reload))) > 1:
            raise ValueError("takes only one of start, deploy and reload")
        if self.deploy and not self.disposable:
            raise ValueError("deploy puts unproven patches on the URL, so it needs disposable = true")
        for entry in self.connect:
            if not re.fullmatch(r"\*|@.+|[^:]*/.+|(?:[\w.-]+|\[[\w:.]+]|\*):(?:\d{1,5}|\*)", entry):
                raise ValueError(f'connect holds {entry!r}, which is not "HOST:PORT", the path of a socket, or "*"')
        for key in ("stop", "build", "prepare"):
            if getattr(self, key) and not self.start:
                raise ValueError(f"{key} needs start")
        return self


class DataConfig(Section):
    postgres: str | None = None
    template: str | None = None
    reset: str | None = None

    @model_validator(mode="after")
    def _template_has_a_server(self) -> Self:
        if self.template and not self.postgres:
            raise ValueError("template needs postgres")
        return self


class SuiteConfig(Section):
    kind: Literal["pytest", "command", "testsprite"] = "pytest"
    paths: tuple[str, ...] = ("invariants",)
    hidden: tuple[str, ...] = ()
    python: str | None = None
    command: str | None = None
    project: str | None = None
    environment: str | None = None
    timeout: Seconds = 120
    rerun: bool = True
    fail_on_flaky: bool = False
    fix_timeouts: bool = False
    infra_patterns: tuple[Pattern, ...] = ()
    capabilities: tuple[str, ...] = ()
    ratchet: Literal["report", "fail"] = "report"

    @model_validator(mode="after")
    def _kind_has_what_it_needs(self) -> Self:
        if self.kind == "command" and not self.command:
            raise ValueError('kind = "command" needs a command')
        if self.command and self.kind != "command":
            raise ValueError('command needs kind = "command"')
        return self


class FixerConfig(Section):
    order: tuple[str, ...] | None = None
    undo: Literal["off", "propose", "land"] = "propose"
    search: Annotated[Literal["off", "propose"], BeforeValidator(_never_lands)] = "off"
    builtin_seconds: Seconds = 120
    hint: str | None = None


class ProviderConfig(Section):
    """Overrides a preset of the same name, or describes a provider of its own."""

    kind: Literal["openai", "anthropic"] | None = None
    base_url: Url | None = None
    model: str | None = None
    api_key_env: str | None = None
    timeout: Seconds = 180
    max_prompt_chars: Annotated[int, Field(ge=2000)] = 48_000
    max_output_tokens: Count = 8192
    effort: str | None = None
    extra_body: dict[str, JsonValue] = {}
    anchors: bool | None = None
    input_price: Price | None = None
    output_price: Price | None = None


class GateConfig(Section):
    protected: tuple[str, ...] = ()
    critical: tuple[str, ...] = ()
    allow: tuple[Rule, ...] = ()
    max_changed_lines: Count = 80


class CommandsConfig(Section):
    before: str | None = None
    recover: str | None = None
    require: str | None = None
    after: str | None = None
    timeout: Seconds = 600


class BudgetConfig(Section):
    seconds: Seconds = 3600
    suite_runs: Count = 100
    tokens: Count = 1_000_000
    money: Annotated[float, Field(gt=0)] | None = None


class LoopConfig(Section):
    max_iterations: Count = 4
    trace: bool = True
    record: bool = True
    compare: Literal["off", "report", "gate"] = "gate"
    commit_log: bool = True
    git_timeout: Seconds = 60
    state_dir: str | None = None
    keep_runs: Count = 200


class WatchConfig(Section):
    saves: bool | None = None
    settle: Seconds = 2
    schedules: dict[str, str] = {}
    fast_forward: bool = False
    daily_tokens: Count = 2_000_000
    daily_money: Annotated[float, Field(gt=0)] | None = None
    webhook: str | None = None
    webhook_format: Literal["json", "slack"] = "json"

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
    target: TargetConfig = Field(default_factory=TargetConfig)
    data: DataConfig = Field(default_factory=DataConfig)
    suite: SuiteConfig = Field(default_factory=SuiteConfig)
    fixer: FixerConfig = Field(default_factory=FixerConfig)
    providers: dict[str, ProviderConfig] = {}
    gate: GateConfig = Field(default_factory=GateConfig)
    commands: CommandsConfig = Field(default_factory=CommandsConfig)
    budget: BudgetConfig = Field(default_factory=BudgetConfig)
    loop: LoopConfig = Field(default_factory=LoopConfig)
    watch: WatchConfig = Field(default_factory=WatchConfig)

    @model_validator(mode="after")
    def _a_database_has_a_service_to_go_to(self) -> Self:
        if self.data.postgres and not self.target.start:
            raise ValueError("data.postgres needs target.start, since a running service cannot be given a database")
        return self
