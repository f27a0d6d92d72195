"""Make the kind of target that the config describes."""

from loopd.errors import UserError
from loopd.targets.isolation import Isolation
from loopd.targets.shell import expand
from loopd.targets.started import Started
from loopd.targets.target import Target


def make_target(isolation: Isolation) -> Target:
    config, repo, shell, workspace = isolation.target, isolation.repo, isolation.shell, isolation.workspace
    headers = {name: expand(text, shell.settings, f"target.headers.{name}") for name, text in config.headers.items()}
    if config.start:
        return Started(config, headers, repo, isolation, shell, shell.ledger)
    if not config.url:
        raise UserError(
            "There is no target to check.",
            "Give --target-url, or set target.start or target.url in loopd.toml. `loopd init` writes one.",
        )
    from loopd.targets.deployed import Deployed  # noqa: PLC0415
    from loopd.targets.reloading import Reloading  # noqa: PLC0415
    from loopd.targets.remote import Remote  # noqa: PLC0415

    if config.deploy:
        return Deployed(config, headers, repo, workspace.scratch, isolation, shell, shell.ledger)
    if config.reload:
        return Reloading(config, headers, repo, lambda: workspace.latest.commit, isolation, shell, shell.ledger)
    return Remote(config, headers, repo, isolation, shell)
