"""Let a command ask loopd to run the invariants on its edits.

The two talk through files, since an agent's own sandbox may forbid sockets. The command cannot write where loopd does.
"""

import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from loopd.system.files import write_whole

_SCRIPT = """\
#!/bin/sh
# Has loopd run the invariants on the files of the checkout as they are now. Exits 0 if all pass.
request=$(mktemp {requests}/XXXXXXXX) || exit 2
answer={answers}/${{request##*/}}
until [ -e "$answer" ]; do
    [ -e "$request" ] || exit 2
    sleep 0.1
done
tail -n +2 "$answer"
exit "$(head -n 1 "$answer")"
"""


class Checks:
    def __init__(self, folder: Path, temp: Path) -> None:
        """The command may read `folder`, and write `temp`."""
        self.script = folder / "check"
        self._requests, self._answers = temp / "loopd-checks", folder / "answers"
        self._requests.mkdir()
        self._answers.mkdir()
        paths = {"requests": self._requests, "answers": self._answers}
        self.script.write_text(_SCRIPT.format(**{name: shlex.quote(str(path)) for name, path in paths.items()}))
        self.script.chmod(0o755)

    def answer(self, check: Callable[[], tuple[bool, str]]) -> None:
        """Answer all the requests that wait, with one check."""
        waiting: set[str] = set()
        with suppress(OSError):
            waiting = set(os.listdir(self._requests)) - set(os.listdir(self._answers))
        if waiting:
            passed, report = check()
            for name in waiting:
                with suppress(OSError):  # the command chose the name
                    write_whole(self._answers / name, f"{int(not passed)}\n{report}\n".encode(errors="replace"))
