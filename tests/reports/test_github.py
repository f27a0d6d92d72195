from markdown_it import MarkdownIt

from loopd.reports import github
from loopd.state import events as e
from loopd.state.record import Record


def record(*findings, outcome="red", message=""):
    end = e.RunEnded(outcome=outcome, findings=findings, message=message)
    return Record([e.RunStarted(run_id="r", command="check"), end])


def failed(name="t", **fields):
    return e.Finding(**{"id": name, "verdict": "failed", "file": "invariants/t.py", "line": 3, **fields})


def test_an_annotation_is_one_escaped_line_at_the_top_suspect():
    suspect = e.Place(file="a,b:c.py", start_line=4, end_line=9, why="it ran")
    finding = failed("t.py::t[1,2]", message="100%0A\r\n::stop-commands::x ##[error]", suspects=(suspect,))
    assert github.annotations(record(finding)) == [
        "::error file=a%2Cb%3Ac.py,line=4,endLine=9,title=failed%3A t.py%3A%3At[1%2C2]"
        "::100%250A%0A::stop-commands::x ## [error]%0AThis is the top suspect: it ran"
    ]


def test_without_a_suspect_it_points_at_the_invariant_and_what_does_not_block_only_warns():
    findings = (failed("a", blocking=False), failed("b", verdict="passed"), failed("c", verdict="infra"))
    assert github.annotations(record(*findings)) == [
        "::error file=invariants/t.py,line=3,title=infra%3A c::infra",
        "::warning file=invariants/t.py,line=3,title=failed%3A a::failed",
    ]


def test_a_run_that_could_not_start_is_annotated_too():
    lines = github.annotations(record(outcome="error", message="No target.\nSet one."))
    assert lines == ["::error title=loopd%3A error::No target.%0ASet one."]


def test_a_flood_stays_within_githubs_limits(tmp_path):
    message = "```\n<img src=x>\n" + ("é" * 400 + "\n") * 15
    flood = record(*(failed(f"t{number}", message=message) for number in range(100)))
    lines = github.annotations(flood)
    assert len(lines) == 10
    assert "And 91 more errors" in lines[-1]

    summary = tmp_path / "summary.md"
    earlier = "earlier " * 100_000 + "\n"
    summary.write_text(earlier)
    github.append_summary(flood, summary)
    assert 1024 * 1024 - 20_000 < summary.stat().st_size <= 1024 * 1024
    assert summary.read_text().startswith(earlier)
    page = MarkdownIt().render(summary.read_text().removeprefix(earlier))
    assert "<img" not in page
    assert "<li>The rest is left out" in page


def test_a_summary_that_cannot_be_written_leaves_the_verdict(shop):
    ran = shop.loopd("check", "--github", "--json", env={"GITHUB_STEP_SUMMARY": str(shop.home / "no/such")})
    assert (ran.code, ran.outcome) == (0, "green")
    assert "Cannot write the job summary" in ran.stderr
