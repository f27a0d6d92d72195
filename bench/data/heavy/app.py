"""A service with a very large reply, an upload, and small records. Every reply has a time or a random id in it."""

import hashlib
import json
import os
import time
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

records = {}


def price(number):
    return 100 + number % 7 if number < 25_000 else 90


def route(method, path, query, body):
    if path == "/export":
        rows = range(min(int(query.get("rows", 0)), 30_000))
        return [{"id": n, "key": str(uuid.uuid4()), "price": price(n), "tags": ["new", "boxed"]} for n in rows]
    if path == "/upload":
        return {"id": str(uuid.uuid4()), "sha": hashlib.sha256(body).hexdigest(), "fee": price(len(body))}
    if method == "POST":
        key = str(uuid.uuid4())
        records[key] = {"id": key, "at": time.time(), "price": price(json.loads(body)["number"])}
        return records[key]
    return records.get(path.rpartition("/")[2], {})


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, value = 200, route(self.command, url.path, dict(parse_qsl(url.query)), body)
        except (ValueError, LookupError, TypeError):
            status, value = 400, {}
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
