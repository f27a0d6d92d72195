"""A small store to draft from: in this process, or as a program. It starts with no data."""

import base64
import json
import os
import re
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit


def shaped(**fields):
    properties = {name: {"type": each} if isinstance(each, str) else each for name, each in fields.items()}
    return {"type": "object", "required": list(fields), "properties": properties}


def takes(schema, media_type="application/json"):
    return {"requestBody": {"content": {media_type: {"schema": schema}}}}


def asks(**types):
    return {"parameters": [{"name": name, "in": "query", "schema": {"type": kind}} for name, kind in types.items()]}


class Store:
    def __init__(self, login="", fault="", odd_field="colour"):
        self.login, self.fault, self.odd_field = login, fault, odd_field
        self.tables = {"products": {}, "orders": {}}
        self.users, self.made, self.requests = {"ada": "given-Secret-1"}, 0, []

    def document(self):
        product = takes(shaped(name="string", price="number", **{self.odd_field: "string"}))
        lines = {"type": "array", "items": shaped(product_id="integer", quantity="integer")}
        credentials = shaped(username="string", password="string")
        health = {"200": {"content": {"application/json": {"schema": shaped(ok="boolean")}}}}
        paths = {
            "/health": {"get": {"security": [], "responses": health}},
            "/products": {
                "get": asks(limit="integer", offset="integer", min_price="number", sort="string"),
                "post": product,
            },
            "/products/{id}": {"get": {}, "put": product, "delete": {}},
            "/orders": {"post": takes(shaped(lines=lines))},
            "/orders/{id}": {"get": {}},
            "/orders/{id}/pay": {"post": {}},
            "/orders/{id}/ship": {"post": {}},
        }
        if self.login and self.login != "key":
            paths["/register"] = {"post": {**takes(credentials), "security": []}}
        if self.login in ("form", "bearer", "cookie"):
            media_type = "application/x-www-form-urlencoded" if self.login == "form" else "application/json"
            paths["/login"] = {"post": {**takes(credentials, media_type), "security": []}}
        schemes = {"any": {"type": "apiKey", "in": "header", "name": "X-Store-Key"}}
        security = [{"any": []}] if self.login else []
        return {"openapi": "3.1.0", "paths": paths, "security": security, "components": {"securitySchemes": schemes}}

    def is_logged_in(self, headers):
        if self.login == "basic":
            name, _, password = base64.b64decode(headers.get("Authorization", "Basic ")[6:]).decode().partition(":")
            return self.users.get(name) == password
        wanted = {"key": ("X-Store-Key", "given-key-123"), "cookie": ("Cookie", "sid=t0ken")}
        name, value = wanted.get(self.login, ("Authorization", "Bearer t0ken"))
        return not self.login or self.fault == "open" or headers.get(name) == value

    def answer(self, method, path, query, body, headers):
        self.requests.append(f"{method} {path}")
        if path == "/openapi.json":
            return 200, self.document()
        if path == "/health":
            return 200, {"ok": "yes" if self.fault == "type" else True}
        if path == "/register" and self.is_logged_in(headers):
            return 400, {"error": "already logged in"}
        if path == "/register":
            self.users[body["username"]] = body["password"]
            return 201, {}
        if path == "/login":
            is_right = self.users.get(body["username"]) == body["password"]
            return (200, {} if self.login == "cookie" else {"access_token": "t0ken"}) if is_right else (401, {})
        if not (found := re.fullmatch(r"/(products|orders)(?:/(\d+))?(?:/(pay|ship))?", path)):
            return 404, {}
        if not self.is_logged_in(headers):
            return 401, {}
        table = self.tables[found[1]]
        if found[2]:
            return self.item(method, table, int(found[2]), found[3], body) if int(found[2]) in table else (404, {})
        return self.listing(table, query) if method == "GET" else self.create(table, body)

    def listing(self, table, query):
        least = float(query.get("min_price", 0)) if self.fault != "filter" else 0
        rows = [row for row in table.values() if row["price"] >= least]
        if sort := query.get("sort"):
            rows.sort(key=lambda row: row[sort.lstrip("-")], reverse=sort[0] == "-" and self.fault != "sort")
        page = rows[int(query.get("offset", 0)) :][: int(query.get("limit", 50)) + (self.fault == "limit")]
        return 200, {"items": page, "total": len(page if self.fault == "count" else rows)}

    def create(self, table, body):
        if not body:
            return 422, {"error": "empty"}
        if table is self.tables["orders"]:
            for line in body["lines"]:
                line["price"] = self.tables["products"][line["product_id"]]["price"]
                line["amount"] = line["price"] * (1 if self.fault == "amount" else line["quantity"])
            body["total"] = sum(line["amount"] for line in body["lines"][self.fault == "total" :])
            body["state"] = "open"
        self.made += 1
        table[self.made] = {**body, "id": self.made}
        is_silent = self.fault == "no reply" and table is self.tables["products"]
        return 201, None if is_silent else table[self.made]

    def item(self, method, table, number, action, body):
        row = table[number]
        if action == "ship" and row["state"] != "pay":
            return 409, {"error": "not paid"}
        if action:
            row["state"] = action
        if method == "PUT" and self.fault != "put":
            row.update(body)
        if method == "DELETE" and self.fault != "delete":
            del table[number]
        return 200, row

    def server(self, port=0):
        store = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                url, text = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                body = json.loads(text) if text.startswith("{") else dict(parse_qsl(text))
                status, reply = store.answer(self.command, url.path, dict(parse_qsl(url.query)), body, self.headers)
                self.send_response(status)
                if (url.path, status, store.login) == ("/login", 200, "cookie"):
                    self.send_header("Set-Cookie", "sid=t0ken; HttpOnly")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

            def log_message(self, *_):
                pass

        return HTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    Store("form").server(int(os.environ["PORT"])).serve_forever()
