"""The ways of running a project's in-process tests that init tries. Nothing is run."""

import pytest

from loopd.onboarding import own_tests
from loopd.onboarding.project import ProjectFiles
from loopd.repo.git import Repo
from tests.onboarding.test_adoption import UNIT
from tests.onboarding.test_recognition import DJANGO, FASTAPI, init, package

SCRIPT = "test('adds', () => {});\n"
CASE = "class Sums(TestCase):\n    def test_sum(self): ...\n"


def files_of(project, files):
    for name, content in files.items():
        project.write(name, content)
    return ProjectFiles(Repo.around(project.root), project.root)


@pytest.mark.parametrize(
    ("files", "ways"),
    [
        ({"tests/a/test_a.py": UNIT, "shop/test_b.py": UNIT, "tests/x.py": ""}, [("pytest", ("shop", "tests"))]),
        (
            {"a/test_a.py": UNIT, "b/test_b.py": UNIT, "pyproject.toml": '[tool.pytest.ini_options]\ntestpaths=["a"]'},
            [("pytest", ("a",))],
        ),
        ({"tests/test_live.py": UNIT, "tests/unit/test_a.py": UNIT}, [("pytest", ("tests/unit",))]),
        (
            {**DJANGO, "shop/tests.py": CASE, "site/settings/test.py": ""},
            [("django", "python manage.py test --settings=site.settings.test"), ("django", "python manage.py test")],
        ),
        (
            {**DJANGO, "shop/tests/test_a.py": CASE, "setup.cfg": "[tool:pytest]\nDJANGO_SETTINGS_MODULE = a"},
            [("pytest", ("shop/tests",)), ("django", "python manage.py test")],
        ),
        (
            {
                "package.json": package({"test": "yarn migrate && jest -i"}, "jest"),
                "yarn.lock": "",
                "a.test.js": SCRIPT,
            },
            [("jest", "yarn test")],
        ),
        (
            {
                "package.json": package({"test": "npm run unit && eslint .", "unit": "vitest"}, "vitest"),
                "a.test.ts": SCRIPT,
            },
            [("vitest", "npm run unit")],
        ),
        ({"package.json": package({"test": "jest --watchAll"}, "jest"), "a.test.js": SCRIPT}, [("jest", (".",))]),
        (
            {"package.json": package({"test": "tsx --test"}), "test/a.ts": "import test from 'node:test';\n" + SCRIPT},
            [("node", "npm test")],
        ),
        ({"go.mod": "module a\n", "a/a_test.go": "package a\nfunc TestA(t *testing.T) {}\n"}, [("go", (".",))]),
        ({"e2e/a.spec.ts": "import { test } from '@playwright/test';\n" + SCRIPT, "invariants/test_a.py": UNIT}, []),
    ],
)
def test_the_ways_to_run_them(project, files, ways):
    found = own_tests.find(files_of(project, files), live={"tests/test_live.py"})
    assert [(suite.kind, suite.command or suite.paths) for each in found for suite in each] == ways


@pytest.mark.parametrize(
    ("root", "chosen", "others"),
    [
        ({"package.json": '{"scripts": {"dev": "turbo dev"}}'}, "backend", ["web"]),
        ({"main.py": FASTAPI}, ".", ["web"]),
    ],
)
def test_a_folder_of_projects_leads_to_the_back_end(project, root, chosen, others):
    web = {"web/package.json": package({}, "react", "jest"), "web/a.test.js": SCRIPT, "web/b.test.js": SCRIPT}
    files = files_of(project, {**root, **web, "backend/requirements/base.txt": "", "backend/test_a.py": UNIT})
    found, rest = own_tests.project_with_the_tests(files)
    assert (found.folder, rest) == (project.root / chosen, others)


def test_tests_that_were_not_run_are_not_written_but_their_lines_are_given(project):
    config, told = init(project, {"tests/test_a.py": UNIT})
    assert not config.suites
    assert '[suites.pytest]\n  live = false # they import the code, and need no URL\n  paths = ["tests"]' in told
