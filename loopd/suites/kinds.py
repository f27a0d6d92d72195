"""Make the kind of suite that the config asks for."""

from collections.abc import Mapping
from pathlib import Path

from loopd.config.schema import SuiteConfig
from loopd.results import Selection, Suite
from loopd.suites.boot import drop_head_start
from loopd.suites.pytest_suite import PytestSuite


def make_suite(config: SuiteConfig, selection: Selection, project: Path, root: Path, env: Mapping[str, str]) -> Suite:
    """Make the suite. A pytest suite starts to boot at once, so close it even if it never runs."""
    if config.kind != "pytest":
        drop_head_start()
    if config.kind == "command":
        # junitparser takes 30 ms to import, which a pytest run should not pay.
        from loopd.suites.command_suite import CommandSuite  # noqa: PLC0415

        return CommandSuite(config, selection, project)
    if config.kind == "testsprite":
        from loopd.suites.testsprite import TestSpriteSuite  # noqa: PLC0415

        return TestSpriteSuite(config, selection, env)
    return PytestSuite(config, selection, project, root, env)
