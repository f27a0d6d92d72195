"""Write the verdicts as JUnit XML, for CI."""

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from loopd.reports import view
from loopd.reports.event_view import InvariantView
from loopd.state.record import Record
from loopd.text import one_line, printable


def write(record: Record, file: str) -> None:
    run = view.of_run(record)
    suite = TestSuite("loopd")
    for invariant in run.invariants:
        suite.add_testcase(_case(invariant))
    if run.exit_code and not any(invariant.blocks for invariant in run.invariants):
        # Otherwise a report with nothing red in it would be read as green.
        case = TestCase("run", "loopd")
        case.result = [Error(one_line(run.message), run.outcome)]
        suite.add_testcase(case)
    report = JUnitXml()
    report.add_testsuite(suite)
    report.write(file)


def _case(invariant: InvariantView) -> TestCase:
    holder, _, name = printable(invariant.id).rpartition("::")
    case = TestCase(name, holder, round(invariant.seconds, 3))
    if invariant.verdict == "flaky":
        case.system_out = printable(f"flaky: {invariant.message}")
    elif invariant.verdict != "passed":
        kind = Skipped if not invariant.blocks else Failure if invariant.verdict == "failed" else Error
        result = kind(one_line(invariant.message), invariant.verdict)
        result.text = printable(invariant.message)
        case.result = [result]
    return case
