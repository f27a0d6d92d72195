"""Finds the sites in a file, by its language."""

from pathlib import PurePosixPath

from loopd.fixers.search.syntax import config, python
from loopd.fixers.search.syntax.sites import Language, Site

SCRIPTS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
CONFIGS = (".json", ".toml", ".yaml", ".yml", ".ini", ".cfg")


def parse(file: str, text: str) -> tuple[Language, list[Site]]:
    """There are no sites in a file of another language, or one that does not parse."""
    suffix = PurePosixPath(file).suffix.lower()
    if suffix == ".py":
        return "python", python.find_sites(text)
    if suffix in SCRIPTS:
        from loopd.fixers.search.syntax import script  # tree-sitter is slow to import

        return "script", script.find_sites(text, suffix)
    return "config", config.find_sites(text, suffix) if suffix in CONFIGS else []
