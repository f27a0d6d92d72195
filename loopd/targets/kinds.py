"""Make the kind of target that the config describes."""

from loopd.errors import UserError
from loopd.targets.isolation import Isolation
from loopd.targets.started import Started
from loopd.targets.target import Target


def make_target(isolation: Isolation) -> Target:
    config = isolation.target
    if config.start:
        return Started(isolation)
    if not config.url:
        raise UserError(
            "There is no target to check.",
            "Give --target-url, or set target.start or target.url in loopd.toml. `loopd init` writes one.",
        )
    from loopd.targets.deployed import Deployed  # noqa: PLC0415
    from loopd.targets.reloading import Reloading  # noqa: PLC0415
    from loopd.targets.remote import Remote  # noqa: PLC0415

    if config.deploy:
        return Deployed(isolation)
    if config.reload:
        return Reloading(isolation)
    return Remote(isolation)
