import textwrap
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopd.locate import words
from loopd.locate.rank import Ranker, share_cause
from loopd.locate.sources import Sources
from loopd.repo.git import GitFailed
from loopd.results import START, Exchange, Result
from loopd.trace.coverage import Coverage

FAILING = "invariants/test_it.py::test_it"


def functions(*names):
    """Each takes four lines, so the body of number N (from 0) is on line 4N + 2."""
    return "".join(f"def {name}(x):\n    return x + 1\n\n\n" for name in names)


FILLER = functions(*(f"filler_{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"))


def failure(name=FAILING, message="", **fields):
    return Result(name, "failed", message, **fields)


def traced(loaded=(), **invariants):
    def frozen(files):
        return {file: frozenset(lines) for file, lines in files.items()}

    lines = {{"failing": FAILING, "every": "*"}.get(name, name): frozen(files) for name, files in invariants.items()}
    files = frozenset([*loaded, *(file for each in lines.values() for file in each)])
    return Coverage(lines, files)


@pytest.fixture
def rank(tmp_path):
    def ranked(files, failed=None, others=(), tests="", coverage=None, recent=None, hint="", folder="."):
        for file, text in files.items():
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).write_text(textwrap.dedent(text))
        failed = failed or failure()
        ranker = Ranker(Sources(tmp_path, files), folder, coverage)
        return ranker.suspects((failed,), (failed, *others), tests, recent or {}, hint)

    return ranked


def top(suspects):
    return suspects[0].file, suspects[0].lines[0]


def test_a_line_that_only_the_failure_ran_comes_first(rank):
    coverage = traced(failing={"a.py": [2], "b.py": [2, 82]}, good={"a.py": [2], "b.py": [2]})
    suspects = rank({"a.py": FILLER, "b.py": FILLER}, others=[Result("good", "passed")], coverage=coverage)
    assert top(suspects) == ("b.py", 82)
    assert suspects[0].why == "run by the failing invariant and 0 of 1 passing"


@pytest.mark.parametrize("verdict", ["failed", "flaky", "infra", "skipped"])
def test_only_a_pass_speaks_for_a_line(rank, verdict):
    coverage = traced(failing={"a.py": [2], "b.py": [2]}, good={"a.py": [2]}, x={"b.py": [2]}, y={"b.py": [2]})
    others = [Result("good", "passed"), Result("x", verdict), Result("y", verdict)]
    assert top(rank({"a.py": FILLER, "b.py": FILLER}, others=others, coverage=coverage)) == ("b.py", 2)


def test_a_suite_traced_as_a_whole_still_rules_code_out(rank):
    suspects = rank({"a.py": FILLER, "b.py": FILLER}, coverage=traced(every={"b.py": [42]}))
    assert (top(suspects), suspects[0].why) == (("b.py", 42), "run by the suite")


def test_a_lazy_import_is_not_held_against_a_module(rank):
    coverage = traced(failing={"a.py": range(1, 100, 4), "b.py": [2]}, good={"b.py": [2]})
    suspects = rank({"a.py": FILLER, "b.py": FILLER}, others=[Result("good", "passed")], coverage=coverage)
    assert top(suspects) == ("b.py", 2)


def test_what_other_failures_ran_too_comes_first(rank):
    coverage = traced(failing={"a.py": [2], "b.py": [2]}, other={"b.py": [2]})
    assert top(rank({"a.py": FILLER, "b.py": FILLER}, others=[failure("other")], coverage=coverage)) == ("b.py", 2)


def test_a_loaded_file_that_has_no_trace_follows_all_that_ran_and_is_ordered_by_words(rank):
    coverage = traced(["a.yaml", "b.yaml"], failing={"a.py": [2]}, good={"a.py": [2]})
    files = {"a.py": FILLER, "a.yaml": "other: 1\n", "b.yaml": "other: 1\nrate: 2\n", "unused.yaml": "rate: 2\n"}
    suspects = rank(
        files, failure("invariants/test_it.py::test_it", "the rate"), [Result("good", "passed")], "", coverage
    )
    assert [top(suspects), top(suspects[1:])] == [("a.py", 2), ("b.yaml", 2)]
    assert "unused.yaml" not in [each.file for each in suspects]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("b.go", "package b\n\nfunc (c *Cart) ShippingFee() int {\n\treturn 5\n}\n"),
        ("b.rb", "class Cart\n  def shipping_fee\n    5\n  end\nend\n"),
        ("b.java", "class Cart {\n  public int shippingFees() {\n    return 5;\n  }\n}\n"),
    ],
)
def test_words_find_code_in_any_language(rank, file, text):
    files = {"a.py": FILLER, file: text, "README.md": "Large orders pay no shipping fee.\n"}
    suspects = rank(files, failure("test_large_orders_pay_no_shipping_fee"))
    assert suspects[0].file == file
    assert suspects[0].why == "shares words with the failure"


def test_a_value_in_the_assertion_finds_its_line(rank):
    files = {"a.py": "X = 0.5\n", "b.py": "X = 0.4\nY = 0.030\n"}
    assert top(rank(files, failure(message="assert 0.03 > 0.043"))) == ("b.py", 2)


def test_a_requested_path_finds_its_route_but_the_host_counts_for_nothing(rank):
    files = {"a.js": 'const host = "shop.invalid";\n', "b.js": 'app.get("/baskets/:id", work);\n'}
    assert top(rank(files, failure(exchanges=(Exchange("GET", "http://shop.invalid/baskets/7"),)))) == ("b.js", 1)


@pytest.mark.parametrize(
    "text",
    [
        '  File "/srv/my app/a.py", line 2, in f\n  File "/elsewhere/src/b.py", line 42, in g\n'
        '  File "/v/site-packages/c/a.py", line 6, in h\nKeyError: 1',
        "TypeError: x\n    at g (file:///elsewhere/src/b.py:42:3)\n    at /srv/a.py:2:1",
        '{"stack": "Error: x\\n    at g (/elsewhere/src/b.py:42:3)\\n    at f (/srv/a.py:2:1)"}',
        "panic: x\nmain.g()\n\t/elsewhere/src/b.py:42 +0x1d\nmain.f()\n\t/srv/a.py:2 +0x1",
    ],
)
@pytest.mark.parametrize("place", ["log", "body"])
def test_the_innermost_frame_of_a_traceback_comes_first(rank, text, place):
    fields = {"log": text} if place == "log" else {"exchanges": (Exchange("GET", "/", 500, response_body=text),)}
    suspects = rank({"a.py": FILLER, "b.py": FILLER, "src/b.py": FILLER}, failure(**fields))
    assert top(suspects) == ("src/b.py", 42)
    assert "traceback" in suspects[0].why


def test_files_that_tie_take_turns_led_by_the_one_with_more_suspicious_lines(rank):
    coverage = traced(failing={"a.py": [2], "b.py": [2, 42, 82]})
    suspects = rank({"a.py": FILLER, "b.py": FILLER}, coverage=coverage)
    assert [each.file for each in suspects[:4]] == ["b.py", "a.py", "b.py", "b.py"]


def test_words_order_files_that_tie_but_never_overrule_coverage(rank):
    files = {"a.py": FILLER, "b.py": functions("shipping_fee") + FILLER}
    failed, passed = failure(message="the shipping fee"), [Result("good", "passed")]
    ran = {"a.py": [2, 6], "b.py": [2]}
    assert rank(files, failed, passed, coverage=traced(failing=ran))[0].file == "b.py"
    assert rank(files, failed, passed, coverage=traced(failing=ran, good={"b.py": [2]}))[0].file == "a.py"


def test_a_few_failures_are_ranked_by_ochiai_over_all_of_them(rank):
    others = [failure("other"), *(Result(f"good{number}", "passed") for number in range(5))]
    coverage = traced(failing={"a.py": [2], "b.py": [2]}, other={"b.py": [2]}, good0={"b.py": [2]})
    coverage.lines.update({each.id: {} for each in others[2:]})
    assert top(rank({"a.py": FILLER, "b.py": FILLER}, others=others, coverage=coverage)) == ("b.py", 2)


def test_many_failures_with_other_causes_do_not_lift_the_code_that_all_run(rank):
    others = [Result(f"other{number}", "failed" if number < 5 else "passed") for number in range(15)]
    coverage = traced(failing={"a.py": [2], "b.py": [2]}, **{each.id: {"a.py": [2]} for each in others})
    assert top(rank({"a.py": FILLER, "b.py": FILLER}, others=others, coverage=coverage)) == ("b.py", 2)


@pytest.mark.parametrize(("passing", "file"), [("test_basket_is_kept", "b.py"), ("test_coupon_is_kept", "a.py")])
def test_a_word_that_passing_invariants_use_too_counts_for_less(rank, passing, file):
    files = {"a.py": functions("basket"), "b.py": functions("coupon")}
    assert rank(files, failure("test_basket_coupon"), [Result(passing, "passed")])[0].file == file


def test_a_word_counts_for_more_in_the_name_of_a_function_or_file(rank):
    uses = "def work(x):\n    return coupon\n"
    assert rank({"a.py": uses, "b.py": functions("coupon")}, failure("test_coupon"))[0].file == "b.py"
    assert rank({"a.py": uses, "coupons.py": uses}, failure("test_coupon"))[0].file == "coupons.py"


def test_the_method_and_body_of_the_request_find_code(rank):
    files = {"a.py": functions("other"), "b.py": functions("do_patch"), "c.py": functions("nickname")}
    assert rank(files, failure(exchanges=(Exchange("PATCH", "/"),)))[0].file == "b.py"
    assert rank(files, failure(exchanges=(Exchange("PUT", "/", request_body="nickname=x"),)))[0].file == "c.py"


@pytest.mark.parametrize("file", ["vendor/b.py", "web/third_party/b.py", "web/b.min.js"])
def test_vendored_code_is_no_suspect_unless_it_was_changed_or_named(rank, file):
    def suspected(**more):
        coverage = traced(failing={file: [2], "a.py": [2]})
        return {each.file for each in rank({"a.py": FILLER, file: FILLER}, coverage=coverage, **more)}

    assert suspected() == {"a.py"}
    assert suspected(recent={file: frozenset({2})}) == suspected(hint=file) == {"a.py", file}


def test_a_project_may_itself_lie_among_vendored_code(rank):
    assert rank({"vendor/shop/a.py": FILLER}, folder="vendor/shop")[0].file == "vendor/shop/a.py"


def test_a_small_recent_change_outweighs_coverage(rank):
    passes = [Result(f"good{number}", "passed") for number in range(20)]
    coverage = traced(failing={"a.py": [2], "b.py": [2, 82]}, **{each.id: {"b.py": [82]} for each in passes})
    recent = {"b.py": frozenset({82}), "gone.py": frozenset({1}), "a.py": frozenset({9999})}
    assert top(rank({"a.py": FILLER, "b.py": FILLER}, others=passes, coverage=coverage, recent=recent)) == ("b.py", 82)


@pytest.mark.parametrize(("file", "line", "is_first"), [("b.py", 82, False), ("x.yaml", 1, False), ("y.yaml", 1, True)])
def test_a_change_counts_only_in_code_that_ran_or_was_loaded(rank, file, line, is_first):
    coverage = traced(["y.yaml"], failing={"b.py": [2]}, good={"b.py": [2]})
    files = {"b.py": FILLER, "x.yaml": "a: 1\n", "y.yaml": "a: 1\n"}
    suspects = rank(files, others=[Result("good", "passed")], coverage=coverage, recent={file: frozenset({line})})
    assert top(suspects[0 if is_first else 1 :]) == (file, line)


@pytest.mark.parametrize(
    ("hint", "lines"),
    [
        ("Look in b.py.", []),
        ("see src/b.py:42", [42]),
        ("it is in `rare`", [105]),
        ("rare()", [105]),
    ],
)
def test_a_hint_beats_coverage(rank, hint, lines):
    files = {"a.py": FILLER, "src/b.py": FILLER + functions("rare") + FILLER * 20}
    suspects = rank(files, coverage=traced(failing={"a.py": [2]}), hint=hint)
    assert suspects[0].file == "src/b.py"
    assert list(suspects[0].lines[:1]) == lines
    assert "hint" in suspects[0].why
    assert "a.py" in [each.file for each in suspects]


def test_a_suspect_is_a_whole_function(rank):
    body = "".join(f"        x += {n}\n\n" for n in range(15))
    method = (
        f"    # Why.\n    @cached\n    def discount(\n        self,\n    ):\n        '''\nAt the margin.\n'''\n{body}"
    )
    text = "class Shop:\n" + textwrap.indent(FILLER, "    ") + method + textwrap.indent(FILLER, "    ")
    assert method.rstrip() in rank({"a.py": text}, failure("test_discount"))[0].text


def test_minified_code_is_left_out(rank):
    files = {"a.py": "x = 1\n", "bundle.js": "shipping(fee);" * 1000}
    assert [each.file for each in rank(files, failure("test_shipping_fee"))] == ["a.py"]


def test_there_is_always_a_suspect_if_there_is_source(rank):
    assert [each.file for each in rank({"empty.py": "", "a.py": "# nothing\n"})] == ["a.py"]
    assert rank({}) == ()


def test_failures_share_a_cause_only_at_the_same_place(rank):
    def at(file, *lines):
        return rank({file: functions("f", "g", "h", "i", "j")}, coverage=traced(failing={file: lines}))

    assert share_cause(at("a.py", 2), at("a.py", 2, 6))
    assert not share_cause(at("a.py", 2), at("a.py", 18))
    assert not share_cause(at("a.py", 2), at("b.py", 2))
    assert not share_cause((), ())


PYTHON_LOG = """\
Traceback (most recent call last):
  File "<frozen runpy>", line 88, in _run_code
  File "{root}/server.py", line 1, in <module>
  File "{root}/src/a.py", line %d
%s
"""
BROKEN_STARTS = [
    (PYTHON_LOG % (43, "SyntaxError: '(' was never closed"), "src/a.py", 43),
    (PYTHON_LOG % (900, "SyntaxError: unexpected EOF while parsing"), "src/a.py", 104),
    (PYTHON_LOG % (1, "ImportError: cannot import name 'fee' from 'b' ({root}/b.py)"), "src/a.py", 1),
    ("{root}/src/a.ts:43\n  )\n  ^\nSyntaxError: missing )\n    at load ({root}/server.js:1:9)", "src/a.ts", 43),
    ("file://{root}/src/a.ts:1\nSyntaxError: The requested module './b.js' does not provide an export", "src/a.ts", 1),
    ("Error [ERR_MODULE_NOT_FOUND]: Cannot find module '{root}/src/c' imported from {root}/src/a.ts", "src/a.ts", 1),
    ("Error: Cannot find module './c'\nRequire stack:\n- {root}/src/a.ts\n- {root}/server.js", "src/a.ts", 1),
    ("src/a.ts(43,7): error TS2322: Type 'string' is wrong.\nserver.js(2,1): error TS2304: No.", "src/a.ts", 43),
    ("\x1b[96msrc/a.ts\x1b[0m:\x1b[93m43\x1b[0m:\x1b[93m7\x1b[0m - \x1b[91merror\x1b[0m TS1005", "src/a.ts", 43),
    ('Error: Transform failed with 1 error:\n{root}/src/a.ts:43:6: ERROR: Expected ")"', "src/a.ts", 43),
]


@pytest.mark.parametrize("root", ["/home/ada/my shop", "/var/tmp/loopd-1/tree"])
@pytest.mark.parametrize(("log", "file", "line"), BROKEN_STARTS)
def test_a_broken_start_points_at_the_place_in_its_log(rank, root, log, file, line):
    files = dict.fromkeys(["server.py", "server.js", "b.py", "a.py", "a.ts"], functions("start_service", "syntax"))
    files |= dict.fromkeys(["src/a.py", "src/a.ts"], "import b\n\n" + FILLER)
    log = log.format(root=root)
    suspects = rank(files, failure(START, f"The service exited.\n{log}", log=log))
    assert top(suspects) == (file, line)
    assert "named in the log of the broken start" in suspects[0].why


def test_a_large_repo_is_searched_not_read(project, monkeypatch):
    monkeypatch.setattr("loopd.locate.rank.MAX_FILES", 10)
    monkeypatch.setattr(words, "SAMPLE_FILES", 20)
    files = {f"m{number}.py": functions("f") for number in range(300)} | {"z/z/café.py": functions("shippingFee")}
    for file, text in {**files, "protected.py": functions("shipping_fee")}.items():
        project.write(file, text)
    project.commit()
    read = set()

    class Watched(Sources):
        def text(self, file):
            read.add(file)
            return super().text(file)

    failed = (failure("test_shipping_fee"),)
    suspects = Ranker(Watched(project.root, files)).suspects(failed, failed, "", {}, "")
    assert suspects[0].file == "z/z/café.py"
    assert len(read) < 40


def test_a_search_that_does_not_finish_is_an_error_and_no_ranking(rank, monkeypatch, tmp_path):
    (tmp_path / ".git").write_text("damaged")
    monkeypatch.setattr("loopd.locate.rank.MAX_FILES", 1)
    with pytest.raises(GitFailed, match="git grep"):
        rank({"a.py": FILLER, "b.py": FILLER}, failure("test_shipping_fee"))


ROWS = [
    "",
    "def f(x):",
    "class A:",
    "x = 1",
    "}",
    ")",
    "f(",
    "@d",
    "# c",
    '"""',
    "a = `",
    "g = () => {",
    "x\fy",
    "z" * 900,
]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(ROWS), st.integers(1, 30)), max_size=40))
def test_suspects_are_verbatim_small_and_apart_whatever_the_file(tmp_path_factory, shapes):
    root = tmp_path_factory.mktemp("any")
    rows = [f"{'  ' * depth}{row}\n" for depth, row, times in shapes for _ in range(times if times > 20 else 1)]
    (root / "a.py").write_text("".join(rows))
    failed = (failure(message="class def x1"),)
    suspects = Ranker(Sources(root, ["a.py"])).suspects(failed, failed, "", {}, "")
    assert bool(suspects) == bool("".join(rows).strip())
    for each in suspects:
        assert each.text == "".join(rows[each.start_line - 1 : each.end_line])
        assert 0 <= each.end_line - each.start_line < 60
        assert all(each.start_line <= line <= each.end_line for line in each.lines)
    for first, second in pairwise(sorted(suspects, key=lambda each: each.start_line)):
        assert first.end_line < second.start_line
