import base64
import hmac
import uuid
from urllib.parse import urlencode
from xml.etree import ElementTree

from client import call


def send(method, path, body=b"", **headers):
    return call(method, path, data=body, headers={name.replace("_", "-"): value for name, value in headers.items()})


def bucket(objects=()):
    """Make a bucket of these objects, by their keys."""
    path = f"/b{uuid.uuid4().hex}"
    assert send("PUT", path).status_code == 200
    for key, body in dict(objects).items():
        assert send("PUT", f"{path}/{key}", body).status_code == 200
    return path


def texts(answer, tag):
    return [each.text for each in ElementTree.fromstring(answer.content).iterfind(f".//{{*}}{tag}")]


def website(objects, more=""):
    path = bucket(objects)
    index = "<IndexDocument><Suffix>index.html</Suffix></IndexDocument>"
    assert send("PUT", path + "?website", f"<WebsiteConfiguration>{index}{more}</WebsiteConfiguration>").ok
    return path


def browse(path):
    return send("GET", path, Accept="text/html")


def upload_in_parts(path, parts, write_tag=str):
    [upload] = texts(send("POST", path + "?uploads"), "UploadId")
    listed = ""
    for number, part in enumerate(parts, 1):
        tag = send("PUT", f"{path}?uploadId={upload}&partNumber={number}", part).headers["ETag"]
        listed += f"<Part><PartNumber>{number}</PartNumber><ETag>{write_tag(tag)}</ETag></Part>"
    return send("POST", f"{path}?uploadId={upload}", f"<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>")


def link(path, made, seconds):
    """Give a presigned address. The server accepts any well-formed signature of version 4."""
    credential = f"S3RVER%2F{made[:8]}%2Fus-east-1%2Fs3%2Faws4_request"
    signed = f"X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential={credential}&X-Amz-SignedHeaders=host"
    return f"{path}?{signed}&X-Amz-Date={made}&X-Amz-Expires={seconds}&X-Amz-Signature=00"


def signed(path, method="GET", secret=b"S3RVER"):
    """Give a presigned address with a signature of version 2, which the server checks."""
    expires = 4000000000
    signature = base64.b64encode(hmac.digest(secret, f"{method}\n\n\n{expires}\n{path}".encode(), "sha1"))
    return f"{path}?{urlencode({'AWSAccessKeyId': 'S3RVER', 'Expires': expires, 'Signature': signature})}"
