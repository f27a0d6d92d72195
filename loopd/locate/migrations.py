"""Show a reader what it takes to write the next migration: the folder's names, and the latest one."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from loopd.languages import role_of
from loopd.locate.bundle import Bundle, Migrations
from loopd.locate.symbols import Symbols
from loopd.patch.protected import lists_migrations, migration_folder
from loopd.text import count

FOLDERS_SHOWN = 2
NAMES_SHOWN = 12
LINES_SHOWN = 60
SUSPECTS_ASKED = 3
_ABOUT_THE_SCHEMA = re.compile(r"(?i)column|\btable\b|\brelation\b|constraint|migrat|sql")
_REVISION = re.compile(r"""(?m)^revision\b.*=\s*["']([^"']+)""")
_QUOTED = re.compile(r"""(?<=["'])[\w.-]+(?=["'])""")


def with_migrations(bundle: Bundle, symbols: Symbols, files: Collection[str], changed: Collection[str]) -> Bundle:
    """Show the folders nearest to the change if the failure may be the schema's, and otherwise only name them."""
    folders = defaultdict(list)
    for file in sorted(files, key=_in_natural_order):
        folders[migration_folder(file) or ""].append(file)
    if not folders:
        return bundle
    near = [*changed, *(each.file for each in bundle.suspects[:SUSPECTS_ASKED])]

    def nearness(folder: str) -> list[int]:
        parents = set(PurePosixPath(folder, "_").parents)

        def shared(file: str) -> int:
            return len(parents.intersection(PurePosixPath(file).parents))

        return [max(map(shared, some), default=0) for some in (changed, near)]

    ranked = sorted(folders, key=nearness, reverse=True)
    chosen = []
    if any(file in files for file in changed) or _ABOUT_THE_SCHEMA.search(_evidence(bundle)):
        chosen = [each for each in ranked[:FOLDERS_SHOWN] if nearness(each)[0] == nearness(ranked[0])[0]]
    left_out = bundle.left_out
    if others := [f"{each or '.'}/" for each in ranked if each not in chosen]:
        more = f", and in {count(len(others) - 3, 'more folder')}" if len(others) > 3 else ""
        left_out += (f"The migrations in {', '.join(others[:3])}{more}",)
    return replace(bundle, migrations=tuple(_shown(folders[each], symbols) for each in chosen), left_out=left_out)


def latest(texts: Mapping[str, str]) -> str:
    """Pick the last by name, among those that no other names as the one before it. Alembic's names have no order."""
    quoted = {file: set(_QUOTED.findall(text)) for file, text in texts.items()}
    ids = {
        file: found[1] if (found := _REVISION.search(text)) else PurePosixPath(file).stem
        for file, text in texts.items()
    }
    followed = {word for file, words in quoted.items() for word in words - {ids[file]}}

    def order(file: str) -> tuple[object, ...]:
        has_number = re.search(r"\d", file.removeprefix(migration_folder(file) or ""))
        is_a_step = bool(has_number or _REVISION.search(texts[file]))  # and not, say, the folder's __init__.py
        return is_a_step, role_of(file) != "data", ids[file] not in followed, _in_natural_order(file)

    return max(texts, key=order)


def _shown(files: list[str], symbols: Symbols) -> Migrations:
    files = sorted(files, key=lists_migrations)
    last = latest({file: symbols.text(file) or "" for file in files})
    names = [*(file for file in files if file != last), last][-NAMES_SHOWN:]
    return Migrations(
        tuple(names), len(files) - len(names), symbols.passage(last, 1, LINES_SHOWN, "the latest migration")
    )


def _evidence(bundle: Bundle) -> str:
    said = [text for each in bundle.failures for text in (each.message, each.log, each.detail)]
    said += [call.response_body for each in bundle.failures for call in each.exchanges if (call.status or 0) >= 400]
    return "\n".join([*said, *(each.error for each in (bundle.run_time.caught if bundle.run_time else ()))])


def _in_natural_order(file: str) -> list[str]:
    return [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", file)]
