import shutil
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def copy_example(project, name):
    shutil.copytree(EXAMPLES / name, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules"))
    return project.commit("Copy the example")
