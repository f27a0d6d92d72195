"""The verdicts as JUnit XML, for CI."""

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from loopd.state.record import Record
from loopd.text import one_line, printable


def write(record: Record, file: str) -> None:
    end = record.end
    suite = TestSuite("loopd")
    for finding in end.findings:
        holder, _, name = printable(finding.id).rpartition("::")
        case = TestCase(name, holder, round(finding.seconds, 3))
        if finding.verdict == "flaky":
            case.system_out = printable(f"flaky: {finding.message}")
        elif finding.verdict != "passed":
            counts = finding.blocking and finding.verdict != "skipped"
            result = (Skipped if not counts else Failure if finding.verdict == "failed" else Error)(
                one_line(finding.message), finding.verdict
            )
            result.text = printable(finding.message)
            case.result = [result]
        suite.add_testcase(case)
    if record.exit_code and not any(f.blocking and f.verdict in ("failed", "infra", "timeout") for f in end.findings):
        # Otherwise a report with nothing red in it would be read as green.
        case = TestCase("run", "loopd")
        case.result = [Error(one_line(end.message), end.outcome)]
        suite.add_testcase(case)
    report = JUnitXml()
    report.add_testsuite(suite)
    report.write(file)
