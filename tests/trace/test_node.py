import base64
import json
import os
import signal
import subprocess

import pytest

from loopd.trace import tracer

LOGIC = """\
// Offsets count UTF-16 units: \U0001f6d2\U0001f6d2\U0001f6d2\U0001f6d2\U0001f6d2\U0001f6d2\U0001f6d2\U0001f6d2
async function answer(path) {
  await null;
  if (path.startsWith("/a")) {
    return "a"; // mark:a
  }
  if (path.startsWith("/b")) {
    return "b"; // mark:b
  }
  if (path === "/die") {
    process.exit(1); // mark:die
  }
  return "ok";
}
"""
LISTEN = """
fs.readFileSync("rates.json");
http.createServer(async (request, response) => response.end(await answer(request.url)))
  .listen(process.env.PORT, "127.0.0.1");
"""
REQUIRES = 'const fs = require("fs"), http = require("http"), { answer } = require("%s");'
EXPORTS = "module.exports = { answer };\n"


def serve(bench, module="./logic.js"):
    bench.write("logic.js", LOGIC + EXPORTS)
    bench.write("rates.json", "{}")
    bench.write("app.js", REQUIRES % module + LISTEN)


def assert_told_apart(bench, file):
    coverage = bench.visit("/a", "/b", "/a-again")
    marks = {name: bench.marks(coverage, name, file) for name in coverage.lines}
    assert marks == {"/a": {"a"}, "/b": {"b"}, "/a-again": {"a"}}
    assert [(each.file, each.result) for each in coverage.returns["/b"] if each.function == "answer"] == [(file, '"b"')]
    assert {file, "rates.json"} <= coverage.loaded
    assert (coverage.strays, coverage.note) == (frozenset(), "")


def test_commonjs_through_npm(bench, node):
    serve(bench)
    bench.write("package.json", '{"scripts": {"start": "node app.js"}}')
    bench.start("npm", "start")
    assert_told_apart(bench, "logic.js")


def test_es_modules(bench, node):
    bench.write("logic.mjs", (LOGIC + "export { answer };\n").replace("\n", "\r\n"))
    bench.write("rates.json", "{}")
    bench.write(
        "app.mjs", 'import fs from "fs"; import http from "http"; import { answer } from "./logic.mjs";' + LISTEN
    )
    bench.start(node, "app.mjs")
    assert_told_apart(bench, "logic.mjs")


def test_cluster_workers(bench, node):
    serve(bench)
    bench.write("main.js", 'const c = require("cluster"); c.isPrimary ? [c.fork(), c.fork()] : require("./app.js");')
    bench.start(node, "main.js")
    assert_told_apart(bench, "logic.js")


@pytest.mark.parametrize("where", ["beside", "inline", "loader"])
def test_source_maps(bench, node, where):
    """The compiler here drops the first two lines."""
    serve(bench, "./src/logic.ts" if where == "loader" else "./dist/logic.js")
    bench.write("src/logic.ts", "type A = 1;\ntype B = 2;\n" + LOGIC)
    mappings = ";".join(["AAEA", *["AACA"] * (LOGIC.count("\n") - 1)])
    source_map = json.dumps({"version": 3, "sources": ["../src/logic.ts"], "names": [], "mappings": mappings})
    inline = "data:application/json;base64," + base64.b64encode(source_map.encode()).decode()
    bench.write("dist/logic.js.map", source_map)
    bench.write(
        "dist/logic.js", f"{LOGIC}{EXPORTS}//# sourceMappingURL={'logic.js.map' if where == 'beside' else inline}"
    )
    loader = 'require.extensions[".ts"] = (m, f) => m._compile(require("fs").readFileSync("dist/logic.js", "utf8"), f);'
    bench.write("loader.js", loader)
    bench.start(node, "-r", "./loader.js", "app.js")
    assert_told_apart(bench, "src/logic.ts")


def test_nodes_own_type_stripping(bench, node):
    if subprocess.run([node, "--experimental-strip-types", "-e", ""], capture_output=True).returncode:
        pytest.skip("needs Node 22.6")
    serve(bench, "./logic.ts")
    bench.write("logic.ts", LOGIC.replace("answer(path)", "answer(path: string)") + EXPORTS)
    bench.start(node, "--experimental-strip-types", "app.js")
    assert_told_apart(bench, "logic.ts")


def test_values_are_recorded_only_while_they_are_wanted(bench, node):
    serve(bench)
    bench.start(node, "app.js")
    for path, values in (("/a", False), ("/b", True), ("/a-again", False), ("/b-again", True)):
        coverage = bench.visit(path, values=values)
    assert coverage.returns.keys() == {"/b", "/b-again"}


def test_a_service_that_exits_reports_first(bench, node):
    serve(bench)
    bench.start(node, "app.js")
    assert bench.marks(bench.visit("/a", "/die"), "/die", "logic.js") == {"die"}


def test_a_stuck_service_is_waited_for_once(bench, node, monkeypatch):
    serve(bench)
    bench.start(node, "app.js")
    bench.visit("/a")
    os.kill(bench.child.pid, signal.SIGSTOP)
    monkeypatch.setattr(tracer, "ANSWER_SECONDS", 0.05)
    bench.tracer.switch("stuck")
    bench.tracer.switch(None)
    monkeypatch.setattr(tracer, "ANSWER_SECONDS", 3600)
    assert bench.marks(bench.tracer.collect(), "/a", "logic.js") == {"a"}
    os.kill(bench.child.pid, signal.SIGCONT)


def test_the_probe_is_silent_keeps_nothing_alive_and_keeps_the_users_options(bench, node):
    bench.write("once.js", "console.log(process.title);")
    bench.env["NODE_OPTIONS"] = "--title=theirs"
    ran = bench.run(node, "once.js")
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "theirs\n", "")


def test_a_workspace_package_linked_to_the_users_tree_is_a_stray(bench, node):
    bench.write("packages/price/index.js", "module.exports = 1;")
    bench.write("node_modules/library/index.js", "module.exports = 2;", [bench.tree])
    (bench.tree / "node_modules/price").symlink_to("../packages/price")
    (bench.worktree / "node_modules").symlink_to(bench.tree / "node_modules")
    bench.write("app.js", 'require("price"); require("library");')
    assert bench.run(node, "app.js").returncode == 0
    coverage = bench.tracer.collect()
    assert (coverage.strays, coverage.loaded) == ({"packages/price/index.js"}, {"app.js"})
