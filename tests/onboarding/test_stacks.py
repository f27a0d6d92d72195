"""The build, the migrations and the database that init proposes. Nothing is started, and no server is contacted."""

import pytest

from loopd.onboarding import databases
from loopd.onboarding.project import ProjectFiles
from loopd.onboarding.variables import Variable
from loopd.repo.git import Repo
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
def test_migrations_that_were_not_tried_are_only_suggested(project, files, prepare):
    config, told = init(project, files)
    assert config.target.prepare is None
    assert f'set target.prepare = "{prepare}"' in told


def reads(*names):
    return {**NODE, "x.js": "require('pg');" + "".join(f"process.env.{name};" for name in names)}


def proposal(project, files, reached, django=None):
    for name, content in files.items():
        project.write(name, content)
    return databases.on_reached_server(ProjectFiles(Repo.around(project.root), project.root), [reached], django or {})


@pytest.mark.parametrize(
    ("files", "postgres", "env"),
    [
        ({**READS_URL, ".env": f"DATABASE_URL={URL}\nUNREAD_DATABASE_URL={URL}"}, "${DATABASE_URL}", WHOLE),
        ({**READS_URL, ".env.test": f"DATABASE_URL={URL}"}, OWN_PASSWORD, WHOLE),
        ({"main.py": FASTAPI + f'os.getenv(\n  "STORE", "{URL}")'}, OWN_PASSWORD, {"STORE": "{database_url}"}),
        (
            {**READS_URL, ".env.local": "DATABASE_URL=postgres://me@localhost:5433/a?password=hunter2secret&schema=b"},
            "postgres://me:${LOOPD_POSTGRES_PASSWORD}@localhost:5433/postgres?schema=b",
            WHOLE,
        ),
        (
            {"main.py": FASTAPI, "settings.py": SETTINGS, ".env": "SHOP_DB_HOST=127.0.0.1"},
            "postgresql://shop:${LOOPD_POSTGRES_PASSWORD}@${SHOP_DB_HOST}:5433/postgres",
            {
                "SHOP_DB_HOST": "${SHOP_DB_HOST}",
                "SHOP_DB_PORT": "5433",
                "SHOP_DB_USER": "shop",
                "SHOP_DB_BASE": "{database}",
            },
        ),
        (
            {
                **reads("DEV_DB_NAME", "DEV_DB_HOSTNAME", "DEV_DB_PORT", "DEV_DB_USERNAME", "DB_NAME_TEST"),
                "y.js": "[need('DB_SCHEMA_NAME'), need('RESET_DB'), need('REDIS_DB'), need('DB_PASS')]",
                ".env": "DEV_DB_NAME=a\nDEV_DB_HOSTNAME=localhost\nDEV_DB_PORT=5433\nDEV_DB_USERNAME=me\n"
                "DB_SCHEMA_NAME=b\nRESET_DB=false\nREDIS_DB=c\nDB_PASS=hunter2secret",
            },
            "postgresql://${DEV_DB_USERNAME}:${DB_PASS}@${DEV_DB_HOSTNAME}:${DEV_DB_PORT}/postgres",
            {
                **dict.fromkeys(("DEV_DB_NAME", "DB_NAME_TEST"), "{database}"),
                **{name: f"${{{name}}}" for name in ("DEV_DB_HOSTNAME", "DEV_DB_PORT", "DEV_DB_USERNAME", "DB_PASS")},
            },
        ),
        (
            {
                **reads("POSTGRES_SERVER", "POSTGRES_PORT", "POSTGRES_DB", "POSTGRES_PASSWORD"),
                ".env": "POSTGRES_PORT=5433\nPOSTGRES_DB=app\nPOSTGRES_PASSWORD=hunter2secret@/",
            },
            "postgresql://postgres:${LOOPD_POSTGRES_PASSWORD}@localhost:${POSTGRES_PORT}/postgres",
            {
                "POSTGRES_SERVER": "localhost",
                "POSTGRES_DB": "{database}",
                **{name: f"${{{name}}}" for name in ("POSTGRES_PORT", "POSTGRES_PASSWORD")},
            },
        ),
        (django(f"dj_database_url.config(default='{URL}')"), OWN_PASSWORD, WHOLE),
        (
            {**PRISMA, ".env": f"DATABASE_URL={URL}\nDIRECT_URL={URL}\nSHADOW_DATABASE_URL={URL}2"},
            "${DIRECT_URL}",
            {"DIRECT_URL": "{database_url}", **WHOLE},
        ),
    ],
)
def test_postgres_is_named_in_the_variables_that_the_project_reads(project, files, postgres, env):
    found = proposal(project, files, "localhost:5433")
    assert (found.postgres, found.env) == (postgres, env)
    assert "hunter2secret" not in repr(found)
    assert bool(found.steps) == bool(found.password) == ("LOOPD_POSTGRES_PASSWORD" in postgres)


def test_django_supplies_what_its_settings_spell_out(project):
    said = {part: Variable("", value, False) for part, value in {"user": "shop", "port": "5433", "host": ""}.items()}
    found = proposal(project, django("{'NAME': env('DB_NAME'), 'PORT': env('DB_PORT')}"), "localhost:5433", said)
    assert found.postgres == "postgresql://shop@localhost:5433/postgres"
    assert found.env == {"DB_NAME": "{database}", "DB_PORT": "5433"}


@pytest.mark.parametrize(
    ("files", "reached"),
    [
        ({**READS_URL, ".env": f"DATABASE_URL={URL}"}, "localhost:6379"),
        ({**READS_URL, ".env": "DATABASE_URL=postgres://me@192.0.2.1:5433/shop"}, "192.0.2.1:5433"),
        ({"main.py": FASTAPI + f'connect("{URL}")'}, "localhost:5433"),
    ],
)
def test_no_server_is_chosen_but_a_local_one_that_the_code_reached_through_a_variable(project, files, reached):
    assert proposal(project, files, reached) is None


@pytest.mark.parametrize(
    ("files", "postgres"),
    [
        ({**READS_URL, ".env": f"DATABASE_URL={URL}"}, "${DATABASE_URL}"),
        (
            {**READS_URL, ".env": "DATABASE_URL=postgres://shop:hunter2secret@db.example.invalid/shop"},
            "postgresql://postgres@localhost:5432/postgres",
        ),
        ({**READS_URL, ".env": "DATABASE_URL=sqlite:///shop.db", ".env.example": f"DATABASE_URL={URL}"}, None),
        ({**django("env('DATABASE_URL') or sqlite"), ".env.example": f"DATABASE_URL={URL}"}, None),
        ({**django("sqlite if DEBUG else postgres(env('POSTGRES_DB', 'shop'))"), ".env": "POSTGRES_DB=shop"}, None),
    ],
)
def test_without_a_trial_postgres_is_written_only_if_the_project_has_chosen_it(project, files, postgres):
    config, told = init(project, files)
    assert config.data.postgres == postgres
    assert "hunter2secret" not in project.read("loopd.toml") + told
