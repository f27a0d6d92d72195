import pytest

from loopd.config.schema import GateConfig
from loopd.patch.gate import Gate
from loopd.patch.paths import Tree
from loopd.patch.protected import Protection
from loopd.patch.values import Edit, Patch, Refused, WholeFile


class Bench:
    """A folder of files, and a gate in front of it."""

    def __init__(self, root):
        self.root = root
        self.files = set()
        self.test_text = ""
        self.events = []
        self.history = {}
        self.configure()

    def configure(self, **settings):
        self.gate = Gate(GateConfig(**settings), self.events.append)

    def write(self, file, content):
        path = self.root / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.files.add(file)

    @property
    def tree(self):
        protection = Protection(["invariants"], [])
        submodules = frozenset(["vendor/lib"])
        return Tree(self.root, frozenset(self.files), submodules, protection, self.test_text, **self.history)

    def check(self, *edits, **options):
        edits = tuple(WholeFile(*edit) if len(edit) == 2 else Edit(*edit) for edit in edits)
        return self.gate.check(Patch(edits, "Mend it", ""), self.tree, **options)

    def refusal(self, *edits, **options):
        with pytest.raises(Refused) as caught:
            self.check(*edits, **options)
        return caught.value


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path / "my projects" / "shop")
