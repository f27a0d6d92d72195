"""Tell whether a replayed call got what the suite got. If not, equal replies from two versions prove nothing."""

from collections.abc import Sequence

from loopd.traffic.access import field_places
from loopd.traffic.compare import TIME, Sample, is_opaque

DEPTH = 3  # of the fields that are looked for


def failure_to_reproduce(recorded: Sample, replayed: Sequence[Sample]) -> str:
    """Say how all these replies fall short of the recorded one, or give "" if any is like it. Values may differ."""
    if recorded.reply is None or not replayed or any(recorded.is_like(each) for each in replayed):
        return ""
    alike = [each for each in replayed if each.status and each.status // 100 == recorded.reply.status // 100]
    if (recorded.status or 0) >= 400:  # another refusal, such as 401 for 422, never came to the same code
        alike = [each for each in alike if each.status == recorded.status]
    if not alike:
        return f"got {recorded.status} in the suite, and {replayed[0].status or 'no reply'} when it was sent again"
    lacking = {place for place in field_places(recorded) if _is_fixed(place)}
    for each in alike:
        if lacking:
            lacking -= field_places(each).keys()
    return f"had {min(lacking)} in the suite, and lacked it when it was sent again" if lacking else ""


def _is_fixed(place: str) -> bool:
    """Tell whether a field of the body is named by the code, and not by an id or a time."""
    _, part, *keys = f"{place}/".split("/")
    is_data = any(is_opaque(key) or key.isdigit() or TIME.search(key) for key in keys)
    return part == "body" and len(keys) <= DEPTH + 1 and not is_data
