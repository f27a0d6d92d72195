import pytest

from loopd.config.schema import GateConfig
from loopd.patch.gate import Gate, Tree
from loopd.patch.protected import Protection
from loopd.patch.values import Edit, Patch, Refused


class Bench:
    """A folder of files, and a gate in front of it."""

    def __init__(self, root):
        self.root = root
        self.files = set()
        self.test_text = ""
        self.events = []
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
        return Tree(self.root, frozenset(self.files), frozenset(["vendor/lib"]), protection, self.test_text)

    def check(self, *edits, **options):
        return self.gate.check(Patch(tuple(Edit(*edit) for edit in edits), "Mend it", ""), self.tree, **options)

    def refusal(self, *edits, **options):
        with pytest.raises(Refused) as caught:
            self.check(*edits, **options)
        return caught.value


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path / "my projects" / "shop")
