"""The service that each runner's tests call."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import shop


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        quantity = parse_qs(url.query).get("quantity")
        if url.path != "/total":
            self.answer(200, "ok")
        elif quantity in (["1"], ["2"]):
            self.answer(200, shop.total(int(quantity[0])))
        else:
            self.answer(400, "The quantity is 1 or 2.")

    def send_error(self, code, *_):
        self.answer(405 if code == 501 else code, "That is not served.")

    def answer(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Allow", "GET")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
