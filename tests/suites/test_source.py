"""The source that an invariant rests on: what is shown, what is hashed, and what is protected."""

import textwrap

import pytest

from loopd.config.schema import Config, SuiteConfig
from loopd.results import Frame, Result, Selection
from loopd.run.memory import migrated_hash
from loopd.suites.protected_files import protected_files
from loopd.suites.source import SuiteSources, source_of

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


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(textwrap.dedent(content))
    return list(files)


def judges_of(root, files, **config):
    return protected_files(Config(suite=SuiteConfig(**config)), Selection(), root, root, write(root, files))


def test_a_test_comes_with_all_that_it_uses_and_no_more(tmp_path):
    shown = source_of(tmp_path, Result("it", "failed", location=A), write(tmp_path, PYTHON))
    assert shown[0][:3] == ("invariants/test_it.py", 7, 9)
    text = "".join(excerpt[3] for excerpt in shown)
    assert all(part in text for part in ("CASES.append", "def call", "make_buyer", "return 100", "BASE = 5"))
    assert not any(part in text for part in ("unused", "other", "TestB"))


def test_a_script_test_comes_with_its_imports(tmp_path):
    shown = source_of(tmp_path, Result("it", "failed", location=ADDS), write(tmp_path, SCRIPT))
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
def test_a_hash_changes_with_what_the_test_uses(tmp_path, file, old, new, changed):
    write(tmp_path, PYTHON | SCRIPT)
    before = {test: SuiteSources(tmp_path).hash_of(test) for test in (A, B, ADDS)}
    text = (tmp_path / file).read_text()
    assert old in text
    (tmp_path / file).write_text(text.replace(old, new))
    assert [test for test in before if SuiteSources(tmp_path).hash_of(test) != before[test]] == changed


@pytest.mark.parametrize(
    ("test", "stored"),
    [
        (A, "e3048b875c4548c3"),
        (B, "8b2e8fd444820f57"),
        (ADDS, "dce18e0256f87d37"),
        (Frame(A.file, 1, "absent"), "19f2a925f69401b5"),
        (Frame(ADDS.file, 1), "59302139982c10ce"),
    ],
)
def test_a_hash_is_the_one_that_release_0_1_0_stored(tmp_path, test, stored):
    write(tmp_path, PYTHON | SCRIPT)
    assert SuiteSources(tmp_path).hash_of(test) == stored


@pytest.mark.parametrize(
    ("file", "data", "stored"),
    [
        ("a.py", b"# coding: latin-1\r\ndef test_a():\r\n    assert 'caf\xe9'\r\n", "8f42c876e81a5300"),
        ("a.js", b"\xef\xbb\xbftest('test_a', () => {\r\n  go(`a\r\nb`);\r\n});\r\n", "022fd44fe52e33a2"),
        ("a.js", b"test('test_a', () => caf\xe9s('\x80'));\n", "d08c6512b111e780"),
        ("a.sh", b"curl caf\xe9\xa0\n", "795df413f1bfeb3d"),
        ("a.ps1", "\ufeffcurl café\n".encode("utf-16-le"), "948465925d916266"),
    ],
)
def test_a_hash_is_the_one_that_release_0_1_0_stored_in_any_encoding(tmp_path, file, data, stored):
    (tmp_path / file).write_bytes(data)
    assert SuiteSources(tmp_path).hash_of(Frame(file, 1, "test_a")) == stored


def test_import_cycles_and_unparsable_helpers_do_no_harm(tmp_path):
    files = {
        "invariants/test_a.py": "from b import *\nimport c\ndef test_a(): x(c.y)",
        "b.py": "from invariants.test_a import *",
        "c.py": "def (",
    }
    assert judges_of(tmp_path, files).own == set(files)
    assert SuiteSources(tmp_path).hash_of(Frame("invariants/test_a.py", 3, "test_a"))


def test_python_judges(tmp_path):
    found = judges_of(tmp_path, PYTHON | {"invariants/cases.json": "[]"})
    assert found.own == {*PYTHON, "invariants/cases.json"} - {"app.py", "shared/deep.py"}
    assert (found.indirect, found.hidden_files) == ({"shared/deep.py"}, set())


@pytest.mark.parametrize("command", ["vitest run", "npm test"])
def test_script_judges(tmp_path, command):
    found = judges_of(tmp_path, SCRIPT, kind="command", command=command, paths=("absent",))
    assert found.own == {"invariants/it.test.ts", "invariants/client.ts", "lib/index.ts"}
    assert found.indirect == {"src/deep.ts"}


def test_files_that_the_command_names_are_judges_but_not_a_folder_of_app_code(tmp_path):
    files = {"check.sh": "", "src/app.py": "", "package.json": '{"scripts": {"test": "sh ./check.sh --cov=src"}}'}
    assert judges_of(tmp_path, files, kind="command", command="npm test").own == {"check.sh"}


@pytest.mark.parametrize("path", [".", "shop"])
def test_a_folder_that_holds_the_app_is_not_protected_whole(tmp_path, path):
    files = {"shop/app.py": "", "shop/prompt.txt": "", "shop/test_it.py": "import helper", "shop/helper.py": ""}
    assert judges_of(tmp_path, files, paths=(path,)).own == {"shop/test_it.py", "shop/helper.py"}


def test_what_only_hidden_tests_use_is_hidden(tmp_path):
    more = {"invariants/test_more.py": "import client, inputs", "invariants/inputs.py": "open('more.json')"}
    more["invariants/more.json"] = "[]"
    assert judges_of(tmp_path, PYTHON | more, hidden=("invariants/test_more.py",)).hidden_files == set(more)


def test_an_edit_to_a_data_file_that_a_test_names_is_an_edit_to_the_test(project):
    project.write("invariants/test_it.py", "CASES = 'invariants/data/cases.json'\ndef test_a(): assert open(CASES)\n")

    def hash_with(cases, other):
        project.write("invariants/data/cases.json", cases)
        project.write("invariants/data/other.json", other)
        return SuiteSources(project.root).hash_of(Frame("invariants/test_it.py", 2, "test_a"))

    first = hash_with("[19]", "1")
    assert first == hash_with("[19]\n", "2")
    assert first != hash_with("[9]", "1")
    stored = first.partition(" ")[0]  # by an earlier release
    assert migrated_hash(stored, Result("a", "passed", source_hash=first)) == first
