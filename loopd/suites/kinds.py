"""Make the kind of suite that the config asks for."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from loopd.config.load import Settings
from loopd.config.schema import NATIVE_KINDS, SuiteConfig
from loopd.results import Selection, Suite
from loopd.suites.boot import drop_head_start
from loopd.suites.pytest_suite import PytestSuite
from loopd.suites.several import NamedSuite, Suites, left_out, places_of, shared_out


def make_suites(settings: Settings, selection: Selection, env: Mapping[str, str]) -> Suites:
    """Make the suites that the selection reaches. The caller closes them."""
    config, members = settings.config, {}
    places = places_of(config, settings.project)
    with ExitStack() as stack:
        for name, own in shared_out(selection, config, places).items():
            suite = make_suite(config.all_suites[name], own, settings.project, settings.root, env)
            members[name] = NamedSuite(name, stack.enter_context(closing(suite)), left_out(name, places), own)
        stack.pop_all()
    return Suites(members, selection)


def make_suite(config: SuiteConfig, selection: Selection, project: Path, root: Path, env: Mapping[str, str]) -> Suite:
    """Make the suite. A pytest suite starts to boot at once, so close it even if it never runs."""
    if config.kind != "pytest":
        drop_head_start()
    if config.kind == "command":
        # junitparser takes 30 ms to import, which a pytest run should not pay.
        from loopd.suites.command_suite import CommandSuite  # noqa: PLC0415

        return CommandSuite(config, selection, project)
    if config.kind in NATIVE_KINDS:
        from loopd.suites.native.suite import NativeSuite  # noqa: PLC0415

        return NativeSuite(config, selection, project, root, env)
    if config.kind == "testsprite":
        from loopd.suites.testsprite import TestSpriteSuite  # noqa: PLC0415

        return TestSpriteSuite(config, selection, env)
    return PytestSuite(config, selection, project, root, env)
