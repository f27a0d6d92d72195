"""The files in go/counters/ were written by those versions of Go, through go/record.py."""

import shutil
from pathlib import Path

import pytest

from loopd.trace.records import read_coverage

RECORDED = Path(__file__).parent / "go"
VERSIONS = sorted(path.name for path in (RECORDED / "counters").iterdir())
FEES = "shop/fees/fees.go"


def read(bench, version):
    shutil.copytree(RECORDED / "shop", bench.worktree / "shop", dirs_exist_ok=True)
    folder = bench.tracer.folder
    if not list(folder.glob("covmeta.*")):
        shutil.copytree(RECORDED / "counters" / version, folder, dirs_exist_ok=True)
    began = [0, *sorted(int(file.name.split(".")[2]) for file in folder.glob("*.counters"))]
    return read_coverage(folder, [None, "a", "b", "exit"], began, bench.tree, bench.worktree, b"")


@pytest.mark.parametrize("version", VERSIONS)
def test_each_invariant_gets_its_own_lines(bench, version):
    coverage = read(bench, version)
    marks = {name: bench.marks(coverage, name, FEES) for name in coverage.lines}
    assert marks == {"a": {"a"}, "b": {"else", "b"}, "exit": set()}
    assert bench.marks(coverage, "exit", "shop/main.go") == {"exit"}
    assert 11 in coverage.startup["shop/main.go"]
    assert coverage.loaded == {"shop/main.go", FEES, "shop/fees/constants.go"}
    assert (coverage.strays, coverage.note) == (frozenset(), "")


def test_a_file_that_was_cut_short_loses_only_its_own_lines(bench):
    whole = read(bench, VERSIONS[-1])
    (file,) = bench.tracer.folder.glob("1.*.counters")
    data = file.read_bytes()
    for size in range(0, len(data) - 16, 7):  # the last 16 bytes are a footer
        file.write_bytes(data[:size])
        assert read(bench, VERSIONS[-1]).lines == {name: whole.lines[name] for name in ("b", "exit")}
