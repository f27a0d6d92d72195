import os

import requests

URL = os.environ["TARGET_URL"]


def call(method, path, **options):
    with requests.Session() as session:
        session.trust_env = False
        return session.request(method, URL + path, allow_redirects=False, timeout=10, **options)


def get(path, **options):
    return call("GET", path, **options)
