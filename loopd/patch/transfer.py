"""A change to one version of a file is replayed here on another."""

from io import BytesIO

from loopd.patch.diff import differences, kept_lines


class Conflict(Exception):
    """The other version of the file does not take the change."""


def transfer_file(
    before: bytes | None, after: bytes | None, onto: bytes | None, *, strict: bool = False
) -> bytes | None:
    """Transfer a change that may create or delete the file, where None stands for no file. Raise Conflict if it fails.

    No file is created over another, and none is deleted that has been edited.
    """
    if before is not None and after is not None and onto is not None:
        if (result := transfer(before, after, onto, strict=strict)) is not None:
            return result
    elif onto == before or (before and onto and _lf_lines(onto) == _lf_lines(before)):
        return after
    raise Conflict


def transfer(before: bytes, after: bytes, onto: bytes, *, strict: bool = False) -> bytes | None:
    """Apply the change from `before` to `after` to `onto`, or give None if that lacks a line that it replaces.

    Unlike a merge, this is not put off by edits to neighbouring lines, nor by other line endings.
    An insertion needs one of its two neighbours to be there, or both if `strict`.
    """
    if onto == before:
        return after
    old, new, target = _lf_lines(before), _lf_lines(after), BytesIO(onto).readlines()
    moved = {-1: -1, len(old): len(target), **kept_lines(old, _lf_lines(onto), thorough=True)}

    result: list[bytes] = []
    done = 0
    for first, last, new_first, new_last in differences(old, new, thorough=True):
        if first < last:
            start = moved.get(first)
            if start is None or any(moved.get(first + k) != start + k for k in range(last - first)):
                return None
        else:
            sides = [
                place + step for index, step in ((first - 1, 1), (first, 0)) if (place := moved.get(index)) is not None
            ]
            if len(sides) < (2 if strict else 1):
                return None
            start = sides[0]
        nearby = next((line for line in target[start : start + 1] + target[:start][-1:] if line.endswith(b"\n")), b"")
        ending = b"\r\n" if nearby.endswith(b"\r\n") else b"\n"
        result += target[done:start] + [line.replace(b"\n", ending) for line in new[new_first:new_last]]
        done = start + last - first
    result += target[done:]
    if not all(line.endswith(b"\n") for line in result[:-1]):
        return None  # two lines would run together
    return b"".join(result)


def _lf_lines(data: bytes) -> list[bytes]:
    return BytesIO(data.replace(b"\r\n", b"\n")).readlines()
