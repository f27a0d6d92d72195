"""Check that the service runs the code in the scratch worktree. If it runs another copy, no patch has any effect."""

from loopd.errors import SuiteBroken, UserError, WillNotStart
from loopd.results import Result
from loopd.steps.code_view import CodeView
from loopd.steps.ranking import Ranking
from loopd.steps.runner import Runner
from loopd.targets.abilities import pass_abilities
from loopd.targets.target import Code

PROGRAMS = (".py", ".js", ".mjs", ".cjs", ".ts", ".tsx", ".jsx", ".rb", ".php", ".go", ".rs", ".java")


def require_no_strays(view: CodeView) -> None:
    """Raise if the trace shows that the service ran a file from the user's own tree."""
    if view.coverage and (strays := sorted(view.coverage.strays & view.sources.files)):
        raise UserError(
            f"The service runs {strays[0]} from your own tree, so a patch in the scratch worktree has no effect.",
            "Start it from the current folder, or install it there with target.setup (and target.copy for a "
            "node_modules that links to workspace packages).",
        )


def require_patch_is_loaded(commit: str, failure: Result, ranking: Ranking, runner: Runner) -> None:
    """With no trace, put a syntax error in the patched files, and raise if the invariant fails just as before."""
    view = ranking.view
    if not view or not pass_abilities(view.settings.config).starts_each_pass:
        return
    if view.coverage and not view.coverage.loaded.isdisjoint(view.sources.files):  # the tests' own files do not count
        return
    files = view.repo.changed_files(f"{commit}^", commit)
    top = [suspect.file for suspect in ranking.suspects[failure.id][:1]]
    if not all(file.endswith(PROGRAMS) for file in files) or not set(top) & set(files):
        return
    try:
        broken = runner.run(Code(commit, dict.fromkeys(files, b")(\n")), frozenset({failure.id}))
    except (WillNotStart, SuiteBroken):
        return
    if not failure.unloaded and failure.id in broken.by_id and broken.by_id[failure.id].message == failure.message:
        raise UserError(
            f"The service does not load {files[0]} from the scratch worktree, so patches to it have no effect.",
            "It may run an installed or built copy. Have target.start or target.build use the current folder, "
            "or install the package as editable.",
        )
