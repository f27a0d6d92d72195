"""Calls to the running market."""

import os

import httpx

URL = os.environ["TARGET_URL"]
# Certificates are slow to load, and plain HTTP needs none.
client = httpx.Client(base_url=URL, trust_env=False, verify=URL.startswith("https:"))


def post_deal(**request):
    return client.post("/deals", json=request).raise_for_status().json()


def advance(deal, *steps):
    for step in steps:
        deal = client.post(f"/deals/{deal['id']}/{step}").raise_for_status().json()
    return deal


def stored(deal):
    return client.get(f"/deals/{deal['id']}").raise_for_status().json()


def pay_out(deal):
    """Take a deal to its end. Give the seller that won it, and what that seller gained."""
    before = client.get("/balances").raise_for_status().json()
    advance(deal, "award", "deliver", "release")
    payee = stored(deal)["escrow"]["payee"]
    return payee, round(balance(payee) - before.get(payee, 0), 6)


def balance(party):
    return client.get("/balances").raise_for_status().json().get(party, 0)
