import sys

import pytest

LOGIC = """\
import os

with open("rates.json") as stream:
    RATES = stream.read()  # mark:import


def step(number):
    return number + 1  # mark:step


def answer(path):
    if path.startswith("/a"):
        return "a"  # mark:a
    if path.startswith("/b"):
        return "b"  # mark:b
    if path.startswith("/hot"):
        total = 0
        for _ in range(50_000):
            total = step(total)
        return str(total)  # mark:after
    if path == "/die":
        os.kill(os.getpid(), 9)  # mark:die
    return "ok"
"""

SERVER = """\
import os
import socketserver
from http.server import BaseHTTPRequestHandler, HTTPServer

import logic


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = logic.answer(self.path).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)


class Server(MIXIN, HTTPServer):
    pass


Server(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""

ASYNCIO = """\
import asyncio
import os

import logic


async def work(queue):
    while True:
        path, writer = await queue.get()
        writer.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + logic.answer(path).encode())
        writer.close()


async def main():
    queue = asyncio.Queue()

    async def accept(reader, writer):
        request = await reader.readuntil(b"\\r\\n\\r\\n")
        await queue.put((request.split()[1].decode(), writer))

    server = await asyncio.start_server(accept, "127.0.0.1", int(os.environ["PORT"]))
    await work(queue)


asyncio.run(main())
"""

SERVERS = {
    "threads": SERVER.replace("MIXIN", "socketserver.ThreadingMixIn"),
    "forks": SERVER.replace("MIXIN", "socketserver.ForkingMixIn"),
    "asyncio": ASYNCIO,
}


def serve(bench, kind="threads"):
    bench.write("logic.py", LOGIC)
    bench.write("rates.json", "{}")
    bench.write("unused.json", "{}")
    bench.write("app.py", SERVERS[kind])


@pytest.mark.parametrize("kind", SERVERS)
def test_each_invariant_gets_its_own_lines(bench, python, kind):
    serve(bench, kind)
    bench.start(python, "app.py")
    coverage = bench.visit("/a", "/b", "/a-again")
    marks = {name: bench.marks(coverage, name, "logic.py") for name in coverage.lines}
    assert marks == {"/a": {"a"}, "/b": {"b"}, "/a-again": {"a"}}
    assert [each.result for each in coverage.returns["/b"] if each.function == "answer"] == ['"b"']
    assert coverage.loaded == {"app.py", "logic.py", "rates.json"}
    assert 4 in coverage.startup["logic.py"]
    assert (coverage.strays, coverage.note) == (frozenset(), "")


@pytest.mark.slow
def test_hot_code_loses_no_lines_and_a_killed_service_keeps_them(bench, python):
    serve(bench)
    bench.start(python, "app.py")
    coverage = bench.visit("/hot", "/hot-again", "/b", "/die")
    assert {"step", "after"} <= bench.marks(coverage, "/hot", "logic.py")
    assert {"step", "after"} <= bench.marks(coverage, "/hot-again", "logic.py")
    assert bench.marks(coverage, "/b", "logic.py") == {"b"}
    assert bench.marks(coverage, "/die", "logic.py") == {"die"}


def test_a_reloaders_child_is_traced(bench):
    serve(bench)
    bench.start(sys.executable, "-c", "import subprocess, sys; subprocess.run([sys.executable, 'app.py'])")
    assert bench.marks(bench.visit("/a"), "/a", "logic.py") == {"a"}


def test_what_runs_between_invariants_counts_for_none(bench):
    serve(bench)
    bench.start(sys.executable, "app.py")
    bench.visit("/a")
    bench.get("/hot")
    assert bench.marks(bench.visit("/b"), "/b", "logic.py") == {"b"}


def test_more_lines_than_one_segment_holds(bench):
    bench.write("long.py", "x = 1\n" * 15_000)
    bench.write("longer.py", "import long\n" + "x = 1\n" * 15_000)
    assert bench.run(sys.executable, "longer.py").returncode == 0
    startup = bench.tracer.collect().startup
    assert (len(startup["long.py"]), len(startup["longer.py"])) == (15_000, 15_001)


def test_a_service_that_closes_every_descriptor_is_unharmed(bench, python):
    program = "import os\nos.closerange(3, 200)\nwith open('out', 'w') as out:\n    out.write('mine')\n"
    bench.write("app.py", program)
    ran = bench.run(python, "app.py")
    assert (ran.returncode, ran.stderr, (bench.worktree / "out").read_text()) == (0, "", "mine")
    assert 4 in bench.tracer.collect().startup["app.py"]


def test_a_service_runs_untraced_when_loopd_has_gone(bench):
    bench.write("app.py", "print('fine')")
    bench.stack.close()
    ran = bench.run(sys.executable, "app.py")
    assert (ran.stdout, ran.stderr) == ("fine\n", "")


def test_code_run_from_the_users_tree_is_a_stray(bench):
    bench.write("app.py", "import generated, sys\nsys.path.append('linked')\nimport tool")
    bench.write("generated.py", "x = 1", [bench.tree])
    bench.write("linked/tool.py", "x = 1", [bench.tree])
    (bench.worktree / "linked").symlink_to(bench.tree / "linked")
    assert bench.run(sys.executable, bench.tree / "app.py").returncode == 0
    assert bench.tracer.collect().strays == {"app.py"}


def test_another_language_gets_a_note(bench):
    bench.run("sh", "-c", "true")
    bench.tracer.switch("*")
    coverage = bench.tracer.collect()
    assert not coverage.lines
    assert "another language" in coverage.note
