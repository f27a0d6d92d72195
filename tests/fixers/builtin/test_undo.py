from hypothesis import given, settings
from hypothesis import strategies as st

from loopd.fixers.undo.hunks import find_hunks, undone
from loopd.locate.bundle import Culprit, Suspect
from loopd.patch.editing import edited, edits_for
from tests.fixers.builtin.runner import CODE, QuickRunner

SHOP = '''\
"""The rules of a little shop."""


def fee(quantity):
    return 0 if quantity >= 10 else 5


def total(price, quantity):
    if quantity < 0:
        return None
    label = "total"
    goods = price * quantity
    return goods + fee(quantity)


def greeting(name):
    return "Hello, " + name
'''
CHECKS = {
    "total": ["total(7, 2) == 19", "total(1, 10) == 10", "total(1, -1) == None"],
    "greeting": ["greeting('Ada')[-3:] == 'Ada'"],
}
GUARD = "    if quantity < 0:\n        return None\n"


def changed(text, *pairs):
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text


def history(project, good, bad, uncommitted=False):
    commits = []
    for files in (good, bad):
        for file, text in files.items():
            project.write(file, text)
        commits.append(project.commit())
    return Culprit(commits[1], commits[0], "Tidy up", "", uncommitted)


def undo(project, culprit, checks=CHECKS, **options):
    runner = QuickRunner(project, checks)
    return runner.undo().propose(runner.case(culprit, **options)), runner


def test_it_is_silent_without_a_culprit(project):
    project.write(CODE, changed(SHOP, (">= 10", "> 10")))
    proposal, runner = undo(project, None)
    assert (proposal, runner.events, runner.trials) == (None, [], [])


def test_it_undoes_the_faulty_hunk_and_leaves_the_others(project):
    harmless = changed(SHOP, ("Hello", "Welcome"), ("little", "large"))
    culprit = history(project, {CODE: SHOP}, {CODE: changed(harmless, (">= 10", "> 10"))})
    proposal, runner = undo(project, culprit)
    assert proposal.contents == {CODE: harmless.encode()}
    assert (proposal.provider, proposal.strategy, proposal.hold) == ("builtin", "undo", "")
    assert proposal.patch.commit_message == f"Undo part of the change to {CODE} in {culprit.commit[:7]}"
    assert [event.result for event in runner.tried] == ["patch"]


def test_it_splits_a_hunk_by_lines(project):
    harmless = changed(SHOP, ('"total"', '"sum"'), ("    return goods +", "    assert label\n    return goods +"))
    culprit = history(project, {CODE: SHOP}, {CODE: changed(harmless, ("price * quantity", "price + quantity"))})
    assert undo(project, culprit)[0].contents == {CODE: harmless.encode()}


def test_it_puts_a_guard_back_after_its_neighbours_have_changed(project):
    culprit = history(project, {CODE: SHOP}, {CODE: changed(SHOP, (GUARD, ""))})
    later = "import math\n\n" + changed(SHOP, ("total(price, quantity)", "total(price, quantity=1)"), ('"total"', "1"))
    project.write(CODE, changed(later, (GUARD, "")))
    assert undo(project, culprit)[0].contents == {CODE: later.encode()}


def test_it_keeps_a_later_edit_to_the_faulty_line_itself(project):
    culprit = history(project, {CODE: SHOP}, {CODE: changed(SHOP, ("goods + fee", "goods - fee"))})
    later = changed(SHOP, ("goods", "amount"))
    project.write(CODE, changed(later, ("amount + fee", "amount - fee")))
    assert undo(project, culprit)[0].contents == {CODE: later.encode()}


def test_it_follows_a_line_that_was_moved_and_indented(project):
    culprit = history(project, {CODE: SHOP}, {CODE: changed(SHOP, (">= 10", "> 10"))})
    fee = "def fee(quantity):\n    return 0 if quantity >= 10 else 5\n"
    later = changed(SHOP, (fee, "")) + "\n\nif True:\n    " + fee.replace("\n    ", "\n        ")
    project.write(CODE, changed(later, (">= 10", "> 10")))
    assert undo(project, culprit)[0].contents == {CODE: later.encode()}


def test_it_follows_a_renamed_file(project):
    good = {CODE: "from rules import *\n", "rules.py": SHOP}
    culprit = history(project, good, {"rules.py": changed(SHOP, (">= 10", "> 10"))})
    project.git("mv", "rules.py", "pricing.py")
    project.write(CODE, "from pricing import *\n")
    assert undo(project, culprit)[0].contents == {"pricing.py": SHOP.encode()}


READER = "def read(file, n):\n    return int(open(file).read().split()[3 * n + 2])\n"


def rows(count, word):
    return "".join(f"{word}_number_{n} is {n}\n\n" for n in range(count))


def test_it_finds_two_hunks_among_many_in_files_of_any_language(project):
    good, noisy = rows(9, "setting"), rows(9, "option")
    bad = {"a.conf": changed(noisy, ("is 7\n", "is 0\n")), "b.conf": changed(noisy, ("is 2\n", "is 0\n"))}
    culprit = history(project, {CODE: READER, "a.conf": good, "b.conf": good}, bad)
    proposal, _ = undo(project, culprit, {"sum": ["read('a.conf', 7) + read('b.conf', 2) == 9"]})
    assert proposal.contents == {
        "a.conf": changed(noisy, ("option_number_7 ", "setting_number_7 ")).encode(),
        "b.conf": changed(noisy, ("option_number_2 ", "setting_number_2 ")).encode(),
    }


def test_a_change_too_large_for_the_gate_is_halved_and_not_tried_hunk_by_hunk(project):
    noisy = rows(90, "option")
    good = {CODE: READER, "a.conf": rows(90, "setting")}
    culprit = history(project, good, {"a.conf": changed(noisy, ("is 81\n", "is 0\n"))})
    proposal, runner = undo(project, culprit, {"one": ["read('a.conf', 81) == 81"]})
    assert proposal.contents == {"a.conf": changed(noisy, ("option_number_81 ", "setting_number_81 ")).encode()}
    assert len(runner.trials) < 40


def test_it_leaves_what_later_commits_have_come_to_need(project):
    added = SHOP + "\n\ndef farewell(name):\n    return 'Goodbye, ' + name\n"
    bad = changed(added, (">= 10", "> 10"), (GUARD, ""))
    culprit = history(project, {CODE: SHOP}, {CODE: bad})
    checks = {**CHECKS, "farewell": ["farewell('Ada') == 'Goodbye, Ada'"]}
    assert undo(project, culprit, checks)[0].contents == {CODE: added.encode()}


def test_suspects_say_which_hunk_to_try_first(project):
    bad = changed(SHOP, ("little", "large"), ("else 5", "else 5.0"), ("+ name", "+ name[0]"))
    culprit = history(project, {CODE: SHOP}, {CODE: bad})
    _, runner = undo(project, culprit, suspects=[Suspect(CODE, 16, 17, "", lines=(17,))])
    assert runner.tried[0].reason == "undo tried 1 candidate; one passed"
    assert [only for _, only, _ in runner.trials] == [None]


def test_after_a_first_miss_the_failing_invariants_screen_each_candidate(project):
    bad = changed(SHOP, ("little", "large"), ("else 5", "else 5.0"), ("+ name", "+ name[0]"))
    proposal, runner = undo(project, history(project, {CODE: SHOP}, {CODE: bad}), suspects=[])
    assert proposal.contents == {CODE: changed(bad, ("+ name[0]", "+ name")).encode()}
    assert [only for _, only, _ in runner.trials] == [None, {"greeting"}, {"greeting"}, None]
    assert all(contents and seconds < 20 for contents, _, seconds in runner.trials)


def test_line_endings_and_other_bytes_stay(project):
    good = ("# coding: latin-1\n# café\n" + SHOP).replace("\n", "\r\n").encode("latin-1")
    culprit = history(project, {CODE: good}, {CODE: good.replace(b">= 10", b"> 10")})
    assert undo(project, culprit)[0].contents == {CODE: good}


def test_undoing_uncommitted_work_is_only_proposed(project):
    culprit = history(project, {CODE: SHOP}, {CODE: changed(SHOP, (GUARD, ""))}, uncommitted=True)
    assert "may be meant" in undo(project, culprit)[0].hold


def test_a_protected_file_is_never_tried(project):
    culprit = history(project, {CODE: SHOP}, {CODE: changed(SHOP, (GUARD, ""))})
    proposal, runner = undo(project, culprit, protected=[CODE])
    assert (proposal, runner.trials) == (None, [])
    assert [event.result for event in runner.tried] == ["nothing"]


def test_an_undo_that_breaks_another_invariant_is_not_proposed_or_tried_again(project):
    culprit = history(project, {CODE: SHOP}, {CODE: changed(SHOP, (">= 10", "> 10"))})
    runner = QuickRunner(project, {**CHECKS, "fee": ["fee(10) == 5"]})
    provider = runner.undo()
    assert provider.propose(runner.case(culprit)) is None
    assert runner.trials
    assert provider.propose(runner.case(culprit)) is None
    assert not runner.trials


LINES = st.sampled_from(["a = 1\n", "    b = 2\n", "\n", "}\n", "é" * 45 + "\n", "a = 2\n", "\f\n"])
TEXTS = st.builds(lambda rows, last: "".join(rows) + last, st.lists(LINES, max_size=25), st.sampled_from(["", "end"]))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(TEXTS, TEXTS)
def test_undoing_every_part_gives_the_parent_back_through_valid_anchors(parent, commit):
    parent, commit = (f"# a first line that is long enough to be an anchor\n{text}" for text in (parent, commit))
    parts = frozenset().union(*find_hunks("f", parent, commit, commit))
    assert undone(parts, {"f": commit}).get("f", commit) == parent
    assert edited("f", commit.encode(), edits_for({"f": commit}, {"f": parent})) == parent.encode()
