import pytest

from loopd.results import Result, Selection
from loopd.run.memory import loosening

NOT_DISPOSABLE = "requires LOOPD_DISPOSABLE: list it in suite.capabilities, or set the variable LOOPD_DISPOSABLE"


@pytest.mark.parametrize(
    ("was", "source_hash", "reason", "change"),
    [
        ("passed", "a", NOT_DISPOSABLE, None),
        ("passed", "b", NOT_DISPOSABLE, "skipped"),
        ("failed", "a", NOT_DISPOSABLE, "skipped"),
        ("passed", "a", "later", "skipped"),
    ],
)
def test_only_an_unchanged_passing_draft_may_sit_out_a_run_on_another_url(was, source_hash, reason, change):
    now = {"t": Result("t", "skipped", reason, source_hash=source_hash)}
    assert loosening("t", {"verdict": was, "hash": "a"}, now, Selection()) == change
