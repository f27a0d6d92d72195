"""Choose the seeded faults. Neither a person nor a ranking has a say in which are taken."""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from bench.faults import measures, repos
from bench.faults.repos import Repo
from bench.real_bugs import mutations
from bench.real_bugs.cases import SeededFault
from bench.real_bugs.releases import Release

OF_EACH_KIND = 3


def table(release: Release) -> str:
    """Give a project's table of seeded.toml."""
    with tempfile.TemporaryDirectory(prefix="loopd-bench-") as scratch:
        repo = Repo(release, Path(scratch).resolve(), repos.settings())
        ran = _lines_that_run(repo)
        chosen = [
            fault
            for kind in mutations.KINDS
            for fault in islice(filter(_is_sound, _candidates(repo, release, kind, ran)), OF_EACH_KIND)
        ]
    rows = "".join(f"  {json.dumps([fault.kind, fault.file, fault.line])},\n" for fault in chosen)
    return f'[{release.name}]\nversion = "{release.version}"\nfaults = [\n{rows}]\n'


def _lines_that_run(repo: Repo) -> set[tuple[str, int]]:
    # loopd traces only a suite that is red.
    (repo.folder / "invariants" / "test_red.py").write_text("def test_red():\n    assert 1 == 2\n", "utf-8")
    repo.commit("Import the service", [])
    seen = repo.folder / ".git" / "seen.json"
    measures.loopd(repo.folder, "check", "--explain", launcher=(sys.executable, "-P", measures.OBSERVER, seen))
    traces = json.loads(seen.read_text("utf-8"))["lines"].values()
    theirs = {file for trace in traces for file in trace if (repo.service.source / file).exists()}
    return {(file, line) for trace in traces for file in theirs for line in trace.get(file, ())}


def _candidates(repo: Repo, release: Release, kind: str, ran: set[tuple[str, int]]) -> Iterator[SeededFault]:
    places = sorted(ran)
    random.Random(f"{release.name} {kind}").shuffle(places)
    for file, line in places:
        splice = mutations.attempt(kind, file, repo.clean(file), line)
        # Nobody would miss a guard whose body never runs.
        if splice and (
            kind != "guard" or any((file, inner) in ran for inner in range(line + 1, splice.end + file.endswith(".py")))
        ):
            yield SeededFault(release, kind, file, line)


def _is_sound(fault: SeededFault) -> bool:
    with tempfile.TemporaryDirectory(prefix="loopd-bench-") as scratch:
        problems = fault.problems(Path(scratch).resolve())
    print(f"{fault.id}: {'; '.join(problems)[:100] or 'taken'}", file=sys.stderr)
    return not problems
