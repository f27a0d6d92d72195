"""Clean up after a run that was killed, from the notes that it left in the ledger."""

import shutil
import tempfile
from pathlib import Path

from loopd.errors import UserError
from loopd.fixers.command.marker import checkout_prefix
from loopd.repo import edits, publish
from loopd.repo.git import Repo
from loopd.state.events import Noted, PatchSettled
from loopd.state.notes import NoteFolder
from loopd.state.store import Journal, Store
from loopd.system import orphans
from loopd.targets.isolation import DATABASES_NOTE
from loopd.targets.shell import Shell, database_server, run_name

_LEFT_HALF_DONE = {"publish", "edits", "service", "landing"}


def recover(repo: Repo, ledger: NoteFolder, store: Store, shell: Shell, journal: Journal) -> None:
    """Undo or finish what the ledger notes. Every step may be done twice, since this run may be killed too."""
    run_id = (ledger.get("run") or {}).get("run_id")
    orphans.end_command(ledger.get("command") or {})
    done = []
    service = ledger.get("service") or {}
    if service.get("stop"):
        tree = Path(service["tree"]) if Path(service["tree"], shell.project).is_dir() else repo.root
        describe = shell.environment if service.get("sandboxed") else shell.plain_environment
        environment = describe(tree, port=service["port"]).with_placeholders(run=service["name"])
        ours = run_name(shell.run_id)
        theirs = {name: environment.variables[name].replace(ours, service["name"]) for name in shell.configured}
        theirs |= {"PORT": service["port"], "LOOPD_RUN_ID": run_id or ""}
        stopped = shell.run(service["stop"], environment.with_variables(**theirs))
        done.append("Ran target.stop." if stopped.ok else shell.failure("target.stop", stopped))
    if run_id and orphans.end(orphans.RUN_TAG, run_id, service["pid"] if orphans.is_alive(service) else None):
        done.append("Stopped the processes that it left.")
    ledger.drop("service")
    done += _drop_databases(ledger, shell, journal)

    publish.settle(ledger)
    if ledger.get("edits"):
        contested = edits.undo(ledger)
        done.append("Took its unfinished patch out of the working files.")
        done += [f"{file} has been edited in the same place since, so it is as you left it." for file in contested]
    checkouts = Path(tempfile.gettempdir()).glob(f"{checkout_prefix(run_id)}*") if run_id else ()
    for folder in (repo.home / "drafts", *checkouts):
        shutil.rmtree(folder, ignore_errors=True)

    if run_id and (record := store.read(run_id)):
        landing = ledger.get("landing")
        if landing and landing["tip"] != landing["head"] and repo.is_ancestor(landing["tip"], "HEAD"):
            for event in landing["events"]:
                store.append(run_id, PatchSettled(**event))
        if not record.has_ended:
            for text in done:
                store.append(run_id, journal.clean(Noted(topic="recovery", text=text)))
            store.append(run_id, record.end.model_copy(update={"message": "It was killed, or could not write."}))
        store.list_run(store.read(run_id) or record)
    if run_id:
        journal.note("recovery", " ".join([f"Run {run_id} was interrupted.", *done]))
    ledger.drop("landing")
    ledger.drop("run")


def has_a_patch_in_the_files(ledger: NoteFolder) -> bool:
    return bool((ledger.get("edits") or {}).get("files")) and not ledger.get("publish")


def forget_run(ledger: NoteFolder, run_id: str) -> None:
    """Take a run that has ended out of the ledger, unless it left something for the next one to finish."""
    is_ours = (ledger.get("run") or {}).get("run_id") == run_id
    if is_ours and not _LEFT_HALF_DONE.intersection(ledger.names()):
        ledger.drop("run")


def _drop_databases(ledger: NoteFolder, shell: Shell, journal: Journal) -> list[str]:
    """Drop what earlier runs left, and say what was done. A server that is down keeps its note for the next run."""
    done = set()
    for note in (name for name in ledger.names() if name.startswith(DATABASES_NOTE)):
        from loopd.targets.postgres import drop_noted  # noqa: PLC0415

        try:
            drop_noted(ledger, note, database_server(shell.settings), shell.seconds)
            done.add("Dropped its databases.")
        except UserError as error:
            journal.note("database", str(error))
    return list(done)
