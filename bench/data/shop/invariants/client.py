import json
import os

import requests


def call(route, **arguments):
    query = {name: json.dumps(value) for name, value in arguments.items()}
    response = requests.get(f"{os.environ['TARGET_URL']}/{route}", params=query)
    response.raise_for_status()
    return response.json()["value"]
