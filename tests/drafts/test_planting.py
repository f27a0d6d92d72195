from loopd.drafts.planting import faults_in, lines_not_run

SOURCE = """\
import shutil

from rates import MARGIN

UNUSED = 7


def price(cost):
    return cost * MARGIN


def tax(amount):
    return amount + 2


def never_called(amount):
    return amount - 3


def clear(folder, age):
    if age > 30:
        shutil.rmtree(folder)
"""
TEXTS = {"shop.py": SOURCE, "rates.py": "MARGIN = 1.25\nOTHER = 2\n"}
RAN = {"shop.py": {9, 13, 21, 22}}


def test_faults_go_in_lines_that_ran_and_constants_that_they_read_but_not_near_what_deletes():
    faults = faults_in(TEXTS, RAN)
    assert {(each.file, each.line) for each in faults} == {("shop.py", 9), ("shop.py", 13), ("rates.py", 1)}
    made = {each.edit.apply(TEXTS[each.file]) for each in faults}
    assert len(made) == len(faults) and made.isdisjoint(TEXTS.values())
    assert "MARGIN = 2.50\nOTHER = 2\n" in made


def test_every_line_has_a_turn_early_and_the_words_of_the_sentence_steer():
    assert len({(each.file, each.line) for each in faults_in(TEXTS, RAN)[:4]}) == 3
    assert faults_in(TEXTS, RAN, "the amount is right")[0].line == 13
    assert faults_in(TEXTS, RAN, "the cost is covered")[0].line == 9


def test_lines_that_did_not_run_are_those_in_functions():
    assert lines_not_run("shop.py", SOURCE, {9, 21}) == [13, 17, 22]
    script = "const LIMIT = read();\nfunction check(a) {\n  if (a > LIMIT) {\n    throw new Error('big');\n  }\n}\n"
    assert lines_not_run("shop.js", script, {3}) == [4]
