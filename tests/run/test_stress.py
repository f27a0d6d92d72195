import pytest

from bench.stress import stress


@pytest.mark.parametrize("target", ["start", "reload"])
def test_kills_at_seeded_moments_lose_nothing_and_leave_nothing(tmp_path, target):
    assert stress(tmp_path, target, kills=2, seed=7, rerun=False).total() == 2
