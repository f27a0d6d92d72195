"""Each runner: how it is installed, and how to get its own account of a run, which owes nothing to JUnit."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bench.support.commands import CACHE, ROOT, NoResult, install_once, npm_install, pip_install

HOME = CACHE / "runners"
NODE_PACKAGES = {
    "@playwright/test": "1.66.1",
    "jest": "30.5.2",
    "jest-junit": "17.0.0",
    "mocha": "12.0.3",
    "newman": "6.2.2",
    "vitest": "4.1.12",
}
SCHEMATHESIS = "schemathesis==4.32.5"
DEBIAN_MAVEN = Path("/usr/share/maven-repo")


@dataclass
class Summary:
    """This is what a tool says of one run."""

    tests: list[tuple[tuple[str, ...], str]] = field(default_factory=list)  # the parts of a name, and the verdict
    messages: list[str] = field(default_factory=list)
    outside: int = 0  # failures that are no test's

    def add(self, names: tuple[str, ...], status: str, message: str = "") -> None:
        verdict = {"pass": "passed", "fail": "failed"}.get(status[:4], "skipped")
        self.tests.append((names, verdict))
        if verdict == "failed":
            self.note(message)

    def add_outside(self, message: str) -> None:
        self.outside += 1
        self.note(message)

    def note(self, message: str) -> None:
        if plain := re.sub(r"\x1b\[[\d;]*m", "", message).strip():
            self.messages.append(re.sub(r"^\w*Error: ", "", plain.splitlines()[0]))


def jest_summary(printed: str, report: str) -> Summary:
    summary = Summary()
    for file in json.loads(report)["testResults"]:
        for test in file["assertionResults"]:
            summary.add((*test["ancestorTitles"], test["title"]), test["status"], "".join(test["failureMessages"]))
    # Jest and Vitest list a hook's failure only in what they print.
    for message in re.findall(r"(?:● Test suite failed to run\s+|Failed Suites.*\s+FAIL.*\s+)(.*)", printed):
        summary.add_outside(message)
    return summary


def mocha_summary(_: str, report: str) -> Summary:
    summary, run = Summary(), json.loads(report)
    for status, key in (("passed", "passes"), ("failed", "failures"), ("skipped", "pending")):
        for test in run[key]:
            if test not in run["tests"]:
                summary.add_outside(test["err"]["message"])
            else:
                around = test["fullTitle"].removesuffix(test["title"]).strip()
                summary.add((around, test["title"]), status, test["err"].get("message", ""))
    return summary


def playwright_summary(_: str, report: str) -> Summary:
    def results(suite: dict, around: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], dict]]:
        for spec in suite.get("specs", []):
            yield (*around, spec["title"]), spec["tests"][0]["results"][0]
        for inner in suite.get("suites", []):
            yield from results(inner, (*around, inner["title"]))

    summary = Summary()
    for names, result in results(json.loads(report), ()):
        summary.add(names, result["status"], result.get("error", {}).get("message", ""))
    return summary


def newman_summary(_: str, report: str) -> Summary:
    summary, run = Summary(), json.loads(report)["run"]
    for execution in run["executions"]:
        for each in execution.get("assertions", []):
            status = "skipped" if each["skipped"] else "failed" if "error" in each else "passed"
            summary.add(
                (execution["item"]["name"], each["assertion"]), status, each.get("error", {}).get("message", "")
            )
    for failure in run["failures"]:
        if not failure["at"].startswith("assertion"):
            summary.add_outside(failure["error"]["message"])
    return summary


def schemathesis_summary(printed: str, _: str) -> Summary:
    """Read the printed failures. The operations that passed are only counted there."""
    summary = Summary()
    failed = dict(re.findall(r"(?s)_{3} (\w+ /\S*) _{3}.*?\n- ([^\n]*)", printed))
    for name, message in failed.items():
        summary.add((name,), "failed", message)
    for _ in range(sum(map(int, re.findall(r"Tested: (\d+)", printed))) - len(failed)):
        summary.add((), "passed")
    return summary


def go_summary(_: str, report: str) -> Summary:
    summary, events = Summary(), [json.loads(line) for line in report.splitlines()]
    for event in (each for each in events if each["Action"] in ("pass", "fail", "skip")):
        package, test = event["Package"], event.get("Test")
        own = (each.get("Output", "") for each in events if (each["Package"], each.get("Test")) == (package, test))
        message = "".join(line for line in own if not line.strip().startswith(("===", "---")))
        if test:
            summary.add((package, test), event["Action"], message)
        elif event["Action"] == "fail" and not any(names[0] == package for names, _ in summary.tests):
            summary.add_outside(message)
    return summary


def maven_summary(printed: str, _: str) -> Summary:
    """Read the printed results. The tests that passed or were skipped are only counted there."""
    summary = Summary()
    run, failures, errors, skipped = map(int, re.findall(r"run: (\d+), \D+(\d+), \D+(\d+), \D+(\d+)", printed)[-1])
    for name, method, message in re.findall(r"\[ERROR]   (\w+)\.(\w+):\d+ (.*)", printed):
        if re.search(rf"\] {method}\(", printed):
            summary.add((name, method), "failed", message)
        else:
            summary.add_outside(message)
    for status in ["skipped"] * skipped + ["passed"] * (run - failures - errors - skipped):
        summary.add((), status)
    return summary


@dataclass(frozen=True)
class Tool:
    name: str  # of its recipe in the manual
    needs: str  # node, python, go or maven
    test_file: str
    quoted: str  # from a failing test's source
    own_command: str  # it may write to $REPORT
    read_summary: Callable[[str, str], Summary]
    unloadable: tuple[str, str]  # a file, and content with which the suite cannot be loaded

    @property
    def suite(self) -> Path:
        return ROOT / "tests/suites/reports" / self.name.lower()

    @property
    def recipe(self) -> str:
        manual = "\n".join(page.read_text("utf-8") for page in ROOT.glob("docs/**/*.md"))
        if row := re.search(rf"^\| {self.name} \| `([^`]*{{junit}}[^`]*)`", manual, re.M):
            return row[1]
        raise NoResult(f"the manual has no recipe for {self.name}")


TOOLS = [
    Tool(
        "Jest",
        "node",
        "invariants/shop.test.js",
        "expect(await total(1)).toBe(5)",
        "node_modules/.bin/jest --json --outputFile=$REPORT",
        jest_summary,
        ("invariants/broken.test.js", "test(;\n"),
    ),
    Tool(
        "Vitest",
        "node",
        "invariants/shop.test.mjs",
        "expect(await total(1)).toBe(5)",
        "node_modules/.bin/vitest run --no-cache --reporter=default --reporter=json --outputFile=$REPORT",
        jest_summary,
        ("invariants/broken.test.mjs", "test(;\n"),
    ),
    Tool(
        "Mocha",
        "node",
        "invariants/shop.test.js",
        "assert.equal(await total(1), 5)",
        "node_modules/.bin/mocha invariants --reporter json --reporter-option output=$REPORT",
        mocha_summary,
        ("invariants/broken.test.js", "it(;\n"),
    ),
    Tool(
        "Playwright",
        "node",
        "invariants/shop.spec.mjs",
        "expect(await total(request, 1)).toBe(5)",
        "PLAYWRIGHT_JSON_OUTPUT_FILE=$REPORT node_modules/.bin/playwright test --reporter=json",
        playwright_summary,
        ("invariants/broken.spec.mjs", "test(;\n"),
    ),
    Tool(
        "newman",
        "node",
        "invariants/shop.postman_collection.json",
        "GET {{baseUrl}}/total?quantity={{count}}",
        "node_modules/.bin/newman run invariants/shop.*.json -e invariants/local.*.json --env-var baseUrl=$TARGET_URL"
        " -r json --reporter-json-export $REPORT",
        newman_summary,
        ("invariants/shop.postman_collection.json", "{"),
    ),
    Tool(
        "Schemathesis",
        "python",
        "invariants/openapi.yaml",
        "Total: {type: integer, enum: [5, 8]}",
        "schemathesis run invariants/openapi.yaml --url $TARGET_URL --generation-deterministic",
        schemathesis_summary,
        ("invariants/openapi.yaml", "{"),
    ),
    Tool(
        "Go",
        "go",
        "invariants/shop_test.go",
        "if got := total(t, 1); got != 5 {",
        "go test -count=1 -json ./invariants/... >$REPORT",
        go_summary,
        ("invariants/broken/broken_test.go", "package broken\n\nvar _ = missing\n"),
    ),
    Tool(
        "Maven",
        "maven",
        "src/test/java/shop/OrdersTest.java",
        "assertEquals(5, Client.total(1))",
        "mvn -B test",
        maven_summary,
        ("src/test/java/shop/BrokenTest.java", "class {"),
    ),
]


def install(needs: str) -> None:
    programs = {"go": ["go", "gotestsum"], "maven": ["mvn"]}.get(needs, [])
    if missing := [each for each in programs if not shutil.which(each)]:
        raise NoResult(f"it needs {' and '.join(missing)}")
    home = HOME / needs
    if needs == "node":
        pins = [f"{name}@{version}" for name, version in NODE_PACKAGES.items()]
        install_once(home, " ".join(pins), lambda: npm_install(home, *pins))
    elif needs == "python":
        install_once(home, SCHEMATHESIS, lambda: pip_install(home, SCHEMATHESIS))
    elif needs == "maven":
        if not (DEBIAN_MAVEN / "org/apache/maven/plugins/maven-surefire-plugin").is_dir():
            raise NoResult("it needs Debian's packages for offline Maven")
        install_once(home, "", lambda: shutil.copytree(DEBIAN_MAVEN, home, ignore=_broken_links, dirs_exist_ok=True))


def _broken_links(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if not os.path.exists(os.path.join(folder, name))]
