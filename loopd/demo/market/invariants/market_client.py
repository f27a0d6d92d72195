"""Calls to the running market."""

import os

import httpx

client = httpx.Client(base_url=os.environ["TARGET_URL"], trust_env=False)


def post_deal(**request):
    return client.post("/deals", json=request).raise_for_status().json()


def advance(deal, *steps):
    for step in steps:
        deal = client.post(f"/deals/{deal['id']}/{step}").raise_for_status().json()
    return deal


def stored(deal):
    return client.get(f"/deals/{deal['id']}").raise_for_status().json()


def balance(party):
    return client.get("/balances").raise_for_status().json().get(party, 0)
