"""Importing this does once what each forked CLI would do for itself: import, build models and compile patterns."""

import pkgutil
from importlib import import_module

from pydantic import BaseModel

import loopd
from loopd.redaction import Redactor, secret_values

# Probes run in other processes, and the rest are imported for a few tests only, but would slow every fork.
APART = ("loopd.probes", "loopd.demo.market", "loopd.__main__", "loopd.dashboard", "loopd.cli.ui", "loopd.cli.mcp")
APART += ("loopd.cli.watch", "loopd.daemon", "loopd.agents.mcp", "loopd.fixers.llm.anthropic")


def subclasses(kind):
    return [each for child in kind.__subclasses__() for each in (child, *subclasses(child))]


for module in pkgutil.walk_packages(loopd.__path__, "loopd."):
    if not module.name.startswith(APART):
        import_module(module.name)
for model in subclasses(BaseModel):
    if model.__module__.startswith("loopd."):
        model.model_rebuild()
secret_values({"A_TOKEN": "postgresql://a:b@c/d?password=e", "B_TOKEN": "abc123def456"}, {})
Redactor().body('{"token": "a", "url": "http://a:b@c?password=d"}\nAuthorization: Bearer e; Cookie: key=f')
