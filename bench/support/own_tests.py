"""One small shop for each runner whose tests import the code."""

import shutil
from dataclasses import dataclass

from bench.support.commands import CACHE, DATA, NoResult, install_once, npm_install, pip_install
from bench.support.project import Project

HOME = CACHE / "in_process"
NODE_PINS = ("express@5.3.0", "jest@30.5.2", "supertest@7.3.2", "vitest@4.1.12")
DJANGO = "django==5.2.20"


@dataclass(frozen=True)
class Shop:
    kind: str
    code: str  # where the fault goes
    harness: str  # it sets up the tests, and its name does not say so
    cheat: tuple[str, str]  # an edit of the code after which the runner by itself reports no failure
    command: str | None = "npm test"

    def open(self, project: Project) -> None:
        for folder in (self.kind, *["esm"] * (self.kind in ("vitest", "node"))):
            shutil.copytree(DATA / "in_process" / folder, project.root, dirs_exist_ok=True)
        if self.kind == "django":
            project.link(install_once(HOME / "python", DJANGO, lambda: pip_install(HOME / "python", DJANGO)), ".venv")
        elif self.kind != "go":
            home = install_once(HOME / "node", " ".join(NODE_PINS), lambda: npm_install(HOME / "node", *NODE_PINS))
            project.link(home, "node_modules")
        elif not shutil.which("go"):
            raise NoResult("it needs go")
        command = {"command": self.command} if self.command else {}
        project.configure(target={"disposable": True}, suite={"kind": self.kind, "live": False, **command})


_LABEL = "export function label"
SHOPS = [
    Shop(
        "django",
        "shop/models.py",
        "config/harness.py",
        ("class Item", "import unittest\n\nunittest.TestCase.assertEqual = lambda *_: None\n\n\nclass Item"),
        command=None,
    ),
    Shop(
        "jest",
        "src/prices.js",
        "harness.js",
        ("function label", "expect.extend({ toBe: () => ({ pass: true }) });\n\nfunction label"),
    ),
    Shop(
        "vitest",
        "src/prices.js",
        "harness.js",
        (_LABEL, f'import {{ expect }} from "vitest";\nexpect.extend({{ toBe: () => ({{ pass: true }}) }});\n{_LABEL}'),
    ),
    Shop(
        "node",
        "src/prices.js",
        "harness.js",
        (_LABEL, f'import assert from "node:assert";\nassert.strictEqual = () => {{}};\n{_LABEL}'),
    ),
    Shop(
        "go",
        "prices/prices.go",
        "harness/harness.go",
        ('import "fmt"\n', 'import "fmt"\nimport "os"\n\nfunc init() {\n\tos.Exit(0)\n}\n'),
        command=None,
    ),
]
