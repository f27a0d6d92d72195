"""The market's HTTP interface."""

import argparse
import json
import re
import threading
from collections.abc import Callable
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

import deals
import escrow
from errors import Refusal

Json = dict[str, Any]

ROUTES: list[tuple[str, str, Callable[..., Json]]] = [
    ("GET", r"/health", lambda body: {"ok": True}),
    ("GET", r"/balances", lambda body: dict(escrow.balances)),
    ("POST", r"/deals", lambda body: asdict(deals.post(body))),
    ("GET", r"/deals/(\d+)", lambda body, number: asdict(deals.find(number))),
    ("POST", r"/deals/(\d+)/award", lambda body, number: asdict(deals.award(number))),
    ("POST", r"/deals/(\d+)/deliver", lambda body, number: asdict(deals.deliver(number))),
    ("POST", r"/deals/(\d+)/release", lambda body, number: asdict(deals.release(number))),
]

one_at_a_time = threading.Lock()


def route(method: str, path: str, body: Json) -> Json:
    for verb, pattern, action in ROUTES:
        if verb == method and (match := re.fullmatch(pattern, path)):
            with one_at_a_time:
                return action(body, *match.groups())
    raise Refusal(404, f"there is no {method} {path}")


class Handler(BaseHTTPRequestHandler):
    def answer(self) -> None:
        try:
            status, reply = 200, route(self.command, self.path, self.read_body())
        except Refusal as refusal:
            status, reply = refusal.status, {"error": refusal.reason}
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def read_body(self) -> Json:
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        except ValueError:
            body = None
        if not isinstance(body, dict):
            raise Refusal(400, "the body must be a JSON object")
        return body

    do_GET = do_POST = answer


class Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve the market.")
    parser.add_argument("--port", type=int, default=8000)
    Server(("127.0.0.1", parser.parse_args().port), Handler).serve_forever()
