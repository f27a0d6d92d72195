"""Which changed rows count as reached, and what is taken from the code near them."""

import pytest

from loopd.traffic.changed_code import ChangedCode

PYTHON = '''\
from rates import tax

LIMITS = {
    "small": 50,
}


@app.get("/fees/<int:total>")
def fee(total, rush=False):
    """Give the fee.

    It is in cents.
    """
    if request.args.get("coupon") == "FREE":  # a gift
        return 0
    query = """
        select 1
    """
    return tax(LIMITS["small"]) + 499


def unused():
    return "http://elsewhere.invalid/x"
'''
SCRIPT = """\
const LIMIT = 50;
/* Fees,
   in cents. */
router.post('/fees/:id', (req, res) => {
  const { coupon } = req.body;
  if (coupon === 'FREE') {
    return res.json(0); // a gift
  }
  res.json(LIMIT);
});
"""
STARTUP = {"app.py": {1, 3, 4, 8, 9, 22}, "app.js": {1, 4}}
RAN = {"app.py": {14, 16, 19}, "app.js": {4, 5, 6, 9}}


def changed(file, old, new):
    text = PYTHON if file == "app.py" else SCRIPT
    assert old in text
    return ChangedCode({file: (text.replace(old, new).encode(), text.encode())}, lambda names: {})


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("app.py", "a gift", "x"), ("app.py", "in cents", "x"), ("app.js", "a gift", "x"), ("app.js", "in cents", "x\n")],
)
def test_a_comment_is_no_change(file, old, new):
    assert changed(file, old, new).hunks == []


@pytest.mark.parametrize(
    ("file", "old", "new", "line", "is_reached"),
    [
        ("app.py", "from rates", "from old_rates", 1, True),
        ("app.py", "50", "60", 4, True),
        ("app.py", "/fees", "/costs", 8, True),
        ("app.py", "rush=False", "rush=True", 9, True),
        ("app.py", "return 0", "return 1", 15, False),
        ("app.py", "select 1", "select 2", 17, True),
        ("app.py", "def unused()", "def unused(x)", 22, False),
        ("app.js", "50", "60", 1, True),
        ("app.js", "json(0)", "json(1)", 7, False),
    ],
)
def test_a_row_is_reached_if_a_request_runs_it_or_uses_what_it_defines(file, old, new, line, is_reached):
    code = changed(file, old, new)
    assert list(code.missed(RAN, STARTUP).values()) == ([] if is_reached else [[line]])
    assert list(code.missed({}, STARTUP).values()) == [[line]]


def test_literals_come_from_both_versions_of_the_change_and_from_the_conditions_above_it():
    assert changed("app.py", "499", "599").literals.numbers[:2] == (599, 499)
    assert {"coupon", "FREE"} <= set(changed("app.py", "return 0", "return 1").literals.strings)


def test_the_routes_are_those_whose_handlers_changed():
    assert changed("app.py", "499", "599").routes == ["/fees/{total}"]
    assert changed("app.py", "/x", "/y").routes == []


def test_a_branch_or_an_inline_callback_belongs_to_the_function_around_it():
    script = SCRIPT.replace("router.post", "router.get")
    for text in (script, script.replace("coupon === 'FREE'", "coupons.some((each) => each.free)")):
        code = ChangedCode({"app.js": (text.replace("json(0)", "json(1)").encode(), text.encode())}, lambda names: {})
        assert code.routes == ["/fees/{id}"]
        assert code.distance({"app.js": {5}}) == 1


def test_a_request_is_nearer_if_it_ran_the_change_than_if_it_ran_only_its_function():
    assert [changed("app.py", "return 0", "return 1").distance({"app.py": {line}}) for line in (15, 14, 23)] == [
        0,
        1,
        2,
    ]
