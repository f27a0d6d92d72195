import shutil

import pytest

from loopd.budget import Budget
from loopd.config.schema import BudgetConfig
from loopd.locate.bundle import Suspect
from tests.fixers.builtin.runner import CODE, QuickRunner

HEAD = '"""A module that is long enough to hold an anchor."""\n'


def search(project, code, checks, **options):
    project.write(CODE, HEAD + code)
    runner = QuickRunner(project, checks if isinstance(checks, dict) else {"it": checks})
    proposal = runner.search().propose(runner.case(**options))
    return proposal and proposal.contents[CODE].decode().removeprefix(HEAD), runner


@pytest.mark.parametrize(
    ("code", "wrong", "right", "checks"),
    [
        ("def f(n, most): return n @ most", "<", "<=", ["f(3, 3) == True", "f(2, 3) == True", "f(4, 3) == False"]),
        ("def f(a, b): return @(a, b)", "min", "max", ["f(1, 2) == 2", "f(4, 3) == 4"]),
        ("def f(a, b): return divmod(@)", "b, a", "a, b", ["f(7, 2) == (3, 1)"]),
        ("def f(net, tax): return net - @", "net", "tax", ["f(7, 2) == 5", "f(9, 5) == 4"]),
        ("def f(row): return row[@]", "'nmae'", "'name'", ["f({'name': 1, 'age': 2}) == 1"]),
        ("def f(name): return '@' + name", "Helo, ", "Hello, ", ["f('Ada') == 'Hello, Ada'"]),
        (
            "def f(s): return s in (@)",
            "'paid', 'new'",
            "'paid',",
            ["f('new') == False", "f('paid') == True", "f('') == False"],
        ),
        (
            "def f(s): return s in [@]",
            "'paid'",
            "'paid', 'sent'",
            ["f('sent') == True", "f('paid') == True", "f('x') == False"],
        ),
        ("def f(n): return n / @", "360", "3600", ["f(7200) == 2.0", "f(900) == 0.25"]),
        ("def f(n): return n >= @", "25", "100", ["f(60) == False", "f(99) == False", "f(100) == True"]),
    ],
)
def test_it_mends_a_slip(project, code, wrong, right, checks):
    assert search(project, code.replace("@", wrong) + "\n", checks)[0] == code.replace("@", right) + "\n"


def test_a_value_from_the_failure_is_tried(project):
    code = "GUESS = {}\n\n\ndef ratio(cost):\n    return GUESS / cost\n"
    mended, _ = search(project, code.format("0.31"), ["ratio(0.77) == 1", "ratio(1.54) == 0.5"])
    assert mended == code.format("0.77")


def test_it_mends_a_config_value(project):
    project.write("limits.json", '{\n  "name": "the shop\'s limits",\n  "retries": 3,\n  "page_size": 50\n}\n')
    project.write(CODE, "import json\n\nlimits = json.load(open('limits.json'))\n")
    runner = QuickRunner(project, {"page": ["limits['page_size'] == 20"]})
    proposal = runner.search(hold="search only proposes").propose(runner.case())
    assert proposal.contents["limits.json"].decode() == project.read("limits.json").replace("50", "20")
    assert proposal.patch.commit_message == "Set page_size to 20 in limits.json"
    assert (proposal.provider, proposal.strategy, proposal.hold) == ("builtin", "search", "search only proposes")


def test_the_rest_of_the_suite_runs_only_once_the_failure_passes(project):
    checks = {"red": ["f(3) == True"], "green": ["f(2) == True", "f(4) == False"]}
    mended, runner = search(project, "def f(n): return n < 3 and n > 0\n", checks)
    assert mended in ("def f(n): return n <= 3 and n > 0\n", "def f(n): return n < 4 and n > 0\n")
    stages = [only for _, only, _ in runner.trials]
    assert stages[-1] is None
    assert set(stages) == {frozenset({"red"}), None}
    assert all(stages[n - 1] for n, only in enumerate(stages) if only is None)


def test_a_candidate_that_breaks_another_invariant_is_passed_over(project):
    checks = {"red": ["f(9) == True"], "green": ["f(3) == False", "f(0) == True"]}
    mended, runner = search(project, "def f(n): return n < 3\n", checks)
    assert mended is None
    assert any(only is None for _, only, _ in runner.trials)


def test_a_group_with_two_causes_is_mended_one_cause_at_a_time(project):
    code = "def f(a, b): return a - b\ndef g(): return False\n"
    mended, runner = search(project, code, {"f": ["f(2, 3) == 5"], "g": ["g() == True"]})
    assert mended in (code.replace("-", "+"), code.replace("False", "True"))
    assert len(runner.trials) < 15


def test_a_candidate_that_mends_the_whole_group_is_preferred(project):
    code = "def f(n): return n {} 3\n"
    checks = {"edge": ["f(3) == True"], "far": ["f(9) == True"]}
    assert search(project, code.format("<"), checks)[0] == code.format(">=")


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_it_mends_javascript(project):
    script = "const pages = (rows, size) => Math.{}(rows / size)\nconsole.log(pages(...process.argv.slice(2)))\n"
    project.write("pages.js", script.format("floor"))
    project.write(
        CODE, "import subprocess\n\ndef f(*a): return int(subprocess.check_output(['node', 'pages.js', *a]))\n"
    )
    runner = QuickRunner(project, {"pages": ["f('21', '10') == 3", "f('20', '10') == 2"]})
    proposal = runner.search().propose(runner.case(suspects=[Suspect("pages.js", 1, 1, "")]))
    assert proposal.contents == {"pages.js": script.format("ceil").encode()}


@pytest.mark.slow
def test_a_candidate_that_loops_for_ever_is_cut_short(project):
    code = "def f(n, k):\n    while n < 5 and not sleep(0.001):\n        n += 1\n    return n {} k\n"
    code += "from time import sleep\n"
    suspects = [Suspect(CODE, 4, 4, ""), Suspect(CODE, 5, 5, "")]
    mended, runner = search(project, code.format("-"), ["f(0, 3) == 15", "f(8, 2) == 16"], suspects=suspects)
    assert mended == code.format("*")
    limit = next(seconds for contents, _, seconds in runner.trials if b"n -= 1" in contents.get(CODE, b""))
    assert limit < runner.trials[0][2] / 2


def test_a_failure_that_needs_the_other_invariants_is_tried_with_them(project):
    code = "seen = []\n\n\ndef f(n):\n    seen.append(n)\n    return seen[{}]\n"
    mended, runner = search(project, code.format(0), {"first": ["f(1) == 1"], "second": ["f(2) == 2"]})
    assert mended == code.format(-1)
    assert all(only is None for contents, only, _ in runner.trials if contents)


def test_a_later_call_skips_what_was_useless_or_has_been_proposed(project):
    project.write(CODE, HEAD + "def f(a, b): return a - b\n")
    runner = QuickRunner(project, {"it": ["f(2, 3) == 6"]})
    provider = runner.search()
    first = provider.propose(runner.case())
    assert len(runner.trials) > 3
    earlier = [contents for contents, _, _ in runner.trials if contents]
    runner.gate.remember(runner.tree, first.contents)
    assert provider.propose(runner.case()) is None
    assert not any(contents in earlier for contents, _, _ in runner.trials)
    assert [event.result for event in runner.tried] == ["patch", "nothing"]


def test_no_trial_may_outlast_the_runs_budget(project):
    project.write(CODE, HEAD + "import time\n\n\ndef f(): return 1 + 2 + 3 + 4\n")
    runner = QuickRunner(project, {"it": ["f() == 'x'"]})
    case = runner.case()
    runner.invariants["it"] = ["time.sleep(100) == 1"]
    runner.budget = Budget(BudgetConfig(seconds=2))
    assert runner.search(seconds=1000).propose(case) is None
    assert all(seconds <= 2 for _, _, seconds in runner.trials)
    assert "none passed within" in runner.tried[0].reason


def test_it_gives_up_if_the_failure_does_not_show_in_a_trial(project):
    project.write(CODE, HEAD + "def f(): return 1 + 2\n")
    runner = QuickRunner(project, {"it": ["f() == 4"]})
    case = runner.case()
    runner.invariants["it"] = ["f() >= 0"]
    assert runner.search().propose(case) is None
    assert "did not fail" in runner.tried[0].reason
