"""A `start` target gets a fresh service for every pass, in the user's tree or the scratch worktree."""

import os
import re
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from loopd.config.schema import TargetConfig
from loopd.errors import UserError, WillNotStart
from loopd.repo import snapshot
from loopd.repo.git import Repo
from loopd.repo.scratch import Scratch
from loopd.results import LogLines
from loopd.state.notes import NoteFolder
from loopd.system import lock, orphans
from loopd.system.process import uninterrupted
from loopd.system.service import Service
from loopd.targets import bytecode, readiness
from loopd.targets.environment import Environment, fill
from loopd.targets.shell import Shell
from loopd.targets.target import Code, Live
from loopd.text import last_lines
from loopd.trace.redirect import BOOT, redirect
from loopd.trace.tracer import Tracer


class Started:
    def __init__(
        self,
        config: TargetConfig,
        headers: Mapping[str, str],
        repo: Repo,
        scratch: Callable[[], Scratch],
        shell: Shell,
        ledger: NoteFolder,
    ) -> None:
        self.config = config
        self.headers = headers
        self.repo = repo
        self.scratch = scratch
        self.shell = shell
        self.ledger = ledger

    @contextmanager
    def serve(self, code: Code) -> Iterator[Live]:
        if code.commit is None and _has_dev_server(self.repo.root / self.shell.project):
            code = Code(snapshot.take(self.repo).commit)  # the same code, from the worktree
        url = self._free_address()
        port = str(urlsplit(url).port or 80)
        environment = self.shell.environment(self._check_out(code), url, port=port)
        if not environment.folder.is_dir():
            raise WillNotStart("The project's folder is not in that commit.", "Commit it, or stop ignoring it.")
        with_port = environment.with_variables(PORT=port, PYTHONUNBUFFERED="1")
        with ExitStack() as stack:
            tracer = stack.enter_context(Tracer(self.repo.root, environment.tree)) if code.traced else None
            command, variables = self._start_command(with_port)
            with uninterrupted():
                name = environment.placeholders["run"]
                note = {"stop": self.config.stop, "tree": str(environment.tree), "port": port, "name": name}
                self.ledger.put("service", note)
                service = Service(command, environment.folder, tracer.env(variables) if tracer else variables)
                stack.callback(self._stop, service, with_port)
                self.ledger.put("service", {**note, **orphans.identity(service.pid)})
            deadline = time.monotonic() + self.config.ready_timeout

            def log() -> LogLines:
                return [(0, self.shell.run(self.config.logs, with_port).text)] if self.config.logs else service.log()

            yield Live(
                environment,
                wait=lambda limit: self._wait(service, url, min(limit, deadline), log),
                log=log,
                death=lambda: self._death(service, url),
                flush_log=service.flush,
                tracer=tracer,
            )

    def leave_sandbox(self, why: str) -> bool:
        return False

    def return_to_sandbox(self) -> None:
        pass

    def close(self) -> None:
        pass

    def _check_out(self, code: Code) -> Path:
        if code.commit is None:
            bytecode.drop_stale(self.repo)
            return self.repo.root
        scratch = self.scratch()
        scratch.checkout(code.commit, code.overlay)
        bytecode.drop_stale(scratch.git)
        return scratch.root

    def _start_command(self, environment: Environment) -> tuple[str, dict[str, str]]:
        """Give target.start and its variables, both aimed at the environment's tree."""
        tree, command = environment.tree, fill(self.config.start or "", environment.placeholders)
        variables = {**environment.variables, orphans.RUN_TAG: self.shell.run_id}
        if tree == self.repo.root:
            return command, {**variables, "PYTHONDONTWRITEBYTECODE": "1"}
        variables |= {name: self._aim_at(tree, variables[name]) for name in self.config.env if name != "PYTHONPATH"}
        return self._aim_at(tree, command), redirect(variables, self.repo.root, tree)

    def _stop(self, service: Service, environment: Environment) -> None:
        with uninterrupted():
            try:
                if self.config.stop:
                    self.shell.run(self.config.stop, environment)
            finally:
                service.stop()
            self.ledger.drop("service")

    def _wait(self, service: Service, url: str, deadline: float, log: Callable[[], LogLines]) -> None:
        def complain(problem: str, remedy: str) -> WillNotStart:
            printed = last_lines("".join(text for _, text in log()))
            if re.search("(?i)address already in use|EADDRINUSE|port .* in use", printed):
                remedy = (
                    "Another process holds its port, and loopd leaves that alone. Let it listen on {port} or $PORT."
                )
            return WillNotStart(problem + (f" It printed:\n{printed}" if printed else ""), remedy)

        def watch() -> None:
            status = service.status()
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
        if status := service.status():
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
        """Point the user's paths and PYTHONPATH at the worktree, or the command would run unpatched code."""

        def moved(match: re.Match[str]) -> str:
            inside = f"{worktree}{match[1] or ''}"
            return inside if os.path.exists(inside) else match[0]

        command = re.sub(re.escape(str(self.repo.root)) + r"""(/[^\s'":;&|]*)?(?![\w.-])""", moved, command)
        return re.sub(r"\bPYTHONPATH=", lambda _: fill("PYTHONPATH={boot}:", {"boot": str(BOOT)}), command)


def _has_dev_server(folder: Path) -> bool:
    """Tell whether the user's own `next dev` runs there, since it allows no second one in its folder."""
    return lock.is_held(folder / ".next" / "dev" / "lock")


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
