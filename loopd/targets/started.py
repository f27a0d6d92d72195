"""`start`: a fresh service for every pass, in the user's tree or the scratch worktree."""

import fcntl
import os
import re
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from loopd.errors import UserError, WillNotStart
from loopd.repo import snapshot
from loopd.repo.git import Repo
from loopd.repo.scratch import Scratch
from loopd.results import LogLines
from loopd.system import orphans
from loopd.system.process import uninterrupted
from loopd.targets import bytecode, readiness
from loopd.targets.service import Service
from loopd.targets.shell import Shell, fill
from loopd.targets.target import Code, Live
from loopd.text import last_lines
from loopd.trace.redirect import BOOT, redirect


class Started:
    def __init__(self, repo: Repo, scratch: Callable[[], Scratch], shell: Shell, headers: Mapping[str, str]) -> None:
        self.repo = repo
        self.scratch = scratch
        self.shell = shell
        self.headers = headers
        self.config = shell.settings.config.target

    @contextmanager
    def serve(self, code: Code) -> Iterator[Live]:
        if code.commit is None and _has_dev_server(self.shell.folder(self.repo.root)):
            code = Code(snapshot.take(self.repo).commit)  # the same code, from the worktree
        url = self._free_address()
        port = str(urlsplit(url).port or 80)
        command = fill(self.config.start or "", {"port": port, "run": self.shell.name})
        own = {name: self.shell.env[name].replace("{port}", port) for name in self.config.env}
        own |= {"PORT": port, "PYTHONUNBUFFERED": "1"}
        env = {**self.shell.env, **own, orphans.RUN_TAG: self.shell.run_id}
        tracer = None
        with ExitStack() as stack:
            if code.commit is None:
                tree = self.repo.root
                env["PYTHONDONTWRITEBYTECODE"] = "1"
                bytecode.drop_stale(self.repo)
            else:
                scratch = self.scratch()
                tree = scratch.root
                scratch.checkout(code.commit, code.overlay)
                bytecode.drop_stale(scratch.git)
                command = self._aim_at(tree, command)
                env |= {name: self._aim_at(tree, value) for name, value in own.items() if name != "PYTHONPATH"}
                env = redirect(env, self.repo.root, tree)
                if code.traced:
                    from loopd.trace.tracer import Tracer

                    tracer = stack.enter_context(Tracer(self.repo.root, tree))
                    env = tracer.env(env)
            if not self.shell.folder(tree).is_dir():
                raise WillNotStart("The project's folder is not in that commit.", "Commit it, or stop ignoring it.")
            with uninterrupted():
                note = {"stop": self.config.stop, "tree": str(tree), "port": port, "name": self.shell.name}
                self.shell.ledger.put("service", note)
                service = Service(command, self.shell.folder(tree), env)
                stack.callback(self._stop, service, tree, own)
                self.shell.ledger.put("service", {**note, **orphans.identity(service.child.pid)})
            began = time.monotonic()

            def log() -> LogLines:
                if not self.config.logs:
                    return service.log()
                return [(0, self.shell.run(self.config.logs, tree, own, port=port).text)]

            yield Live(
                url,
                tree,
                wait=lambda limit: self._wait(service, url, min(limit, began + self.config.ready_timeout), log),
                log=log,
                death=lambda: self._death(service, url),
                flush_log=service.flush,
                tracer=tracer,
            )

    def _stop(self, service: Service, tree: Path, env: Mapping[str, str]) -> None:
        with uninterrupted():
            try:
                if self.config.stop:
                    self.shell.run(self.config.stop, tree, env, port=env["PORT"])
            finally:
                service.stop()
            self.shell.ledger.drop("service")

    def _wait(self, service: Service, url: str, deadline: float, log: Callable[[], LogLines]) -> None:
        def complain(problem: str, remedy: str) -> WillNotStart:
            printed = last_lines("".join(text for _, text in log()))
            if re.search("(?i)address already in use|EADDRINUSE|port .* in use", printed):
                remedy = (
                    "Another process holds its port, and loopd leaves that alone. Let it listen on {port} or $PORT."
                )
            return WillNotStart(problem + (f" It printed:\n{printed}" if printed else ""), remedy)

        def watch() -> None:
            status = service.child.poll()
            # A command that ends well may have left the service running elsewhere.
            if status is not None and (status != 0 or not (self.config.stop or service.processes())):
                raise complain(
                    f"The service exited with status {status} before it was ready.",
                    "Try target.start by hand. If it detaches, as `docker compose up -d` does, set target.stop too.",
                )

        try:
            readiness.until_ready(url, self.config.ready, self.headers, deadline, watch)
        except readiness.NoAnswer as error:
            ports = _listening_ports(service)
            elsewhere = ports and urlsplit(url).port not in ports
            raise complain(
                f"{readiness.join(url, self.config.ready)} was not ready in {self.config.ready_timeout:g} s: {error}.",
                f"It listens on port {min(ports)} instead. Put {{port}} in target.start, or have it read $PORT."
                if elsewhere
                else "Check target.start and target.ready, or raise target.ready_timeout.",
            ) from None

    def _death(self, service: Service, url: str) -> str | None:
        if status := service.child.poll():
            return f"the service died with status {status}"
        return None if _is_taken(url) else "the service died"

    def _free_address(self) -> str:
        if not self.config.url:
            with socket.socket() as placeholder:
                placeholder.bind(("127.0.0.1", 0))
                return f"http://127.0.0.1:{placeholder.getsockname()[1]}"
        if _is_taken(self.config.url):
            raise UserError(
                f"Something already listens at {self.config.url}, and loopd cannot know which code it runs.",
                "Stop it, or drop target.url and put {port} in target.start, so that loopd picks a free port.",
            )
        return self.config.url

    def _aim_at(self, worktree: Path, command: str) -> str:
        """A command that names the user's tree, or sets PYTHONPATH, would otherwise run unpatched code."""

        def moved(match: re.Match[str]) -> str:
            inside = f"{worktree}{match[1] or ''}"
            return inside if os.path.exists(inside) else match[0]

        command = re.sub(re.escape(str(self.repo.root)) + r"""(/[^\s'":;&|]*)?(?![\w.-])""", moved, command)
        return re.sub(r"\bPYTHONPATH=", lambda _: fill("PYTHONPATH={boot}:", {"boot": str(BOOT)}), command)


def _has_dev_server(folder: Path) -> bool:
    """Whether the user's own `next dev` runs there. It allows no second one in its folder."""
    try:
        with (folder / ".next" / "dev" / "lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _is_taken(url: str) -> bool:
    parts = urlsplit(url)
    try:
        socket.create_connection((parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)), 2).close()
    except TimeoutError:
        return True  # there, but too busy to accept
    except OSError:
        return False
    return True


def _listening_ports(service: Service) -> set[int]:
    ports: set[int] = set()
    for each in service.processes():
        with suppress(psutil.Error):
            ports |= {link.laddr.port for link in each.net_connections("tcp") if link.status == psutil.CONN_LISTEN}
    return ports
