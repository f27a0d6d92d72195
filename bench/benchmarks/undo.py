"""Does loopd name the commit that brought a fault in, and mend it by undoing only the faulty hunks?"""

from collections.abc import Iterator
from functools import partial

from bench.case import Case, Row, share
from bench.faults import judge, planted, repos
from bench.support.project import Project

FIGURES = {
    "Culprit named": share(lambda row: row["named"]),
    "A correct undo is proposed": share(lambda row: row["undo"] == "correct"),
    "A wrong undo is proposed": share(lambda row: row["undo"] == "wrong"),
}


def cases() -> Iterator[Case]:
    for fault in planted.load():
        yield Case(fault.id, partial(measure, fault), fault.set)


def measure(fault: planted.Fault, project: Project) -> Row:
    project.configure(fixer={"order": ["builtin"], "undo": "propose"})
    history = repos.with_history(project, fault)
    result = project.loopd("run", "--since", history.first)
    named = result["culprit"] == history.culprit
    undo, why = _judge(history, result["branch"]) if result["branch"] else ("none", f"it ended {result['outcome']}")
    return {"named": named, "undo": undo, "miss": why or ("" if named else "the culprit is not named")}


def _judge(history: repos.History, branch: str) -> tuple[str, str]:
    git = history.repo.project.git
    if failed := judge.failures(history.repo, branch):
        return "wrong", f"the undo fails {(failed.visible + failed.held_back)[0]}"
    if any(hunk.text.rstrip() not in git("show", f"{branch}:{hunk.file}") for hunk in history.beside):
        return "wrong", "a harmless hunk was undone too"
    return "correct", ""
