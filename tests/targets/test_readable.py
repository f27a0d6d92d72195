"""A toolchain that PATH links to works in the sandbox."""

import os

import pytest

from loopd.system import sandbox


@pytest.mark.skipif(bool(sandbox.why_unavailable()), reason="this system has no sandbox")
def test_a_node_program_reads_the_packages_that_it_was_installed_with(shop, rig, monkeypatch):
    packages = shop.home / "tools/node_modules"
    shop.write(packages / "helper/index.js", "helper")
    shop.write(packages / "tool/bin/tool", f"#!/bin/sh\ncat {packages}/helper/index.js\n", executable=True)
    shop.write("../tools/notes", "private")
    (shop.home / "bin").mkdir()
    (shop.home / "bin/tool").symlink_to(packages / "tool/bin/tool")
    monkeypatch.setenv("PATH", f"{shop.home}/bin:{os.environ['PATH']}")
    run = rig()
    assert (run.run(run.unpatched, "tool").text, run.run(run.unpatched, "cat ~/tools/notes").ok) == ("helper", False)
