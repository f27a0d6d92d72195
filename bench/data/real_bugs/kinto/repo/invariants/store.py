import uuid

from client import call

ANN, BOB = ("ann", "tulip"), ("bob", "fern")


def send(method, path, user=ANN, headers=None, **body):
    return call(method, "/v1" + path, json=body or None, auth=user, headers=headers)


def bucket():
    path = f"/buckets/b{uuid.uuid4().hex}"
    assert send("PUT", path).status_code == 201
    return path


def collection(**records):
    """Make a collection of these records, by their ids."""
    path = bucket() + "/collections/things"
    assert send("PUT", path).status_code == 201
    for name, data in records.items():
        assert send("PUT", f"{path}/records/{name}", data=data).status_code == 201
    return path


def ids(path, user=ANN):
    answer = send("GET", path, user)
    assert answer.status_code == 200
    return [row["id"] for row in answer.json()["data"]]
