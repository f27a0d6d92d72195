"""Work out a project's status from the records and the tree. Nothing is run, written or locked."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import takewhile

from loopd import hidden
from loopd.config.load import Settings
from loopd.redaction import Redactor
from loopd.repo import contents, ignored_source
from loopd.repo.git import Repo
from loopd.reports import next_steps, view
from loopd.reports.next_steps import NextStep
from loopd.reports.status import LastCheck, Loosened, Status, WaitingProposal
from loopd.run.check_summary import code_digest, config_file, config_flag, result_of, settings_digest
from loopd.run.memory import Memory
from loopd.run.proposals import Proposals
from loopd.state.check_log import Broken, CheckLog, CheckResult, Hindrance, StoredCheck
from loopd.state.record import Record
from loopd.state.store import Store
from loopd.state.unfinished import UnfinishedRun, unfinished_run
from loopd.targets.abilities import pass_abilities
from loopd.text import count, one_line

MOST_PROPOSALS = 10
_ENDINGS = {"interrupted": "The last check was interrupted", "red": "The last check ended red"}


@dataclass(frozen=True)
class StatusFacts:
    """This is all that the status depends on."""

    checks: Sequence[StoredCheck] = ()  # those of the present code and settings, newest first
    why_unchecked: str = ""  # for when there are none
    proposals: Sequence[WaitingProposal] = ()
    loosened: Sequence[Loosened] = ()
    unfinished: UnfinishedRun | None = None
    takes_patches: bool = True
    rejected: frozenset[str] = frozenset()  # failures for which a person has turned a patch down


def status_of(repo: Repo, settings: Settings) -> Status:
    """Give the status of this project in this worktree. It names no hidden invariant, so an agent may see it."""
    branch = (repo.branch() or "").removeprefix("refs/heads/") or None
    status = decide(_gather(repo, settings, branch))
    steps = next_steps.with_flags(status.next, config_flag(settings))
    return status._replace(project=settings.from_root(), branch=branch, next=steps)


def present_view(record: Record, repo: Repo, settings: Settings, status: Callable[[], Status]) -> view.RunView:
    """Give the view of a past run, with its proposal as it stands now, and the steps that help now."""
    record = Proposals(repo, Store.of(repo.home, settings), settings).as_it_stands(record)
    run = view.of_run(record)
    if run.outcome in ("green", "fixed") or not run.has_ended:
        return run
    now = status()
    if record.waiting and now.state == "holding":
        return view.of_run(Record([*record.events, record.closing("unneeded")]))._replace(next=())
    if record.waiting:
        steps = next_steps.for_proposal(run.start.run_id, record.may_undo_what_was_meant)
        steps = next_steps.for_drafts(steps) if next_steps.only_drafts_fail(record) else steps
        return run._replace(next=next_steps.with_flags(steps, config_flag(settings)))
    return run._replace(next=now.next)


def decide(facts: StatusFacts) -> Status:
    """Decide the state. What waits for a person comes before the verdicts, which are still told below it."""
    status, unfinished = _of_the_checks(facts), facts.unfinished
    concerns: list[str] = []
    details: list[str] = []
    steps: list[NextStep] = []
    if unfinished and unfinished.running:
        status = status._replace(running=unfinished.run_id)
    elif unfinished:
        concerns.append(
            "A run was killed before it could clean up" if unfinished.run_id else "A run could not clean up"
        )
        details += unfinished.left
        steps.append(NextStep("loopd check", "Undo what it left, keep your own edits, and check"))
        if not unfinished.run_id:
            steps.append(NextStep("loopd reset", "Or clean up by hand, and have loopd forget all its runs"))
        status = status._replace(killed=unfinished.run_id or None)
    if facts.proposals:
        many = len(facts.proposals) > 1
        concerns.append(f"{len(facts.proposals)} proposals wait for review" if many else "A proposal waits for review")
    if facts.proposals and status.check and status.check.outcome == "inconclusive":
        steps += status.next  # `apply` would meet the same outage
    for proposal in facts.proposals:
        by_hand = proposal.may_be_meant and next_steps.UPDATE_DRAFTS not in status.next
        steps += next_steps.for_proposal(proposal.run_id, by_hand)
    if facts.loosened:
        concerns.append(f"The suite asks less than it did of {count(len(facts.loosened), 'invariant')}")
        steps.append(NextStep("loopd check --accept", "If that is meant. If not, put it back and run loopd check"))
    if status.state == "failing" and not (unfinished and not unfinished.running):
        steps += status.next
    if not concerns:
        return status
    below = [] if status.state == "holding" else [status.headline]
    return status._replace(
        state="attention",
        headline=concerns[0],
        details=(*details, *(f"{each}." for each in (*concerns[1:], *below)), *status.details),
        next=tuple(steps),
        proposals=tuple(facts.proposals),
        loosened=tuple(facts.loosened),
    )


def _of_the_checks(facts: StatusFacts) -> Status:
    """Go back to the last check that judged. A later one that could not judge leaves a red red, but no green green."""
    doubt, flaky = None, dict[str, Broken]()
    for check in facts.checks:
        found = check.found
        if check.edited:
            remedy = "If the service writes such a file, untrack it and have git ignore it."
            headline = "The code changed while it was being checked"
            doubt = doubt or _unknown(headline, f"Written meanwhile: {', '.join(check.edited)}. {remedy}")
        elif found is None:
            doubt = doubt or _unknown("The last check did not end, or its record cannot be read")
        elif found.result == "failed":
            return _failing(_last(check, found), found, facts)
        elif found.result == "held":
            flaky |= {each.id: each for each in found.flaky}
            if check.whole:
                return doubt or _held(_last(check, found), found, tuple(flaky.values()))
        else:
            doubt = doubt or _unjudged(_last(check, found), found)
    return doubt or _unknown(facts.why_unchecked)


def _held(check: LastCheck, found: CheckResult, flaky: tuple[Broken, ...]) -> Status:
    if not flaky:
        headline = "No blocking invariant is failing" if found.excused else "Everything is holding"
        return Status("holding", headline, check=check)
    headline = "An invariant is flaky" if len(flaky) == 1 else "Several invariants are flaky"
    step = NextStep("loopd check", "Check again, once you know why the same code both fails and passes")
    return Status("attention", headline, next=(step,), check=check, flaky=flaky)


def _failing(check: LastCheck, found: CheckResult, facts: StatusFacts) -> Status:
    """Its steps are for the failures that no proposal answers."""
    left = {each.id for each in found.broken}.difference(*(each.invariants for each in facts.proposals))
    steps = next_steps.for_failures(Hindrance(kind="meant"), was_tried=True) if left & facts.rejected else ()
    if left - facts.rejected:
        steps += next_steps.for_failures(found.hindrance, bool(found.tried), facts.takes_patches)
    return Status(
        "failing",
        f"{found.failing} of {count(found.total, 'invariant')} {'is' if found.failing == 1 else 'are'} failing",
        next=next_steps.for_drafts(steps) if found.only_drafts_fail else steps,
        check=check,
        failing=found.broken,
        failing_count=found.failing,
        last_green=found.last_green,
        culprits=found.culprits,
        tried=found.tried,
        log=found.log,
    )


def _unjudged(check: LastCheck, found: CheckResult) -> Status:
    status = _unknown(_ENDINGS.get(found.outcome, "The last check proved nothing"), found.message)
    return status._replace(next=next_steps.for_no_verdict(found.outcome), check=check, log=found.log)


def _unknown(headline: str, detail: str = "") -> Status:
    return Status("unknown", headline, details=(detail,) if detail else (), next=(next_steps.CHECK,))


def _last(check: StoredCheck, found: CheckResult) -> LastCheck:
    return LastCheck(check.run_id, found.at, found.outcome, found.tally, found.routes)


def _gather(repo: Repo, settings: Settings, branch: str | None) -> StatusFacts:
    store, project, can = Store.of(repo.home, settings), settings.from_root(), pass_abilities(settings.config)
    note = CheckLog(store.notes, project).read()
    unfinished = unfinished_run(repo.home, store)
    if unfinished and unfinished.record and unfinished.record.start.project != project:
        unfinished = None
    live = unfinished.run_id if unfinished and unfinished.running else None

    checks, why = [], "The first check is under way" if live else "Nothing has been checked yet"
    if settings.other_target:
        why = "Checks with --target-url say nothing of the project's own target"
    elif note.checks:
        with ThreadPoolExecutor(1) as pool:  # in a large repo, each takes about as long as the other
            ignored = pool.submit(ignored_source.read, repo)
            tree = contents.read(repo)
        files = tree.files
        digest = settings_digest(settings, files)
        ours = [each for each in reversed(note.checks) if each.settings == digest]
        with_ignored = files | ignored.result()
        code: Callable[[tuple[str, ...]], str] = cache(lambda apart: code_digest(with_ignored, apart))

        def is_present(check: StoredCheck) -> bool:
            # An outage of a service that loopd does not start is no matter of the code.
            return check.code == code(check.apart) or bool(
                check.found and check.found.down and not can.starts_each_pass
            )

        # A service that someone else runs can change by itself, so going back to older code brings no old green back.
        select = filter if can.follows_the_tree else takewhile
        present = select(is_present, ours)
        checks = [told for each in present if (told := _as_it_stands(each, store, settings, each.run_id == live))]
        serves_commits = can.serves_only_commits or (can.names_its_code and not can.follows_the_tree)
        if serves_commits and checks and checks[0].uncommitted and not contents.is_uncommitted(repo, tree):
            checks = []  # that check was of the commit before
        if any(each.run_id != live for each in note.checks):
            why = f"The {'code has' if ours else 'settings have'} changed since the last check"
    elif store.index.exists() and not live:
        why = "This code has had no whole check on its own target"

    lately = checks[0].loosened if checks else ()
    loosened = {
        each.id: Loosened(one_line(each.shown, 1000), each.change)
        for each in note.watched
        if each.change and (each.branch == branch or each.id in lately)
    }
    verdicts = _of_the_checks(StatusFacts(checks, why))
    # A check closes only the proposals for its own branch, but another branch's are not needed here either.
    spared = (None, config_file(settings)) if verdicts.state == "holding" else ()
    waiting = [
        _proposal(each, settings)
        for each in Proposals(repo, store, settings).waiting()[:MOST_PROPOSALS]
        if each.start.other_target or each.start.config not in spared
    ]
    failing = {each.id for each in verdicts.failing}
    rejected = _rejected(repo, store, project, failing) if failing else frozenset()
    return StatusFacts(checks, why, waiting, list(loosened.values()), unfinished, can.takes_patches, rejected)


def _as_it_stands(check: StoredCheck, store: Store, settings: Settings, is_live: bool) -> StoredCheck | None:
    """Complete a check that has not ended from its record. One that is under way counts only once it has failed."""
    if check.found:
        return check
    record = store.read_if_intact(check.run_id)
    found = result_of(record, settings) if record else None
    if found and found.result == "held":  # it died before it could tell whether the code had stood still
        found = None
    if is_live and not (found and found.result == "failed"):
        return None
    return check.model_copy(update={"found": found})


def _proposal(record: Record, settings: Settings) -> WaitingProposal:
    patches = hidden.for_agents(record, settings).waiting
    return WaitingProposal(
        run_id=record.start.run_id,
        branch=record.end.branch,
        message=one_line("; ".join(patch.tried.message for patch in patches)),
        reason=one_line(patches[0].settled.reason),
        verified=all(patch.settled.verified for patch in patches),
        invariants=tuple(sorted({one_line(each) for patch in patches for each in patch.invariants})),
        may_be_meant=record.may_undo_what_was_meant,
    )


def _rejected(repo: Repo, store: Store, project: str, failing: set[str]) -> frozenset[str]:
    """Name the failures for which a person has reverted or dismissed a patch."""
    from loopd.steps.rejections import rejections  # noqa: PLC0415

    last_green, head = Memory(repo, store, project, Redactor(())).last_green, repo.head()
    return frozenset(
        invariant
        for each in (rejections(repo, store, project, head) if head else ())
        for invariant in each.invariants & failing
        if each.stands_for([invariant], repo, last_green)
    )
