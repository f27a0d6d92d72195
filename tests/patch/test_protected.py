import pytest

from loopd.errors import UserError
from loopd.patch.protected import Protection, migration_folder

PROTECTION = Protection(
    ["checks/", "./ops/deploy.sh", "lib/[x].py", "."], ["/billing/*.py", "!billing/tax.py", "*.LOCK"]
)

PROTECTED = {
    "test": """tests/data.json api/test/util.js test_a.py a_test.py app/tests.py src/a.test.tsx a.spec.mjs test.js
        test-a.js src/__tests__/a.js src/__mocks__/a.js a_test.go Tests/Helper.py""",
    "runner config": """conftest.py a/CONFTEST.PY pytest.ini .pytest.ini pytest.toml tox.ini setup.cfg pyproject.toml
        go.mod api/go.sum
        web/package.json sitecustomize.py usercustomize.py a.pth jest.config.js jest.setup.ts vitest.config.mts
        vitest.workspace.ts playwright.config.ts .mocharc.yml Makefile noxfile.py
        alembic.ini x.dist-info/entry_points.txt""",
    "loopd's": "loopd.toml api/loopd.toml LOOP.md loop.MD",
    "git's": ".git .git/config .GIT/hooks/x a/.git/config .gitattributes a/.gitignore .gitmodules",
    "hook": ".githooks/x .husky/x hooks/pre-commit scripts/pre-push.sh .pre-commit-config.yaml lefthook.yml",
    "CI": ".github/workflows/a.yml .gitlab-ci.yml .circleci/config.yml Jenkinsfile .ci/run azure-pipelines.yml",
    "secret": ".env a/.ENV.local tls/server.key secrets.yaml",
    "agent": ".claude/settings.json .mcp.json .cursor/rules/a.mdc CLAUDE.md AGENTS.md",
    "judges": "checks/a.py Checks/deep/b.json ops/deploy.sh lib/[x].py",
    "gate.protected": "billing/pay.py Billing/Pay.py a/b.lock",
}
OPEN = """app.py latest.py contest.js attestation.py testimonials.ts src/hooks/useCart.ts webhooks/stripe.py secrets.py
    tokens.py config.toml settings.json spec/openapi.yaml migrate.py .env.example checksum.py checks.py lib/x.py
    ops/deploy.sh.txt billing/tax.py api/billing/pay.py loop.py city/a.py README.md"""


@pytest.mark.parametrize("kind", PROTECTED)
def test_protected_files_say_what_they_are(kind):
    assert [file for file in PROTECTED[kind].split() if kind not in (PROTECTION.why(file) or "")] == []


def test_ordinary_source_is_open():
    assert [file for file in OPEN.split() if PROTECTION.why(file)] == []


def test_a_migration_is_known_by_its_folder_or_its_name():
    files = "app/migrations/0001.py db/migrate/1.rb alembic/versions/a.py sql/V1_2__init.sql V2__a.sql migrations.py"
    folders = ["app/migrations", "db/migrate", "alembic", "sql", "", None]
    assert [migration_folder(file) for file in files.split()] == folders


def test_either_unicode_form_of_a_name_is_protected():
    assert Protection(["caf\u00e9"], []).why("cafe\u0301/a.py")


def test_a_glob_cannot_lift_built_in_protection():
    assert Protection([], ["!conftest.py"]).why("conftest.py")


def test_a_bad_glob_names_its_setting():
    with pytest.raises(UserError, match=r"gate\.protected"):
        Protection([], ["oops\\"])
