"""What Go is told. Nothing is compiled, and a script stands in for `go env`."""

import json

import pytest

from loopd.system import sandbox
from loopd.targets.target import Code

SHOW = 'echo "$GOFLAGS"'


def with_go(shop, target, **settings):
    settings = {
        "GOCACHE": str(shop.home / "cache"),
        "GOFLAGS": "-mod=mod",
        "GOMODCACHE": str(shop.home / "modules"),
        "GOROOT": "/usr/lib/go",
        "GOVERSION": "go1.20.3",
        **settings,
    }
    script = f"#!/bin/sh\necho $1 >> ~/log/go\necho '{json.dumps(settings)}'\n"
    tools = shop.write(str(shop.home / "bin/go"), script, executable=True).parent
    (shop.home / "log").mkdir()
    shop.write("go.mod", "module shop\n")
    shop.configure(target={"env": {"PATH": f"{tools}:{shop.env['PATH']}"}, "writable": ["~/log"], **target})
    shop.commit()


def test_traced_and_untraced_builds_are_kept_apart(shop, rig):
    with_go(shop, {"build": f"{SHOW} > out; echo build >> ~/log/go"})
    run = rig()
    traced = Code(run.unpatched.commit, traced=True)
    built = [run.run(code, "cat out").text for code in (run.unpatched, traced, run.unpatched, traced)]
    assert built[0] == built[2] == ""
    assert built[1] == built[3]
    assert built[1].startswith('-mod=mod -cover -covermode=atomic "-overlay=')
    assert (shop.home / "log/go").read_text().split() == ["env", "build", "build"]


@pytest.mark.skipif(bool(sandbox.why_unavailable()), reason="needs Landlock")
def test_the_sandbox_has_a_cache_that_is_filled_once_and_a_suite_that_is_not_traced(shop, rig):
    with_go(shop, {"start": "go run ."})
    run = rig()
    assert run.run(run.unpatched, "mkdir $GOCACHE && echo kept > $GOCACHE/entry").ok
    assert run.run(run.unpatched, "cat $GOCACHE/entry").text == "kept"
    assert (shop.home / "log/go").read_text().split() == ["env", "list"]
    with run.target.prepared(Code(run.unpatched.commit, traced=True)) as environment:
        assert {"GOCACHE", "GOFLAGS"} & environment.client_variables.keys() == {"GOCACHE"}


@pytest.mark.parametrize("settings", [{"GOVERSION": "go1.19.8"}, {"GOFLAGS": "-overlay=mine.json"}])
def test_a_go_that_cannot_be_traced_builds_as_usual(shop, rig, settings):
    with_go(shop, {}, **settings)
    run = rig()
    assert run.run(Code(run.unpatched.commit, traced=True), SHOW).text == ""
