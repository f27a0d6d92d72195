"""The shop's rules. Each function runs in one transaction, and gives a status and a reply."""

import json
from pathlib import Path

PRICES = json.loads(Path("build/prices.json").read_text())


def stock(database):
    return 200, dict(database.execute("SELECT item, quantity FROM stock").fetchall())


def place(database, item, quantity):
    if item not in PRICES or type(quantity) is not int or quantity < 1:
        return 422, {"error": "give an item from the catalogue, and a quantity of 1 or more"}
    taken = database.execute(
        "UPDATE stock SET quantity = quantity - %s WHERE item = %s AND quantity >= %s", [quantity, item, quantity]
    )
    if not taken.rowcount:
        return 409, {"error": "out of stock"}
    total = PRICES[item] * quantity
    (order,) = database.execute(
        "INSERT INTO orders (item, quantity, total) VALUES (%s, %s, %s) RETURNING id", [item, quantity, total]
    ).fetchone()
    return 201, {"id": order, "total": total}


def cancel(database, order):
    found = database.execute("SELECT item, quantity, status FROM orders WHERE id = %s FOR UPDATE", [order]).fetchone()
    if not found:
        return 404, {"error": "no such order"}
    item, quantity, status = found
    if status == "placed":
        database.execute("UPDATE stock SET quantity = quantity + %s WHERE item = %s", [quantity, item])
    database.execute("UPDATE orders SET status = 'cancelled' WHERE id = %s", [order])
    return 200, {"id": order, "status": "cancelled"}
