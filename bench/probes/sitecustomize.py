"""Trace a Python service. Each connection to coverage.sock gets the lines that have run since the last."""

import json
import os
import socket
import sys
import threading

ROOT = os.getcwd() + os.sep
ran = set()


def on_line(frame, event, _):
    if event == "line":
        ran.add((frame.f_code.co_filename, frame.f_lineno))
    return on_line


def on_call(frame, *_):
    file = frame.f_code.co_filename
    return on_line if file.startswith(ROOT) and not file.startswith(ROOT + ".venv") else None


def answer(server):
    while True:
        with server.accept()[0] as connection:
            files = {}
            while ran:
                file, line = ran.pop()
                files.setdefault(file.removeprefix(ROOT), []).append(line)
            connection.sendall(json.dumps(files).encode())


if os.environ.pop("BENCH_TRACE", None):
    listener = socket.create_server("coverage.sock", family=socket.AF_UNIX)
    threading.Thread(target=answer, args=(listener,), daemon=True).start()
    threading.settrace(on_call)
    sys.settrace(on_call)
