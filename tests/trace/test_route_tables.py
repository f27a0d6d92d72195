"""The probes read the routes of real frameworks, in a process that serves them."""

import os
import subprocess
import sys

import pytest

from loopd.drafts.routes import from_tables
from loopd.trace.redirect import redirect
from loopd.trace.route_tables import listening
from tests.support.node import node_modules

NODE = {"express4": "npm:express@4.22.3", "express": "5.3.0", "fastify": "5.6.1"}
PYTHON = """\
import django, fastapi, flask, pydantic
from django.conf import settings
from starlette.applications import Starlette
from starlette.endpoints import HTTPEndpoint
from starlette.routing import Mount, Route

apps = [f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes")]
settings.configure(ROOT_URLCONF=__name__, INSTALLED_APPS=apps)
django.setup()
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.core.handlers.wsgi import WSGIHandler
from django.urls import include, path
from django.views.decorators.http import require_POST
from rest_framework import routers, serializers, viewsets


class Person(serializers.ModelSerializer):
    class Meta:
        model, fields = User, ["id", "username", "email", "groups"]


class People(viewsets.ModelViewSet):
    queryset, serializer_class, http_method_names = User.objects.all(), Person, ["get", "post"]


router = routers.DefaultRouter()
router.register("people", People)
urlpatterns = [
    path("django/", include([path("api/", include(router.urls)), path("ring/<int:n>", require_POST(print))])),
    path("admin/", admin.site.urls),
]
handler = WSGIHandler()

shop, orders = flask.Flask(__name__), flask.Blueprint("orders", __name__)
orders.add_url_rule("/<int:number>", "one", print, methods=["GET", "DELETE"])
shop.register_blueprint(orders, url_prefix="/flask")


class Note(pydantic.BaseModel):
    text: str


class Thing(HTTPEndpoint):
    def put(self, request): ...


def add(note: Note): ...


api, notes = fastapi.FastAPI(openapi_url=None), fastapi.APIRouter()
notes.post("/notes")(add)
notes.get("/unlisted", include_in_schema=False)(lambda: 1)
api.include_router(notes, prefix="/v1")
outer = Starlette(routes=[Mount("/fast", api), Mount("/plain", routes=[Route("/{id:int}", Thing)])])
print(flush=True)
input()
"""
JAVASCRIPT = """\
import express4 from "express4";
import express5 from "express";
import fastify from "fastify";

for (const [prefix, express, optional] of [["/four", express4, "/:id?"], ["/five", express5, "{/:id}"]]) {
  const [app, inner, outer, mounted] = [express(), express.Router(), express.Router(), express()];
  inner.route("/").post(() => {});
  inner.get(optional, () => {});
  outer.use("/posts/:post/comments", (_request, _reply, next) => next(), inner);
  mounted.delete("/all", () => {});
  app.use(prefix, outer).use(`${prefix}/admin`, mounted);
}
const app = fastify();
app.addSchema({ $id: "pet", type: "object", required: ["name"], properties: { name: { type: "string" } } });
app.register(async (pets) => pets.put("/:id", { schema: { body: { $ref: "pet#" } } }, () => {}), { prefix: "/pets" });
await app.ready();
console.log();
process.stdin.resume();
"""


def table_of(folder, *command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with listening() as tables:
        env = tables.env(redirect(os.environ, folder, folder))
        with subprocess.Popen(command, cwd=folder, env=env, **pipes) as service:
            assert service.stdout.readline()
            table = from_tables(tables.read(), "http://service.invalid")
            service.communicate(b"\n")
    return table, {str(each): each for each in table.operations if not each.is_built_in}


def test_python_frameworks(tmp_path):
    (tmp_path / "app.py").write_text(PYTHON)
    table, routes = table_of(tmp_path, sys.executable, "app.py")
    assert routes.keys() == {
        *("GET /django/api/", "GET /django/api/people/", "POST /django/api/people/", "GET /django/api/people/{pk}/"),
        *("POST /django/ring/{n}", "GET /flask/{number}", "DELETE /flask/{number}"),
        *("POST /fast/v1/notes", "GET /fast/v1/unlisted", "PUT /plain/{id}"),
    }
    assert table.match("GET", "/admin/login/").is_built_in
    person = routes["POST /django/api/people/"].body
    assert (list(person.properties), person.required) == (["username", "email", "groups"], {"username"})
    assert person.properties["groups"].items.keywords["x-model"] == "auth.Group"
    assert routes["POST /fast/v1/notes"].body.required == {"text"}
    assert routes["GET /flask/{number}"].parameters[0].schema.types == {"integer"}


def test_node_frameworks(tmp_path):
    (tmp_path / "node_modules").symlink_to(node_modules(NODE))
    (tmp_path / "app.mjs").write_text(JAVASCRIPT)
    table, routes = table_of(tmp_path, "node", "app.mjs")
    each = ["POST /posts/{post}/comments", "GET /posts/{post}/comments", "GET /posts/{post}/comments/{id}"]
    express = {route.replace(" ", f" /{name}") for name in ("four", "five") for route in [*each, "DELETE /admin/all"]}
    assert (table.source, routes.keys()) == ("Express and Fastify", {*express, "PUT /pets/{id}"})
    assert routes["PUT /pets/{id}"].body.required == {"name"}


EXPRESS = """\
const app = require("express")().use(require("express").json());
app.post("/notes", ({ body: { note } }, reply) => reply.json({ said: note.text.trim(), tags: note.tags }));
app.listen(process.env.PORT);
"""
FLASK = """\
import flask

app = flask.Flask(__name__)


@app.post("/notes")
def add():
    note = flask.request.json["note"]
    return {"said": note["text"].strip(), "tags": note.get("tags")}
"""


@pytest.mark.parametrize(
    ("file", "text", "start"),
    [
        ("app.cjs", EXPRESS, "node app.cjs"),
        pytest.param("app.py", FLASK, "flask run -p {port}", marks=pytest.mark.slow),
    ],
    ids=["express", "flask"],
)
def test_the_fields_that_a_handler_reads_are_drafted(project, file, text, start):
    (project.root / "node_modules").symlink_to(node_modules(NODE))
    project.write(file, text)
    project.configure(target={"start": start, "disposable": True})
    project.commit()
    report = project.loopd("draft", "--json").json
    assert (report["covered"], report["uncovered"], report["problems"]) == (["POST /notes"], [], [])
    assert 'assert reply["said"] == sent["text"]' in project.read("invariants/test_routes.py")
