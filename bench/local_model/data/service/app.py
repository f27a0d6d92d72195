import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import catalogue
import fines
import loans

ROUTES = {
    "/fine": fines.fine,
    "/balance": fines.balance,
    "/deposit": fines.deposit,
    "/due": loans.due_day,
    "/may-borrow": loans.may_borrow,
    "/available": loans.available,
    "/search": catalogue.search,
    "/page": catalogue.page,
    "/newest": catalogue.newest,
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        arguments = {name: json.loads(value) for name, value in parse_qsl(url.query)}
        body = json.dumps(ROUTES.get(url.path, dict)(**arguments)).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
