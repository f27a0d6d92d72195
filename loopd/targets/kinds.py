"""Make the kind of target that the config describes."""

from contextlib import AbstractContextManager

from loopd.errors import UserError
from loopd.targets.isolation import IsolatedTarget, Isolation
from loopd.targets.started import Started
from loopd.targets.target import Code, Live, Target

NO_TARGET = "Give --target-url, or set target.start or target.url in loopd.toml."


class NoService(IsolatedTarget):
    """With no live suite, a config need not say how the service runs."""

    def serve(self, code: Code) -> AbstractContextManager[Live]:
        raise UserError("This needs a running service, and the config has only tests that import the code.", NO_TARGET)


def make_target(isolation: Isolation) -> Target:
    config = isolation.target
    if config.start:
        return Started(isolation)
    if not config.url and not isolation.settings.config.has_live_suite:
        return NoService(isolation)
    if not config.url:
        remedy = (
            f"{NO_TARGET} `loopd init` writes one. For tests that import the code, set live = false in their suite."
        )
        raise UserError("There is no target to check.", remedy)
    from loopd.targets.deployed import Deployed  # noqa: PLC0415
    from loopd.targets.reloading import Reloading  # noqa: PLC0415
    from loopd.targets.remote import Remote  # noqa: PLC0415

    if config.deploy:
        return Deployed(isolation)
    if config.reload:
        return Reloading(isolation)
    return Remote(isolation)
