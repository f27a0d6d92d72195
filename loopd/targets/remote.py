"""A `url` target is run by someone else, so it can be judged but not patched."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from loopd.errors import CannotJudge, WillNotStart
from loopd.results import LogLines
from loopd.targets import bytecode, readiness
from loopd.targets.isolation import IsolatedTarget, Isolation
from loopd.targets.target import Code, Live
from loopd.text import one_line


class Remote(IsolatedTarget):
    def __init__(self, isolation: Isolation) -> None:
        super().__init__(isolation)
        self.url = self.config.url or ""
        self.environment = self.shell.environment(self.repo.root, self.url)
        self.head = self.repo.head()

    @contextmanager
    def serve(self, code: Code) -> Iterator[Live]:
        expected = self.make_live(code)
        self.isolation.reset_data(self.environment)
        bytecode.drop_stale(self.repo)

        def wait(limit: float) -> None:
            self.await_ready(limit, patched=code.commit is not None)
            self._insist_on(expected)

        yield Live(self.environment, wait, self._log)
        self._insist_on(expected, unless_down=True)  # someone may have deployed while the suite ran

    def make_live(self, code: Code) -> str | None:
        """Put the code on the URL, and give the commit that `version` must show, if any."""
        return self.head

    def await_ready(self, limit: float = float("inf"), patched: bool = False) -> None:
        seconds = self.config.ready_timeout
        try:
            readiness.until_ready(self.url, self.config.ready, self.headers, min(limit, time.monotonic() + seconds))
        except readiness.NoAnswer as error:
            raise (WillNotStart if patched else CannotJudge)(
                f"{readiness.join(self.url, self.config.ready)} was not ready in {seconds:g} s: {error}.",
                "Check that the service is up, and target.url, target.ready and target.headers.",
            ) from None

    def version(self) -> str:
        status, body, _ = readiness.get(
            readiness.join(self.url, self.config.version), self.headers, self.config.ready_timeout
        )
        if not 200 <= status < 300:
            raise readiness.NoAnswer(f"it answered {status}")
        return body

    def shows(self, version: str, commit: str) -> bool:
        names = re.findall(r"(?<![0-9a-f])[0-9a-f]{7,64}(?![0-9a-f])", version.lower())[:10]
        if any(commit.startswith(name) for name in names):
            return True
        return any((served := self.repo.resolve(name)) and self.repo.same_code(served, commit) for name in names)

    def _insist_on(self, commit: str | None, unless_down: bool = False) -> None:
        if not self.config.version or not commit:
            return
        try:
            version = self.version()
        except readiness.NoAnswer as error:
            if unless_down:
                return
            problem = f"Cannot read the served commit from {self.config.version}: {error}."
            raise CannotJudge(problem, "Check target.version and target.headers.") from None
        if not self.shows(version, commit):
            raise CannotJudge(
                f"The URL does not serve {commit[:12]}: its version says {one_line(version, 2000)}",
                "Deploy this commit, or check out the one that is served.",
            )

    def _log(self) -> LogLines:
        return [(0, self.shell.run(self.config.logs, self.environment).text)] if self.config.logs else []
