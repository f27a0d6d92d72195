"""A failing shop as a Case, and a Model to put it to."""

from dataclasses import replace

from loopd.budget import Budget
from loopd.config.schema import BudgetConfig, Config
from loopd.fixers.llm.model import Model
from loopd.fixers.llm.presets import resolve
from loopd.fixers.provider import Case
from loopd.locate.bundle import Bundle, Excerpt, Suspect
from loopd.locate.sources import Sources
from loopd.patch.values import Edit, Refused
from loopd.redaction import Redactor
from loopd.results import Result
from loopd.state.events import ProviderTried
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, INVARIANTS, SHOP, TOTAL
from tests.support.provider import Raw, patch

SECRET = "hunter2-Zq81xw"
BROKEN_SHOP = SHOP.replace(GOOD_TOTAL, BAD_TOTAL)
GOOD = patch("shop.py", BAD_TOTAL, GOOD_TOTAL)
GOOD_EDIT = Edit("shop.py", BAD_TOTAL, GOOD_TOTAL)
TOO_SHORT = patch("shop.py", "- shipping_fee", "+ shipping_fee")
FAILURE = Result(TOTAL, "failed", "assert 9 == 19")


def suspect(file, text, lines=(), start_line=1):
    return Suspect(file, start_line, start_line + len(text.splitlines()) - 1, text, "it ran", lines)


BUNDLE = Bundle(
    failures=(FAILURE,),
    tests=(Excerpt("invariants/test_shop.py", 4, 5, "\n".join(INVARIANTS.splitlines()[3:5])),),
    suspects=(suspect("shop.py", BROKEN_SHOP, lines=(6,)),),
)


def error(status, message="Something is wrong", headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


def endpoint(server, kind="openai", name="p", environ=None, **table):
    tables = {name: {**server.table(kind), **table}}
    config = Config.model_validate({"fixer": {"order": [name]}, "providers": tables})
    return resolve(config, environ or {}, {})[0]


def schema_of(request):
    if "response_format" in request.body:
        return request.body["response_format"]["json_schema"]["schema"]
    return request.body.get("output_config", {}).get("format", {}).get("schema")


class Rig:
    def __init__(self, root):
        self.root = root
        self.files = set()
        self.bundle = BUNDLE
        self.redactor = Redactor([SECRET])
        self.budget = Budget(BudgetConfig())
        self.events = []
        self.checked = []
        self.tests = set()
        self.trial = None
        self.write("shop.py", BROKEN_SHOP)

    def write(self, file, text, shown=True):
        (self.root / file).parent.mkdir(parents=True, exist_ok=True)
        (self.root / file).write_text(text)
        if shown:
            self.files.add(file)

    def change(self, **fields):
        self.bundle = replace(self.bundle, **fields)

    def check(self, patch):
        """Stands in for the gate, with one of its rules."""
        self.checked.append(patch)
        if any(len(edit.old_string) < 40 for edit in patch.edits):
            raise Refused("anchor", "old_string is too short", f"Nearest lines:\n{BAD_TOTAL}  # {SECRET}")
        return {edit.file: edit.new_string.encode() for edit in patch.edits}

    @property
    def case(self):
        sources = Sources(self.root, self.files)
        return Case(self.bundle, sources, self.check, self.check, tests=frozenset(self.tests), trial=self.trial)

    def model(self, server, kind="openai", **options):
        return Model(endpoint(server, kind, **options), self.redactor, self.budget, self.events.append)

    def propose(self, server, kind="openai", **options):
        return self.model(server, kind, **options).propose(self.case)

    @property
    def tries(self):
        return [event for event in self.events if isinstance(event, ProviderTried)]

    @property
    def results(self):
        return [event.result for event in self.tries]
