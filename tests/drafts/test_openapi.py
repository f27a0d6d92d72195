import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from loopd.drafts.openapi import SecurityScheme, api_of, parse_api, served_api, stored_api

VERSION_3 = """
openapi: 3.1.0
servers: [{url: "https://{host}/{base}/", variables: {host: {default: example.invalid}, base: {default: api}}}]
security: [{login: []}]
components:
  securitySchemes:
    login: {type: oauth2, flows: {password: {tokenUrl: token}}}
  responses:
    200: {content: {application/json: {schema: {$ref: "#/components/schemas/Node"}}}}
  schemas:
    Named: {required: [name], properties: {name: {type: string, example: 2024-01-02}}}
    Loop: {$ref: "#/components/schemas/Loop"}
    Node:
      allOf:
        - $ref: "#/components/schemas/Named"
        - required: [parent]
          properties:
            parent: {anyOf: [{$ref: "#/components/schemas/Node"}, {type: "null"}]}
            size: {oneOf: [{type: integer}, {type: string}]}
            lost: {$ref: "#/nowhere"}
            loop: {$ref: "#/components/schemas/Loop"}
paths:
  /nodes/{id}:
    parameters: [{name: id, in: path, schema: {type: integer}, example: 7}]
    get: {responses: {200: {$ref: "#/components/responses/200"}}}
  /nodes/root:
    get: {security: [{}, {login: []}], responses: {2xx: {content: {text/plain: {schema: {type: string}}}}}}
"""
VERSION_2 = {
    "swagger": "2.0",
    "basePath": "/v1",
    "securityDefinitions": {"key": {"type": "apiKey", "name": "X-Key", "in": "header"}},
    "paths": {
        "/pets": {
            "get": {"parameters": [{"name": "limit", "in": "query", "type": "integer", "maximum": 9}]},
            "post": {
                "security": [{"key": []}],
                "parameters": [{"name": "pet", "in": "body", "schema": {"$ref": "pet.json"}}],
            },
            "put": {"parameters": [{"name": "age", "in": "formData", "type": "integer", "required": True}]},
        }
    },
}


@contextmanager
def serving(pages):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200 if self.path in pages else 404)
            self.end_headers()
            self.wfile.write(pages.get(self.path, "").encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


def test_version_3_is_read_with_recursive_and_broken_references():
    api = parse_api(VERSION_3.encode(), "openapi.yaml")
    read = api.match("GET", "/api/nodes/a%20b?x=1")
    assert (read.path, read.arguments("/api/nodes/a%20b")) == ("/api/nodes/{id}", {"id": "a b"})
    assert read.protected and api.schemes == (SecurityScheme("bearer", token_path="/api/token"),)
    assert [(each.required, each.schema.types, each.schema.examples) for each in read.parameters] == [
        (True, {"integer"}, (7,))
    ]
    grandparent = read.reply_schema(200).properties["parent"].properties["parent"]
    assert (grandparent.types, grandparent.required) == ({"object", "null"}, {"name", "parent"})
    types = {name: each.types for name, each in grandparent.properties.items() if name != "parent"}
    assert types == {"name": {"string"}, "size": {"integer", "string"}, "lost": set(), "loop": set()}
    assert grandparent.properties["name"].examples == ("2024-01-02",)


def test_a_literal_segment_wins_over_a_parameter():
    api = parse_api(VERSION_3.encode(), "openapi.yaml")
    root = api.match("GET", "/api/nodes/root")
    assert (root.path, root.protected, root.reply_schema(200)) == ("/api/nodes/root", False, None)
    assert api.match("POST", "/api/nodes/root") is api.match("GET", "/api/nodes/1/2") is None


def test_version_2_is_read_from_the_repo_below_the_targets_own_path(tmp_path):
    (tmp_path / "swagger.json").write_text(json.dumps(VERSION_2))
    (tmp_path / "pet.json").write_text('{"properties": {"name": {"type": "string"}}}')
    api = stored_api(tmp_path, ["api.json", "swagger.json"], "http://host.invalid/v1")
    listing, create, form = api.operations
    assert (str(listing), listing.protected, listing.parameters[0].schema.number("maximum")) == ("GET /pets", False, 9)
    assert (list(create.body.properties), api.schemes) == (["name"], (SecurityScheme("key", "X-Key", "header"),))
    assert (form.media_type, form.body.required) == ("application/x-www-form-urlencoded", {"age"})


def test_a_reference_never_leaves_the_repo_or_the_service(tmp_path):
    (repo := tmp_path / "repo").mkdir()
    (tmp_path / "pet.json").write_text('{"type": "object"}')
    (repo / "link.json").symlink_to(tmp_path / "pet.json")
    with serving({"/pet.json": '{"type": "object"}'}) as (other, asked):
        for reference in (
            "../pet.json",
            "%2e%2e/pet.json",
            "link.json",
            f"file://{tmp_path}/pet.json",
            f"{other}/pet.json",
        ):
            (repo / "swagger.json").write_text(json.dumps(VERSION_2).replace("pet.json", reference))
            assert stored_api(repo, ["swagger.json"]).operations[1].body.types == set()
    assert asked == []


@pytest.mark.parametrize(
    "pages",
    [
        {"/api/v1/openapi.json": json.dumps(VERSION_2)},
        {"/docs": "SwaggerUIBundle({url: '/odd/place'})", "/odd/place": json.dumps(VERSION_2)},
        {"/api-docs/swagger-ui-init.js": f'var options = {{"swaggerDoc": {json.dumps(VERSION_2)}, "x": 1}};'},
    ],
)
def test_the_document_is_found_at_the_service(pages):
    assert len(served_api(lambda path: pages.get(path, "").encode(), "", follows_pages=True).operations) == 3


def test_yaml_is_read_as_version_1_2():
    enum = "[on, off, NO, 12:30, =, <, 2024-01-02]"
    text = f"openapi: 3.0.0\npaths: {{/a: {{get: {{parameters: [{{name: x, in: query, schema: {{enum: {enum}}}}}]}}}}}}"
    (operation,) = parse_api(text.encode(), "openapi.yaml").operations
    assert operation.parameters[0].schema.enum == ("on", "off", "NO", "12:30", "=", "<", "2024-01-02")


def test_a_path_has_its_own_server_any_type_may_be_json_and_the_parts_of_all_of_intersect():
    parts = [{"properties": {"n": {"type": "integer", "maximum": 5}}}, {"properties": {"n": {"maximum": 9}}}]
    get = {"responses": {"200": {"content": {"*/*": {"schema": {"allOf": parts}}}}}}
    paths = {"/a": {"servers": [{"url": "/v2"}], "get": get}, "/b": {"get": {}}}
    own, plain = api_of({"openapi": "3.0.0", "servers": [{"url": "/v1"}], "paths": paths}, "").operations
    number = own.reply_schema(200).properties["n"]
    assert (own.path, plain.path, number.types, number.number("maximum")) == ("/v2/a", "/v1/b", {"integer"}, 5)


@pytest.mark.parametrize(
    "text", ["", "<html>swagger", "openapi: [", '{"openapi": "3", "paths": [1]}', "openapi: &a [*a]"]
)
def test_anything_else_is_no_document(text):
    assert parse_api(text.encode(), "openapi.json") is None
