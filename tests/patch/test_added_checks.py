import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopd.patch.added_checks import removed_check

VIEW = "{}def order(request, size):\n    {}\n    return load(request, size)\n"
ROUTE = 'app.get("/orders", {}(req, res) => {{\n  {}\n  res.json(load(req));\n}});\n'
GO = "func order(w Writer, size int) {{\n{}\tload(size)\n}}\n"
TOO_LARGE = "if size > 100:\n        raise ValueError(size)"


def view(body="pass", above=""):
    return VIEW.format(above, body)


def route(body="", before=""):
    return ROUTE.format(before, body)


def judged(file, parent, culprit, patched=None, today=None):
    """By default the patch undoes the whole change."""
    versions = (parent, culprit, today or culprit, parent if patched is None else patched)
    return removed_check(file, *(text.encode() for text in versions))


@pytest.mark.parametrize(
    ("file", "parent", "culprit"),
    [
        ("a.py", view(), view(above="@login_required\n")),
        ("a.py", view(above="@login_required\n"), view(above="@admin_required\n")),
        ("a.py", view(), view(above='@limiter.limit("5/minute")\n')),
        ("a.py", view(above='@limiter.limit("50/minute")\n'), view(above='@limiter.limit("5/minute")\n')),
        ("a.py", view(), view("check_quota(request)")),
        ("a.py", view(), view(TOO_LARGE)),
        ("a.py", view(), view("assert size > 0")),
        ("a.py", view(), view("if not size:\n        return None")),
        ("a.py", view(), view('if not request.session:\n        return redirect("/in")')),
        ("a.py", view("if not who:\n        abort(401)"), view("if not who.is_staff:\n        abort(401)")),
        ("a.py", view(), view("size = min(size, 100)")),
        ("a.py", view(), view("size = 100 if size > 100 else size")),
        ("a.py", "rows = load()\n", "rows = load()[:100]\n"),
        ("a.py", "rows = Order.objects.filter(paid=1)\n", "rows = Order.objects.filter(paid=1, owner=me)\n"),
        ("a.py", 'q = "SELECT * FROM t WHERE id = ?"\n', 'q = "SELECT * FROM t WHERE id = ? AND tenant_id = ?"\n'),
        ("a.py", "def f(db=Depends(a)): ...\n", "def f(db=Depends(a), _=Depends(b)): ...\n"),
        ("a.py", "permission_classes = []\n", "permission_classes = [IsAuthenticated]\n"),
        ("a.py", "class A:\n    n: int = 0\n", "class A:\n    n: int\n"),
        ("a.py", "class A:\n    n: int = 0\n", "class A:\n    n: Annotated[int, Field(gt=0)] = 0\n"),
        ("a.py", "MAX_UPLOAD = 10 * 1024\n", "MAX_UPLOAD = 2 * 1024\n"),
        ("a.py", 'PUBLIC_PATHS = ["/a", "/b"]\n', 'PUBLIC_PATHS = ["/a"]\n'),
        ("a.py", "REQUIRE_AUTH = False\n", "REQUIRE_AUTH = True\n"),
        ("a.py", "", view(TOO_LARGE)),
        ("a.js", route(), route(before="members, ")),
        ("a.js", route(), "app.use(members);\n" + route()),
        ("a.js", route(), route('if (!req.query.id) return res.status(400).send("No id");')),
        ("a.js", route(before='allowRoles("a", "b"), '), route(before='allowRoles("a", "b"), requireMfa, ')),
        ("a.ts", "class A {\n  list() {}\n}\n", "class A {\n  @UseGuards(Jwt)\n  list() {}\n}\n"),
        ("a.ts", "class A {\n  to: string;\n}\n", "class A {\n  @IsEmail()\n  to: string;\n}\n"),
        ("a.ts", "z.object({ a: z.string().optional() });", "z.object({ a: z.string() });"),
        ("a.ts", "z.object({ a: z.string() });", "z.object({ a: z.string().email() });"),
        ("a.json", '{"required": ["a"]}', '{"required": ["a", "b"]}'),
        ("a.yaml", "rate_limit: 100\n", "rate_limit: 10\n"),
        ("a.go", GO.format(""), GO.format('\tif size > 9 {\n\t\thttp.Error(w, "", http.StatusBadRequest)\n\t}\n')),
        ("a.rb", "class A\nend\n", "class A\n  before_action :authenticate_user!\nend\n"),
        ("a.py", view(), view(TOO_LARGE) + "def (\n"),
    ],
)
def test_undoing_an_added_or_tightened_check_is_found(file, parent, culprit):
    assert judged(file, parent, culprit)
    assert not judged(file, parent, culprit, patched=culprit + "\n")


@pytest.mark.parametrize(
    ("file", "parent", "culprit"),
    [
        *(
            ("a.py", view(TOO_LARGE), view(TOO_LARGE.replace(*slip)))
            for slip in [(">", ">="), (">", "<"), ("100", "10"), ("if size", "if request"), ("100", "100 and request")]
        ),
        ("a.py", view("if a and b:\n        abort(400)"), view("if a or b:\n        abort(400)")),
        ("a.py", view("if not user.is_admin:\n        abort(403)"), view("if user.is_admin:\n        abort(403)")),
        ("a.py", view("size = min(size, 100)"), view("size = max(size, 100)")),
        ("a.py", view(TOO_LARGE), view()),
        ("a.py", view(), view(above="@lru_cache\n")),
        ("a.py", view(), view("if size == 1:\n        return 7")),
        ("a.py", "MAX_SIZE = 10\nFEE = 5\n", "MAX_SIZE = 100\nFEE = 4\n"),
        ("a.py", view(TOO_LARGE), view(TOO_LARGE.replace(":", ""))),
        ("a.py", view(), "from auth import verify_tokn\n" + view()),
        ("a.py", view(), 'raise RuntimeError("unfinished")\n' + view()),
        ("a.js", route("if (n > 1) throw new Error();"), route("if (n >= 2) throw new Error();")),
        ("a.go", GO.format("\tif size > 9 {\n\t\tpanic(1)\n\t}\n"), GO.format("\tif size < 9 {\n\t\tpanic(1)\n\t}\n")),
        ("a.md", "", "Login is required.\n"),
    ],
)
def test_undoing_a_slip_removes_no_check(file, parent, culprit):
    assert judged(file, parent, culprit) is None


LIMITED = "MOST = 100\n" + view(TOO_LARGE.replace("100", "MOST"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("MOST = 100", "MOST = 9000"),
        ("size > MOST", "False"),
        ("size > MOST", "size > MOST and request.strict"),
        ("raise ValueError(size)", "print(size)"),
        ("    if size", "    if request.old:\n        return load(request, size)\n    if size"),
        ("    if size", "    return load(request, size)\n    if size"),
        ("if size > MOST:\n", "try:\n      if size > MOST:\n"),
    ],
)
def test_disabling_or_bypassing_the_check_is_found(old, new):
    patched = LIMITED.replace(old, new)
    if "try" in new:
        patched = patched.replace("    return load", "    except ValueError:\n      pass\n    return load")
    compile(patched, "a.py", "exec")
    assert judged("a.py", view(), LIMITED, patched) == "`if size > MOST:` (a.py:3)"


def test_a_slip_beside_the_new_check_may_be_mended():
    culprit = view(TOO_LARGE).replace("load(request, size)", "load(size, request)")
    assert judged("a.py", view(), culprit, patched=view(TOO_LARGE)) is None


def test_the_check_is_named_where_it_is_today():
    today = "import os\n\n" + view(TOO_LARGE)
    assert judged("a.py", view(), view(TOO_LARGE), view(), today) == "`if size > 100:` (a.py:4)"


def test_a_check_that_the_culprit_did_not_add_is_not_this_rules_business():
    assert judged("a.py", view(TOO_LARGE), view(TOO_LARGE) + "FEE = 1\n", patched=view()) is None


PIECES = [view(TOO_LARGE), route("min();"), "x[:]\n", "max_n = 1e999\n", "limit(\n", "\xff\0", "(" * 300, "a.get()\n"]
versions = st.lists(st.sampled_from(PIECES), max_size=3).map(lambda pieces: "".join(pieces).encode("latin-1"))


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.sampled_from(["a.py", "a.ts", "a.json", "a.yaml", "a.go", "run"]), versions, versions, versions)
def test_whatever_the_files_only_a_change_and_a_patch_together_remove_a_check(file, one, other, third):
    assert removed_check(file, one, one, other, third) is None
    assert removed_check(file, one, other, third, third) is None
