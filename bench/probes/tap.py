"""usage: tap.py FOLDER PORT COMMAND...

Start a service on another port, given as INNER in its command, and stand in front of it. What each connection sent
is appended to a file in the folder, one for each start.
"""

import os
import select
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

folder, port, *words = sys.argv[1:]
with socket.create_server(("127.0.0.1", 0)) as probe:
    inner = probe.getsockname()
subprocess.Popen([word.replace("INNER", str(inner[1])) for word in words], env={**os.environ, "PORT": str(inner[1])})
log = Path(folder, f"{port}.sent").open("a", buffering=1)  # noqa: SIM115


def relay(client):
    sent = b""
    with suppress(OSError), client, socket.create_connection(inner) as service:
        while data := (side := select.select([client, service], [], [])[0][0]).recv(65536):
            sent += data * (side is client)
            (service if side is client else client).sendall(data)
    log.write(sent.hex() + "\n")


while socket.socket().connect_ex(inner):
    time.sleep(0.02)
with socket.create_server(("127.0.0.1", int(port))) as listener:
    while True:
        threading.Thread(target=relay, args=(listener.accept()[0],)).start()
