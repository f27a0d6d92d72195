"""A small shop whose replies are full of noise: tokens, ids, times, random order and random choices."""

import hashlib
import json
import os
import random
import secrets
import time
import traceback
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

PRICES = {"tea": 300, "jam": 450, "oats": 200}
FREE_FROM = 5000
SHARD = random.choice(["east", "west"])
forms, sessions, orders = set(), {}, {}


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def login_page(request):
    token = secrets.token_urlsafe(18)
    forms.add(token)
    banner = "<p>Tell a friend!</p>\n" * random.randrange(2)
    return 200, f'<h1>Sign in</h1>\n{banner}<input name="csrf" value="{token}" size="20">\n<p>It is {now()}</p>'


def login(request):
    form = dict(parse_qsl(request.body.decode()))
    if form.get("csrf") not in forms or form.get("password") != "tulip":
        return 403, {"error": "forbidden"}
    session = secrets.token_hex(16)
    sessions[session] = form.get("user")
    return (
        200,
        {"user": form.get("user"), "expires": int(time.time()) + 3600},
        {"Set-Cookie": f"sid={session}; HttpOnly"},
    )


def products(request):
    listed = [{"sku": sku, "price": price, "view": str(uuid.uuid4())} for sku, price in PRICES.items()]
    random.shuffle(listed)
    return 200, {"products": listed, "layout": random.choice(["grid", "list"]), "shard": SHARD}


def shipping(request):
    total = int(request.query["total"])
    fee = 0 if total >= FREE_FROM else 499
    return 200, {"price": fee, "quoted": now(), "carrier": random.choice(["van", "bike"])}


def create_order(request):
    wanted = json.loads(request.body)
    if wanted["quantity"] < 1:
        return 422, {"error": "order at least one"}
    number = str(uuid.uuid4())
    total = PRICES[wanted["sku"]] * wanted["quantity"]
    orders[number] = {"id": number, "total": total, "state": "open", "created": now()}
    return 201, orders[number], {"Location": f"http://{request.headers['Host']}/orders/{number}"}


def pay(order):
    if order["state"] == "paid":
        return 409, {"error": "it is paid already"}
    order["state"] = "paid"
    return 200, order


def route(request):
    _, first, *rest = request.route.split("/")
    public = {"GET login": login_page, "POST login": login, "GET products": products, "GET shipping": shipping}
    if action := public.get(f"{request.command} {first}"):
        return action(request)
    if first != "orders":
        return 404, {"error": "there is no such page"}
    if request.headers.get("Cookie", "").removeprefix("sid=") not in sessions:
        return 401, {"error": "sign in first"}
    if request.command == "POST" and not rest:
        return create_order(request)
    order = orders.get(rest[0]) if rest else None
    if order is None:
        return 404, {"error": "there is no such order"}
    return pay(order) if request.command == "POST" else (200, order)


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        self.route, self.query = url.path, dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, reply, *more = route(self)
        except Exception:
            status, reply, more = 500, traceback.format_exc(), []
        data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        headers = {"Content-Length": len(data), "ETag": hashlib.md5(data).hexdigest(), "X-Request-Id": uuid.uuid4()}
        self.send_response(status)
        for name, value in (headers | dict(*more)).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass

    do_GET = do_POST = answer


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
