"""What init makes of each kind of project. The frameworks are not installed here, so nothing is started."""

import json

import pytest

from loopd.config.load import load
from loopd.errors import UserError
from loopd.onboarding.init import initialise
from loopd.reports.init import next_steps, summary

ADDRESS = " --host 127.0.0.1 --port {port}"
FASTAPI = "from fastapi import FastAPI\napp = FastAPI()\n"
FACTORY = "import flask\ndef create_app({}):\n    app = flask.Flask(__name__)\n    return app\n"
FLASK_RUN = " run --no-reload --no-debugger" + ADDRESS
HEALTH = '@{}.get("/health")\ndef health(): ...\n'
ROUTER = 'router = APIRouter(prefix="/api")\n' + HEALTH.format("router")
DJANGO = {
    "manage.py": "from django.core.management import execute_from_command_line\n",
    "site/settings.py": "ROOT_URLCONF = 'site.urls'\nDATABASES = {'default': {'NAME': BASE_DIR / 'db.sqlite3'}}\n",
    "site/urls.py": "urlpatterns = [\n # path('ready/', x),\n path('ping/', include('x')),\n path('healthz/', x)]\n",
}


def package(scripts, *needs):
    return json.dumps({"scripts": scripts, "dependencies": dict.fromkeys(needs, "*")})


def init(project, files, folder="."):
    for name, content in files.items():
        project.write(name, content)
    done = initialise(project.root / folder, None, None, False)
    told = "\n".join(text for text, _ in [*summary(done), *next_steps(done)])
    return load(project.root / folder, project.root).config, told


@pytest.mark.parametrize(
    ("files", "start"),
    [
        ({"main.py": FASTAPI}, "python -m uvicorn main:app" + ADDRESS),
        (
            {"src/shop/__init__.py": "", "src/shop/api/main.py": FASTAPI},
            "python -m uvicorn shop.api.main:app --app-dir src" + ADDRESS,
        ),
        ({"app/main.py": "from . import db\n" + FASTAPI}, "python -m uvicorn app.main:app" + ADDRESS),
        ({"my api/main.py": FASTAPI}, "python -m uvicorn main:app --app-dir 'my api'" + ADDRESS),
        (
            {"api.py": "def build():\n    return FastAPI()\n"},
            "python -m uvicorn api:build --factory" + ADDRESS,
        ),
        (
            {"admin.py": "admin = FastAPI()\n", "tests/app.py": FASTAPI, "broken.py": "app = (", "web/app.py": FASTAPI},
            "python -m uvicorn app:app --app-dir web" + ADDRESS,
        ),
        ({"app.py": "app: Flask = Flask(__name__)\n"}, "python -m flask --app app:app" + FLASK_RUN),
        ({"shop/__init__.py": FACTORY.format("config=None")}, "python -m flask --app shop:create_app" + FLASK_RUN),
        (
            {"shop/__init__.py": FACTORY.format("config"), "wsgi.py": "app = create_app('dev')\n"},
            "python -m flask --app wsgi:app" + FLASK_RUN,
        ),
        (
            {**DJANGO, "package.json": package({"dev": "vite"}, "vite")},
            "python manage.py runserver --noreload 127.0.0.1:{port}",
        ),
        (
            {"package.json": package({"dev": "next dev --turbopack", "start": "next start"}, "next")},
            "CI=1 npm run dev -- --hostname 127.0.0.1 --port {port}",
        ),
        (
            {"package.json": package({"dev": "concurrently 'next dev' 'tsc -w'"}, "next"), "pnpm-lock.yaml": ""},
            "CI=1 pnpm exec next dev --hostname 127.0.0.1 --port {port}",
        ),
        (
            {"package.json": package({"dev": "vite"}, "vite"), "yarn.lock": ""},
            "yarn run dev" + ADDRESS + " --strictPort",
        ),
        ({"package.json": package({"dev": "nodemon x.js", "start": "node x.js"}, "next")}, "npm run start"),
        ({"package.json": package({"dev": "nodemon src/x.js"})}, "node src/x.js"),
        ({"package.json": package({"start": "node --watch x.js"})}, "node x.js"),
        ({"package.json": package({"dev": "tsx watch x.ts"})}, "npx --no-install tsx x.ts"),
        ({"server.py": "parser.add_argument('--port')\n"}, "python server.py --port {port}"),
        ({"package.json": "[]", "notes.py": "# app = FastAPI()\n", "shop.py": FACTORY.format("config")}, None),
    ],
)
def test_the_start_command(project, files, start):
    config, _ = init(project, files)
    assert config.target.start == start


@pytest.mark.parametrize(
    ("files", "ready"),
    [
        ({"main.py": FASTAPI + HEALTH.format("app")}, "/health"),
        ({"main.py": FASTAPI + HEALTH.format("app") + '@app.get("/readyz")\ndef r(): ...\n'}, "/readyz"),
        ({"main.py": FASTAPI + '@app.get("/healthy-recipes")\ndef r(): ...\n'}, None),
        ({"main.py": FASTAPI + "admin = FastAPI()\n" + HEALTH.format("admin")}, None),
        ({"main.py": FASTAPI + "app.include_router(router)\n", "routes.py": ROUTER}, "/api/health"),
        ({"main.py": FASTAPI + "app.include_router(router, prefix=V1)\n", "routes.py": ROUTER}, None),
        ({"app.py": 'app = Flask("x")\n@app.route("/ping", methods=["POST"])\ndef p(): ...\n'}, None),
        (DJANGO, "/healthz/"),
        ({"package.json": package({}, "next"), "src/app/api/health/route.ts": ""}, "/api/health"),
        ({"package.json": package({}, "next"), "pages/api/ping.js": "", "next.config.js": "basePath: '/a'"}, None),
        ({"package.json": package({"start": "node x.js"}), "x.js": "app.get('/health', f)"}, "/health"),
    ],
)
def test_a_health_route_is_used_only_when_its_whole_path_is_certain(project, files, ready):
    assert init(project, files)[0].target.ready == ready


def test_databases_are_copied_and_should_be_ignored(project):
    config, told = init(project, {**DJANGO, "db.sqlite3": "", "instance/cache.db": "", ".gitignore": "instance/\n"})
    assert config.target.copied == ("db.sqlite3", "instance/cache.db")
    assert "Keep db.sqlite3 out of git" in told
    assert "cache.db" not in told


def test_a_monorepos_subfolder_is_a_project_of_its_own(project):
    files = {"package.json": "{}", "pnpm-lock.yaml": "", "apps/web/package.json": package({"dev": "next"}, "next")}
    config, told = init(project, {**files, "api/pyproject.toml": "", "api/main.py": FASTAPI})
    assert config.target.start is None
    assert "fill in target.start" in told
    assert "(api, apps/web)" in told

    config, told = init(project, {}, "apps/web")
    assert config.target.start.startswith("CI=1 pnpm run dev --hostname")
    assert config.target.copied == ("node_modules", "../../node_modules")
    assert "pnpm install" in told


def test_a_config_in_pyproject_or_further_up_is_not_shadowed(project):
    _, told = init(project, {"pyproject.toml": '[tool.loopd.target]\nstart = "x"\n', "src/main.py": FASTAPI}, "src")
    assert "pyproject.toml already holds" in told
    assert not list(project.root.rglob("loopd.toml"))


def test_existing_invariants_are_enough(project):
    init(project, {"invariants/test_mine.py": "def test_mine(): ...\n"})
    assert [path.name for path in (project.root / "invariants").iterdir()] == ["test_mine.py"]


@pytest.mark.parametrize(
    ("files", "problem"), [({"package.json": "{,"}, "not valid JSON"), ({"invariants": "a file"}, "Cannot write")]
)
def test_a_refusal_leaves_nothing_behind(project, files, problem):
    with pytest.raises(UserError, match=problem):
        init(project, files)
    assert {path.name for path in project.root.iterdir()} == {".git", *files}


def test_a_go_module_is_built_from_the_program_that_serves(project):
    server = 'package main\nimport "net/http"\nfunc main() { http.Handle("GET /healthz", nil) }\n'
    files = {"go.mod": "module shop\n", "cmd/a/main.go": "package main\nfunc main() {}\n", "cmd/b/main.go": server}
    config, told = init(project, files)
    assert (config.target.build, config.target.start) == ("go build -o loopd-service ./cmd/b", "./loopd-service")
    assert config.target.ready == "/healthz"
    assert "$PORT" in told
