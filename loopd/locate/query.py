"""A query is what a failure says about where to look."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import unquote

from loopd.languages.indentation import Layout
from loopd.locate.document import terms
from loopd.results import Result, Results
from loopd.text import printable

MAX_FAILURES = 12  # more of one group say nothing new
MAX_PASSES = 40
SHORT_TERMS = 16
MAX_TEXT = 20_000
ORIGIN = re.compile(r"\bhttps?://[^/\s]*")
# What any test of any service says, and generated ids.
BOILERPLATE = re.compile(
    r"<Response \[.{0,40}?\]>|<(built-in|bound) method.{0,200}?>"
    r"|\.(status_code|json|text|content|ok|headers|startswith)\b"
    r"|\b(json|headers|params|data|timeout)=|\b(approx|len|sorted|response|TARGET_URL|environ|requests|httpx)\b"
    r"|\b(?!\d+\b)[0-9a-f]{8,}\b|\bat 0x\w+"
)
STATUSES = {str(status.value): status.name for status in HTTPStatus if status >= 300 and status != 500}
FRAME = re.compile(
    r"""File\ \\?"(?P<python>[^"\n]{1,400}?)\\?",\ line\ (?P<at>\d{1,7})
    | (?:\bat\ (?:[^()\n]{0,200}\()? | ^\t(?:from\ )? | ^(?=\S+:\d+:in\ ))  # V8 and the JVM, Go, Ruby
      (?P<other>(?:\w+:)?[^()\n:]{1,400}\.\w+):(?P<line>\d{1,7})""",
    re.VERBOSE | re.MULTILINE,
)
# These are the ways in which Node, tsc, esbuild and Go name a bad file outside any traceback.
COMPLAINT = re.compile(
    r"""^[ \t]{0,8}(?P<file>[^\n:()]{1,400}\.\w+)[:(](?P<line>\d{1,7})(?:$|[:,]\d+\)?(?::|\ -\ ))
    | (?:\ imported\ from\ |^Require\ stack:\n-\ )(?P<importer>[^\n]{1,400})""",
    re.VERBOSE | re.MULTILINE,
)
EXPORTER = re.compile(r"cannot import name .{1,300} \((.{1,400})\)$|requested module '[./]*(.{1,400}?)'", re.MULTILINE)
LIBRARY = re.compile(r"site-packages|dist-packages|node_modules|/lib/python\d|^node:|/gems/|/pkg/mod/|/go/src/net/")


@dataclass(frozen=True)
class Query:
    weights: dict[str, float]  # of search terms
    paths: dict[str, float]  # that were requested; the later, the heavier
    frames: list[tuple[str, int, float]]  # of the service's tracebacks: path as printed, line, weight


def query_for(failures: Results, results: Results, tests: str, hint: str) -> Query:
    failures = failures[:MAX_FAILURES]
    tests = tests[:MAX_TEXT]
    rows = tests.split("\n")
    units = ["\n".join(rows[unit.start - 1 : unit.end]) for unit in Layout(rows).units]
    weights: dict[str, float] = {}
    paths: dict[str, float] = {}
    for failure in failures:
        own: dict[str, float] = {}
        for text, weight in [*_texts(failure, units), (tests, 0.15), (hint[:MAX_TEXT], 1.5)]:
            found = terms(BOILERPLATE.sub(" ", ORIGIN.sub(" ", text)))
            # A long text is mostly sample data, and must not outvote a short one.
            weight *= min(1, SHORT_TERMS / max(len(found), 1)) ** 0.5
            for term in found:
                # A word that several of the texts use counts for more than the strongest alone.
                known = own.get(term, 0)
                own[term] = max(known, weight) + min(known, weight) / 3
        for term, weight in own.items():
            weights[term] = weights.get(term, 0) + weight / len(failures)
        for age, exchange in enumerate(reversed(failure.exchanges)):
            path = unquote(ORIGIN.sub("", exchange.url).partition("?")[0])
            paths[path] = max(paths.get(path, 0), max(0.8**age, 0.5))
    # What passing invariants say too does not set the failure apart.
    passed = [result for result in results if result.verdict == "passed"][:MAX_PASSES]
    usual = Counter(term for result in passed for term in _said_by(result))
    weights = {term: weight / (1 + 3 * usual[term] / (len(passed) + 2)) for term, weight in weights.items()}
    return Query(weights, paths, [frame for failure in failures for frame in _frames(failure)])


def _texts(failure: Result, units: list[str]) -> Iterator[tuple[str, float]]:
    module, _, name = failure.id.rpartition("::")
    title = name.partition("[")[0]
    yield name, 1.0
    yield module.rpartition("/")[2], 0.4
    yield failure.message[:300], 0.8
    codes = re.findall(r"\b[345]\d\d\b", failure.message[:300]) if "status" in failure.message else []
    yield " ".join(STATUSES.get(code, "") for code in codes), 0.7
    yield " ".join(re.findall(r"(?:node_modules|site-packages)/([\w.-]+)", failure.log[-MAX_TEXT:])[:8]), 0.3
    yield failure.message[300:2000], 0.2
    yield "\n".join(re.findall(r"^>.*", failure.detail[:MAX_TEXT], re.MULTILINE)[:1]), 0.8
    yield next((unit for unit in units if title and re.search(rf"{re.escape(title)}\b", unit)), ""), 0.6
    yield "\n".join(re.findall(r"^[\w.]*(?:Error|Exception)\b.*", failure.log[-MAX_TEXT:], re.MULTILINE)[-1:]), 0.8
    for last in failure.exchanges[-1:]:
        yield f"{last.method} {unquote(last.url[:500])}", 0.6
        yield last.request_body[:500], 0.3
        yield last.response_body[:500], 0.5 if (last.status or 0) >= 400 else 0.15
    earlier = Counter(unquote(each.url[:300]) + " " + each.request_body[:200] for each in failure.exchanges[:-1])
    yield "\n".join(earlier), 0.25


def _said_by(result: Result) -> set[str]:
    sent = (f"{each.method} {unquote(each.url[:200])} {each.request_body[:300]}" for each in result.exchanges[-3:])
    return terms(" ".join([result.id, *sent]))


def start_errors(log: str) -> list[tuple[str, int, float]]:
    """Find the places that the log of a broken start blames: path as printed, line or 0 for none, and weight."""
    text = printable(log[:MAX_TEXT] + "\n" + log[MAX_TEXT:][-MAX_TEXT:])
    text = re.sub(r"file://(\S+)", lambda url: unquote(url[1]), text)
    named = ((found["file"] or found["importer"], int(found["line"] or 0)) for found in COMPLAINT.finditer(text))
    ours = [place for place in dict.fromkeys(named) if not LIBRARY.search(place[0])][:20]
    # A compiler's later errors often follow from its first, and a traceback below it only shows who loaded the file.
    places = [(path, line, 0.6**depth) for depth, (path, line) in enumerate(ours)]
    places += [(path, line, weight * (0.6 if ours else 1)) for path, line, weight in _frames_in(text)]
    exporters = (python or script for python, script in EXPORTER.findall(text))
    return places + [(path, 0, 0.7) for path in exporters if not LIBRARY.search(path)]


def _frames(failure: Result) -> Iterator[tuple[str, int, float]]:
    bodies = [each.response_body[:MAX_TEXT] for each in failure.exchanges[-3:]]
    for text in [failure.log[-MAX_TEXT:], *bodies]:
        # A traceback in a response is escaped as JSON or HTML.
        text = re.sub(r"\\n|<br>", "\n", text).replace("&quot;", '"').replace("&nbsp;", " ")
        yield from _frames_in(text)


def _frames_in(text: str) -> Iterator[tuple[str, int, float]]:
    found = [m for m in FRAME.finditer(text) if not LIBRARY.search(m["python"] or m["other"])]
    # Python prints the innermost frame last, and the others print it first.
    python = [(m["python"], int(m["at"])) for m in reversed(found) if m["python"]]
    others = [(unquote(m["other"]), int(m["line"])) for m in found if m["other"]]
    for frames in (python, others):
        for depth, (path, line) in enumerate(list(dict.fromkeys(frames))[:20]):
            yield path, line, 0.6**depth
