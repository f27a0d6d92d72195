"""Installs npm packages once, for all tests and all runs."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.examples import EXAMPLES

CACHE = Path(__file__).resolve().parents[2] / ".node_cache"
VITEST = json.loads((EXAMPLES / "tickets/package.json").read_text())["devDependencies"]  # one install serves both
PLAYWRIGHT = {"@playwright/test": "1.56.1"}


def node_modules(packages: dict[str, str]) -> Path:
    """A node_modules folder that holds these. Link to it, and do not change it."""
    if not shutil.which("npm"):
        pytest.skip("needs Node.js and npm")
    manifest = json.dumps({"private": True, "dependencies": packages}, sort_keys=True)
    folder = CACHE / hashlib.sha256(manifest.encode()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            (folder / "package.json").write_text(manifest)
            command = ["npm", "install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]
            done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=600)
            assert done.returncode == 0, os.fsdecode(done.stderr)
            (folder / "done").touch()
    return folder / "node_modules"
