"""GET /NAME?x=1 answers {"value": shop.NAME(x=1)}."""

import json
import os
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import shop


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        status, value = 200, "ok"
        try:
            if url.path != "/health":
                value = getattr(shop, url.path[1:])(**{k: json.loads(v) for k, v in parse_qsl(url.query)})
        except Exception:
            traceback.print_exc()
            status, value = 500, "internal error"
        body = json.dumps({"value": value}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
