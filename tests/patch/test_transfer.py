import random

import pytest

from loopd.patch.transfer import transfer


@pytest.mark.parametrize(
    ("before", "after", "onto", "expected"),
    [
        (b"a\nb\nc\n", b"a\nB\nc\n", b"A\nb\nC\n", b"A\nB\nC\n"),
        (b"a\nb\n", b"a\nB\nC\n", b"a\r\nb\r\n", b"a\r\nB\r\nC\r\n"),
        (b"a\nb", b"a\nB", b"z\na\nb", b"z\na\nB"),
        (b"a\nb\n", b"a\nnew\nb\n", b"a\nB\n", b"a\nnew\nB\n"),
        (b"a\nb\nc\n", b"a\nB\nc\n", b"a\nx\nc\n", None),
        (b"a\nb\nc\n", b"c\n", b"a\nmine\nb\nc\n", None),
        (b"a\n", b"a\nb\n", b"a", None),
    ],
)
def test_cases(before, after, onto, expected):
    assert transfer(before, after, onto) == expected


def test_a_strict_insertion_needs_both_neighbours():
    assert transfer(b"a\nb\n", b"a\nnew\nb\n", b"a\nB\n", strict=True) is None


@pytest.mark.parametrize("seed", range(5))
def test_edits_to_different_lines_both_survive(seed):
    chance = random.Random(seed)
    for _ in range(200):
        base = [b"line %d\n" % number for number in range(chance.randint(2, 12))]
        ours, theirs = chance.sample(range(len(base)), 2)
        edits = {ours: b"ours\n" * chance.randint(0, 2), theirs: b"theirs\n" * chance.randint(0, 2)}

        def edited(*places, base=base, edits=edits):
            return b"".join(edits[index] if index in places else line for index, line in enumerate(base))

        assert transfer(edited(), edited(ours), edited(theirs)) == edited(ours, theirs)
