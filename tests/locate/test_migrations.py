import pytest

from loopd.locate.bundle import Bundle
from loopd.locate.migrations import latest, with_migrations
from loopd.locate.sources import Sources
from loopd.locate.symbols import Symbols
from loopd.redaction import Redactor
from loopd.results import Result


@pytest.mark.parametrize(
    "texts",
    [
        {
            "alembic/versions/1a_b.py": "revision: str = '1a'\ndown = 'f9'",
            "alembic/versions/f9_a.py": "revision = 'f9'",
        },
        {"migrations/0002_b.py": "[('shop', '0001_a')]", "migrations/0001_a.py": "", "migrations/__init__.py": ""},
        {"sql/V10__b.sql": "", "sql/V9__a.sql": ""},
        {"migrations/20240201_b/migration.sql": "", "migrations/20240101_a/migration.sql": "", "migrations/lock": ""},
    ],
)
def test_the_latest_migration(texts):
    assert latest(texts) == next(iter(texts))


def test_the_changed_apps_folder_is_shown_only_for_a_failure_about_the_schema(project):
    files = ["blog/migrations/0001_a.py", "shop/migrations/0001_a.py", "shop/migrations/0002_b.py"]
    for file in files:
        project.write(file, "operations = []\n")

    def bundle(message):
        failing = Bundle((Result("a", "failed", message),), (), ())
        return with_migrations(failing, Symbols(Sources(project.root, files), Redactor()), files, ["shop/models.py"])

    [shown] = bundle("no such column: priority").migrations
    assert (list(shown.files), shown.latest.file) == (files[1:], files[2])
    other = bundle("assert 1 == 2")
    assert (other.migrations, other.left_out) == ((), ("The migrations in shop/migrations/, blog/migrations/",))
