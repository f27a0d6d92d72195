"""A service with $RESOURCES resources, each with five documented operations."""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count

TABLES = {f"kind{number}s": {} for number in range(int(os.environ["RESOURCES"]))}
ROW = {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}, "size": {"type": "integer"}}}
TAKES = {"requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Row"}}}}}
PATHS = {f"/{name}": {"get": {}, "post": TAKES} for name in TABLES}
PATHS |= {f"/{name}/{{id}}": {"get": {}, "put": TAKES, "delete": {}} for name in TABLES}
IDS = count(1)


def answer(method, path, body):
    name, _, key = path.partition("?")[0].strip("/").partition("/")
    if name == "openapi.json":
        return 200, {"openapi": "3.1.0", "paths": PATHS, "components": {"schemas": {"Row": ROW}}}
    if (table := TABLES.get(name)) is None or (key and key not in table):
        return 404, {}
    if method == "POST":
        key = str(next(IDS))
    if method in ("POST", "PUT"):
        table[key] = {**body, "id": int(key)}
    if method == "DELETE":
        return 200, table.pop(key)
    return 200, table[key] if key else list(table.values())


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = answer(self.command, self.path, json.loads(body or "{}"))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
