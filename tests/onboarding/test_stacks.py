"""The build, the migrations and the database that init writes. Nothing is started."""

import pytest

from tests.onboarding.test_recognition import DJANGO, FACTORY, FASTAPI, init, package

URL = "postgresql+asyncpg://shop:hunter2secret@localhost:5433/shop"
READS_URL = {"main.py": FASTAPI + 'import asyncpg\nurl = os.environ["DATABASE_URL"]\n'}
ALEMBIC = {"alembic.ini": "[alembic]\n", "alembic/env.py": ""}
NODE = {"package.json": package({"start": "node x.js"})}
PRISMA = {
    "package.json": package({"start": "node x.js", "migrate": "prisma migrate dev"}, "prisma"),
    "prisma/schema.prisma": 'provider = "postgresql"\nurl = env("DATABASE_URL")\ndirectUrl = env("DIRECT_URL")\n'
    'shadowDatabaseUrl = env("SHADOW_DATABASE_URL")\n',
}
SETTINGS = """\
import asyncpg

class Settings(BaseSettings):
    port: int = 8000
    db_host: str = "localhost"
    db_port: int = 5433
    db_user: str = Field(default="shop")
    db_pass: str = "hunter2secret"
    db_base: str = "shop"

    @property
    def db_url(self) -> str:
        database_url: str = join(self)

    model_config = SettingsConfigDict(env_prefix="SHOP_")
"""
OWN_PASSWORD = "postgresql+asyncpg://shop:${LOOPD_POSTGRES_PASSWORD}@localhost:5433/postgres"
WHOLE = {"DATABASE_URL": "{database_url}"}


@pytest.fixture(autouse=True)
def without_the_developers_variables(monkeypatch):
    for name in ("DATABASE_URL", "DB_NAME", "DB_HOST", "PGDATABASE", "PGHOST", "PGPORT", "PGUSER", "PGPASSWORD"):
        monkeypatch.delenv(name, raising=False)


def django(database):
    return {**DJANGO, "site/settings.py": f"DATABASES = {{'default': {database}}}\n"}


@pytest.mark.parametrize(
    ("files", "start", "build"),
    [
        ({"package.json": package({"start": "node dist/x.js", "build": "tsc"})}, "npm run start", "npm run build"),
        (
            {
                "package.json": package({"start": "node -r a/b ./lib/x"}),
                "tsconfig.json": '{"outDir": "./lib/",}',
            },
            "npm run start",
            "npx --no-install tsc",
        ),
        (
            {"package.json": package({"start": "node x.js"}), "x.ts": "", "tsconfig.json": "{}", "yarn.lock": ""},
            "yarn run start",
            "yarn run tsc",
        ),
        (
            {"package.json": '{"main": "dist/x.js", "scripts": {"start": "node .", "build": "tsup"}}'},
            "npm run start",
            "npm run build",
        ),
        (
            {
                "package.json": package(
                    {"start": "nest start", "start:prod": "node dist/main", "build": "nest build"}, "@nestjs/core"
                )
            },
            "npm run start:prod",
            "npm run build",
        ),
        ({"package.json": package({"start": "tsc && node dist/x.js", "build": "tsc"})}, "npm run start", None),
        ({"package.json": package({"start": "tsx src/x.ts", "build": "tsc"})}, "npm run start", None),
        ({"package.json": package({"start": "node distance.js", "build": "tsc"})}, "npm run start", None),
        (PRISMA, "npm run start", "npx --no-install prisma generate"),
    ],
)
def test_the_build(project, files, start, build):
    target = init(project, files)[0].target
    assert (target.start, target.build) == (start, build)


@pytest.mark.parametrize(
    ("files", "prepare"),
    [
        ({**READS_URL, **ALEMBIC}, "alembic upgrade head"),
        (DJANGO, "python manage.py migrate --noinput"),
        (
            {"app.py": FACTORY.format("") + "URI = 'sqlite:///a.db'\n", "migrations/alembic.ini": "[alembic]"},
            "python -m flask --app app:create_app db upgrade",
        ),
        (PRISMA, "npx --no-install prisma db push"),
        ({**PRISMA, "prisma/migrations/1/migration.sql": ""}, "npx --no-install prisma migrate deploy"),
        (
            {"package.json": package({"start": "node x.js", "db:migrate": "x"}), "x.js": "require('pg'); new Pool()"},
            "npm run db:migrate",
        ),
    ],
)
def test_the_migrations(project, files, prepare):
    config, told = init(project, files)
    assert (config.target.prepare, "Warning" in told) == (prepare, False)
    assert ("out of target.copy" in told) == ("db upgrade" in prepare)


@pytest.mark.parametrize(
    ("files", "postgres", "env"),
    [
        ({**READS_URL, ".env": f"DATABASE_URL={URL}\nUNREAD_DATABASE_URL={URL}"}, "${DATABASE_URL}", WHOLE),
        ({**READS_URL, ".env.example": f"DATABASE_URL={URL}"}, OWN_PASSWORD, WHOLE),
        ({"main.py": FASTAPI + f'os.getenv(\n  "STORE", "{URL}")'}, OWN_PASSWORD, {"STORE": "{database_url}"}),
        (
            {**READS_URL, ".env.local": "DATABASE_URL=postgres://me@localhost/a?password=hunter2secret&schema=b"},
            "postgres://me:${LOOPD_POSTGRES_PASSWORD}@localhost/postgres?schema=b",
            WHOLE,
        ),
        (
            {**READS_URL, ".env": "DATABASE_URL=postgres://shop:hunter2secret@db.example.invalid/shop"},
            "postgres://postgres@localhost:5432/postgres",
            WHOLE,
        ),
        (
            {"main.py": FASTAPI, "settings.py": SETTINGS, ".env": "SHOP_DB_HOST=127.0.0.1"},
            "postgresql://shop:${SHOP_DB_PASS}@${SHOP_DB_HOST}:5433/postgres",
            {
                "SHOP_DB_HOST": "${SHOP_DB_HOST}",
                "SHOP_DB_PORT": "5433",
                "SHOP_DB_USER": "shop",
                "SHOP_DB_PASS": "${SHOP_DB_PASS}",
                "SHOP_DB_BASE": "{database}",
            },
        ),
        (
            {
                **django("{'ENGINE': 'django.db.backends.postgresql', 'NAME': env('DB_NAME'), 'HOST': env('DB_HOST')}"),
                ".env": "DB_NAME=shop\nDB_HOST=db.example.invalid\n",
            },
            "postgresql://postgres@localhost:5432/postgres",
            {"DB_HOST": "localhost", "DB_NAME": "{database}"},
        ),
        (
            {
                "main.py": FASTAPI + "import psycopg\nos.environ['DB_NAME'], os.environ['DB_PASS']",
                ".env": "DB_PASS=hunter2secret@/",
            },
            "postgresql://postgres:${LOOPD_POSTGRES_PASSWORD}@localhost:5432/postgres",
            {"DB_PASS": "${DB_PASS}", "DB_NAME": "{database}"},
        ),
        (django(f"dj_database_url.config(default='{URL}')"), OWN_PASSWORD, WHOLE),
        (
            {**PRISMA, ".env": f"DATABASE_URL={URL}\nDIRECT_URL={URL.replace('5433', '5432')}"},
            "${DATABASE_URL}",
            {"HOST": "127.0.0.1", "DIRECT_URL": "{database_url}", **WHOLE},
        ),
        (
            {**NODE, "x.js": "import pg from 'pg'\nconst { PORT, DATABASE_URL } = process.env"},
            "postgresql://postgres@localhost:5432/postgres",
            {"HOST": "127.0.0.1", **WHOLE},
        ),
    ],
)
def test_postgres_is_named_in_the_variables_that_the_project_reads(project, files, postgres, env):
    config, told = init(project, files)
    assert (config.data.postgres, config.target.env) == (postgres, env)
    assert "hunter2secret" not in project.read("loopd.toml") + told
    assert "Warning" not in told
    assert ("Set LOOPD_POSTGRES_PASSWORD" in told) == ("LOOPD_POSTGRES_PASSWORD" in postgres)


@pytest.mark.parametrize(
    ("files", "copied"),
    [
        ({**READS_URL, ".env": "DATABASE_URL=sqlite+aiosqlite:///./data/shop.db"}, ("data/shop.db",)),
        ({**DJANGO, "site/live.py": "import psycopg\nos.environ['DATABASE_URL']"}, ("db.sqlite3",)),
        ({**PRISMA, ".env": "DATABASE_URL=file:./dev.db", "prisma/dev.db": ""}, ("prisma/dev.db",)),
    ],
)
def test_sqlite_is_copied_even_if_the_project_can_use_postgres(project, files, copied):
    config, told = init(project, files)
    assert (config.target.copied, config.data.postgres, "Warning" in told) == (copied, None, False)


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({**ALEMBIC, "main.py": FASTAPI + f'DATABASE_URL = "{URL}"\n# os.getenv("DATABASE_URL")'}, "no variable"),
        (
            {**django("{'ENGINE': 'django.db.backends.postgresql'}"), "tools/x.py": "os.getenv('DATABASE_URL')"},
            "no variable",
        ),
        ({**ALEMBIC, "main.py": FASTAPI + f'connect("{URL}"), connect("sqlite:///a.db")', "a.db": ""}, "no variable"),
        ({**READS_URL, **ALEMBIC, "alembic.ini": f"sqlalchemy.url = {URL}"}, "from alembic.ini"),
        ({**READS_URL, **ALEMBIC, "db.py": "load_dotenv(find_dotenv(), override=True)"}, "db.py lets .env override"),
        (
            {**ALEMBIC, "main.py": FASTAPI + f'os.getenv("DB_URL", "{URL}"), os.getenv("LEDGER_URL", "{URL}2")'},
            "LEDGER_URL names a second database",
        ),
        ({**READS_URL, **ALEMBIC, ".env": "DATABASE_URL=sqlite:////var/shop.db"}, "by its full path"),
        ({**ALEMBIC, "main.py": FASTAPI + 'create_engine("sqlite:////var/shop.db")'}, "by its full path"),
        (django("{'ENGINE': 'django.db.backends.mysql'}"), "MySQL"),
        ({**READS_URL, **ALEMBIC, ".env": "DATABASE_URL=mysql://me@localhost/shop"}, "MySQL"),
    ],
)
def test_a_database_that_is_not_the_passs_own_gets_a_warning_and_no_migrations(project, files, warning):
    config, told = init(project, files)
    assert any(line.startswith("Warning: ") and warning in line for line in told.splitlines()), told
    assert config.target.prepare is None
    assert "set target.prepare" in told
    assert "hunter2secret" not in project.read("loopd.toml") + told
