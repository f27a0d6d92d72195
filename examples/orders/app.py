"""Serve the shop over HTTP."""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

import orders
import psycopg


def route(database, method, path, body):
    match method, path.strip("/").split("/"):
        case "GET", ["stock"]:
            return orders.stock(database)
        case "POST", ["orders"]:
            return orders.place(database, body.get("item"), body.get("quantity"))
        case "DELETE", ["orders", order] if order.isdecimal():
            return orders.cancel(database, int(order))
    return 404, {"error": "no such route"}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        with DATABASE.transaction():
            status, reply = route(DATABASE, self.command, self.path, body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_DELETE = answer


DATABASE = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
