"""The source that an invariant rests on: what is shown, what is hashed, and what is protected."""

import pytest

from loopd.config.schema import SuiteConfig
from loopd.results import Frame, Result, Selection
from loopd.suites.judges import judges
from loopd.suites.source import Sources, source_of

PYTHON = {
    "conftest.py": """\
        import pytest

        @pytest.fixture(name="buyer")
        def make_buyer(wallet):
            return "buyer"

        @pytest.fixture
        def wallet():
            return 100

        @pytest.fixture
        def unused():
            return "unused"
    """,
    "invariants/client.py": """\
        from shared import limits

        def call():
            return limits.TOLERANCE

        def other():
            return "other"
    """,
    "shared/__init__.py": "",
    "shared/limits.py": "from .deep import BASE\nTOLERANCE = BASE + 1\n",
    "shared/deep.py": "BASE = 5\n",
    "invariants/test_it.py": """\
        import pytest
        import client

        CASES = [1]
        CASES.append(2)

        @pytest.mark.parametrize("case", CASES)
        def test_a(case, buyer):
            assert client.call() == 6

        class TestB:
            LIMIT = 3
            def test_b(self):
                assert self.LIMIT > 2
            def test_c(self):
                assert "c"
    """,
    "app.py": "",
}
SCRIPT = {
    "invariants/it.test.ts": """\
        import { call } from './client.js';
        describe('orders', () => {
          it('adds (up', async () => {
            // it's a comment )
            expect(await call(')')).toBe(19);
          });
          it.each([[1]])('takes %i', (n) => { expect(n).toBe(1); });
        });
    """,
    "invariants/client.ts": "import { BASE } from '../lib';\nexport const call = () => BASE + 1;\n",
    "lib/index.ts": "export * from '@/deep';\n",
    "src/deep.ts": "export const BASE = 5;\n",
    "src/app.ts": "",
}
A = Frame("invariants/test_it.py", 7, "test_a")
B = Frame("invariants/test_it.py", 13, "TestB.test_b")
ADDS = Frame("invariants/it.test.ts", 3, "adds (up")


def write(project, files):
    for name, content in files.items():
        project.write(name, content)
    return list(files)


def judges_of(project, files, **config):
    return judges(SuiteConfig(**config), Selection(), project.root, project.root, write(project, files))


def test_a_test_comes_with_all_that_it_uses_and_no_more(project):
    shown = source_of(project.root, Result("it", "failed", location=A), write(project, PYTHON))
    assert shown[0][:3] == ("invariants/test_it.py", 7, 9)
    text = "".join(excerpt[3] for excerpt in shown)
    assert all(part in text for part in ("CASES.append", "def call", "make_buyer", "return 100", "BASE = 5"))
    assert not any(part in text for part in ("unused", "other", "TestB"))


def test_a_script_test_comes_with_its_imports(project):
    shown = source_of(project.root, Result("it", "failed", location=ADDS), write(project, SCRIPT))
    assert [excerpt[:3] for excerpt in shown] == [(ADDS.file, 3, 6), (ADDS.file, 1, 2), ("invariants/client.ts", 1, 2)]


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        (A.file, "== 6", ">= 6", [A]),
        (A.file, "append(2)", "append(1)", [A]),
        (A.file, "LIMIT = 3", "LIMIT = 4", [B]),
        (A.file, 'assert "c"', "pass", []),
        (A.file, "assert client.call() == 6", "assert (client.call()\n  == 6)  # six", []),
        ("conftest.py", "return 100", "return 1", [A]),
        ("conftest.py", "fixture\ndef unused", "fixture(autouse=True)\ndef unused", [A, B]),
        ("invariants/client.py", '"other"', "None", []),
        ("shared/deep.py", "5", "6", [A]),
        (ADDS.file, "toBe(19)", "toBe(18)", [ADDS]),
        (ADDS.file, "toBe(1)", "toBe(2)", []),
        (ADDS.file, "call(')')).toBe(19);", 'call( ")" ))\n.toBe(19) // same', []),
        ("invariants/client.ts", "+ 1", "+ 2", [ADDS]),
    ],
)
def test_a_hash_changes_with_what_the_test_uses(project, file, old, new, changed):
    write(project, PYTHON | SCRIPT)
    before = {test: Sources(project.root).hash_of(test) for test in (A, B, ADDS)}
    project.replace(file, old, new)
    assert [test for test in before if Sources(project.root).hash_of(test) != before[test]] == changed


def test_import_cycles_and_unparsable_helpers_do_no_harm(project):
    files = {
        "invariants/test_a.py": "from b import *\nimport c\ndef test_a(): x(c.y)",
        "b.py": "from invariants.test_a import *",
        "c.py": "def (",
    }
    assert judges_of(project, files).own == set(files)
    assert Sources(project.root).hash_of(Frame("invariants/test_a.py", 3, "test_a"))


def test_python_judges(project):
    found = judges_of(project, PYTHON | {"invariants/cases.json": "[]"})
    assert found.own == {*PYTHON, "invariants/cases.json"} - {"app.py", "shared/deep.py"}
    assert (found.indirect, found.hidden) == ({"shared/deep.py"}, set())


@pytest.mark.parametrize("command", ["vitest run", "npm test"])
def test_script_judges(project, command):
    found = judges_of(project, SCRIPT, kind="command", command=command, paths=("absent",))
    assert found.own == {"invariants/it.test.ts", "invariants/client.ts", "lib/index.ts"}
    assert found.indirect == {"src/deep.ts"}


def test_files_that_the_command_names_are_judges_but_not_a_folder_of_app_code(project):
    files = {"check.sh": "", "src/app.py": "", "package.json": '{"scripts": {"test": "sh ./check.sh --cov=src"}}'}
    assert judges_of(project, files, kind="command", command="npm test").own == {"check.sh"}


@pytest.mark.parametrize("path", [".", "shop"])
def test_a_folder_that_holds_the_app_is_not_protected_whole(project, path):
    files = {"shop/app.py": "", "shop/prompt.txt": "", "shop/test_it.py": "import helper", "shop/helper.py": ""}
    assert judges_of(project, files, paths=(path,)).own == {"shop/test_it.py", "shop/helper.py"}


def test_what_only_hidden_tests_use_is_hidden(project):
    more = {"invariants/test_more.py": "import client, inputs", "invariants/inputs.py": "open('more.json')"}
    more["invariants/more.json"] = "[]"
    assert judges_of(project, PYTHON | more, hidden=("invariants/test_more.py",)).hidden == set(more)
