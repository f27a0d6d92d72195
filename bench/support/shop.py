"""A small service with two invariants, and one fault to commit to it."""

from bench.support.commands import DATA
from bench.support.project import Project

GOOD = "    return price * quantity + shipping_fee(quantity)"
BAD = GOOD.replace("+", "-")
FIX = {"file": "shop.py", "old_string": BAD, "new_string": GOOD, "commit_message": "Add shipping to the total"}


def open_shop(project: Project) -> None:
    project.copy_in(DATA / "shop")
    project.write(".gitignore", "__pycache__/\n.pytest_cache/\n")
    project.configure(target={"start": "python app.py", "ready": "/health"})


def break_total(project: Project) -> None:
    project.replace("shop.py", GOOD, BAD)
    project.git("commit", "--quiet", "--message", "Rework the total", "--", "shop.py")
