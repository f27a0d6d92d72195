import os
from urllib.request import urlopen


def test_total():
    assert urlopen(os.environ["TARGET_URL"]).read() == b"19"
