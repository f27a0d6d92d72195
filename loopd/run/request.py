"""What a run is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from loopd.results import Results, Selection
from loopd.suites.several import Suites

if TYPE_CHECKING:
    from loopd.locate.bundle import Bundle
    from loopd.patch.values import Patch


@dataclass(frozen=True)
class Request:
    command: Literal["run", "check", "apply", "revert"]
    selection: Selection = field(default_factory=Selection)
    trigger: str = "manual"
    since: str | None = None  # a commit at which the invariants held
    propose: bool = False
    explain: bool = False  # check builds the bundles too
    accept: bool = False  # the suite as it now is becomes the ratchet's baseline
    with_baseline: bool = True  # False while a new baseline is being recorded
    subject: str | None = None  # the run that apply or revert is about
    patch: "Patch | None" = None  # tried instead of asking providers
    # Asked once the failures are confirmed. On False the run only reports, as check does.
    worth_mending: Callable[[Results], bool] | None = None
    keep_bundle: "Callable[[Bundle], None] | None" = None  # bundles are not redacted until they are rendered
    suite: Suites | None = None  # warm ones, which the caller closes
