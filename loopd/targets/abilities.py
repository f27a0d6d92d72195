"""What each kind of target can do. Code outside this folder asks these, and never which kind it is."""

from typing import NamedTuple

from loopd.config.schema import Config, TargetConfig


class Abilities(NamedTuple):
    starts_each_pass: bool  # so any commit can be served from the worktree, traced and recorded
    takes_patches: bool  # loopd can put a patch on the URL
    runs_many_versions: bool  # and may be sent any request, as bisect, builtin and `diff` need
    serves_only_commits: bool  # uncommitted work never reaches the URL
    follows_the_tree: bool  # the URL serves what the user's files hold
    names_its_code: bool  # loopd can tell which code answered


def abilities(config: TargetConfig) -> Abilities:
    return Abilities(
        starts_each_pass=bool(config.start),
        takes_patches=bool(config.start or config.deploy or config.reload),
        runs_many_versions=bool(config.start and config.disposable),
        serves_only_commits=bool(config.deploy),
        follows_the_tree=bool(config.start or config.reload),
        names_its_code=bool(config.start or config.version),
    )


def pass_abilities(config: Config) -> Abilities:
    """Say what a pass can do. With no live suite it needs no service, since the runner loads the code."""
    if config.has_live_suite:
        return abilities(config.target)
    return Abilities(
        starts_each_pass=True,
        takes_patches=True,
        runs_many_versions=config.target.disposable,
        serves_only_commits=False,
        follows_the_tree=True,
        names_its_code=True,
    )
