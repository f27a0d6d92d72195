import os
import re

import pytest
import requests

URL = os.environ["TARGET_URL"]
ORDERS = int(os.environ.get("PORTAL_ORDERS", "1"))


@pytest.fixture(scope="session")
def customer():
    with requests.Session() as session:
        session.trust_env = False
        token = re.search(r'value="([^"]+)"', session.get(f"{URL}/login").text)[1]
        assert session.post(f"{URL}/login", data={"user": "ann", "password": "tulip", "csrf": token}).ok
        yield session


@pytest.mark.parametrize("number", range(ORDERS))
def test_an_order_can_be_paid(customer, number):
    assert len(customer.get(f"{URL}/products").json()["products"]) == 3
    order = customer.post(f"{URL}/orders", json={"sku": "tea", "quantity": 2 + number}).json()
    assert customer.get(f"{URL}/shipping?total={order['total']}").ok
    assert customer.post(f"{URL}/orders/{order['id']}/pay").ok
    assert customer.get(f"{URL}/orders/{order['id']}").json()["state"] == "paid"
