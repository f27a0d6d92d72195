"""The reasons to refuse a patch that can be read from its verdicts alone. Each check gives a refusal, or None."""

from loopd import hidden
from loopd.config.schema import Config
from loopd.results import containers_of
from loopd.state.events import PatchEvidence
from loopd.steps.attempts import Decision
from loopd.steps.claim import Claim


def breaks_something(claim: Claim) -> Decision | None:
    if not (lost := [claim.before.by_id[each] for each in sorted(claim.lost)]):
        return None
    reason = f"it broke {hidden.names(lost)}"
    if shown := hidden.visible(lost):
        names = (shown[0].id, *containers_of(shown[0].id))
        now = next(filter(None, map(claim.after.by_id.get, names)), None)
        return Decision(False, f"{reason}\n{claim.after.verdict(shown[0].id)}: {now.message if now else ''}")
    return Decision(False, reason, effect="overfitted")


def hides_a_failure(claim: Claim) -> Decision | None:
    if not (gone := claim.vanished):
        return None
    how = "skipped" if gone[0].id in claim.after.by_id else "no longer collected"
    return Decision(False, f"it hides a failure instead of mending it: {hidden.names(gone)} is now {how}")


def no_longer_mends(claim: Claim) -> Decision | None:
    if all((each.mends or each.aimed_at) & claim.after.passing for each in claim.attempts):
        return None
    return Decision(False, "its invariant fails")


def mends_nothing(claim: Claim, config: Config) -> Decision:
    after, lead = claim.after, min(claim.aimed_at)
    message = after.by_id[lead].message if lead in after.by_id else ""
    verdict = f"{'still ' * bool(claim.aimed_at & after.failing(config))}{after.verdict(lead)}"
    return Decision(False, f"nothing new passes; {lead} is {verdict}\n{message}")


def undoes_what_was_meant(claim: Claim, meant: set[str]) -> Decision | None:
    if results := [claim.after.by_id[each] for each in claim.mended & meant]:
        return Decision(False, f"it undoes what a marked commit meant to do to {hidden.names(results)}")
    return None


def made_no_difference(claim: Claim, invariant: str, evidence: PatchEvidence) -> Decision:
    name = hidden.names([claim.after.by_id[invariant]])
    if invariant in claim.before.intermittent:
        reason = f"{name} passes without the patch too: the failure went away by itself, or is intermittent"
    elif evidence.passed_with < evidence.runs_with:
        reason = f"{name} is intermittent with the patch: it passed {evidence.passed_with} of {evidence.runs_with}"
    else:
        reason = f"the control did not fail as {name} did before, so nothing shows that the patch was needed"
    return Decision(False, reason)
