"""The comparisons allow what is added, and nothing else."""

import pytest

from tests.release.comparing import lost_keys, lost_values, lost_words

OLD = {"runs": [{"ok": True, "branch": None}]}


def test_keys_may_be_added_at_any_depth():
    new = {"runs": [{"ok": True, "branch": None, "more": 1}], "more": 2}
    assert lost_values(OLD, new) == lost_keys(OLD, new) == []


@pytest.mark.parametrize("runs", [[], [{"ok": True}], [{"ok": 1, "branch": None}], {"ok": True, "branch": None}])
def test_a_lost_key_or_type_is_found(runs):
    assert lost_values(OLD, {"runs": runs})
    assert lost_keys(OLD, {"runs": runs})


def test_a_changed_value_keeps_its_key():
    new = {"runs": [{"ok": False, "branch": "main"}]}
    assert len(lost_values(OLD, new)) == 2
    assert lost_keys(OLD, new) == []


def test_words_may_be_added_but_not_dropped():
    assert lost_words("red: 1 failed", "red:  1 test failed\nagain") == ""
    assert lost_words("red: 1 failed", "red: failed") == "1 failed"
