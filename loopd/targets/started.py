"""A `start` target gets a fresh service for every pass, in the user's tree or the scratch worktree."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import psutil

from loopd.errors import WillNotStart
from loopd.results import LogLines
from loopd.system import orphans
from loopd.system.process import uninterrupted
from loopd.system.service import Service
from loopd.targets import readiness
from loopd.targets.address import ServiceAddress, turn_at
from loopd.targets.environment import Environment
from loopd.targets.isolation import IsolatedTarget
from loopd.targets.ownership import Ownership
from loopd.targets.target import Code, Live
from loopd.text import last_lines, no_break_warning

if TYPE_CHECKING:
    from loopd.trace.route_tables import RouteTables
    from loopd.trace.tracer import Tracer


class Started(IsolatedTarget):
    @contextmanager
    def serve(self, code: Code) -> Iterator[Live]:
        with ExitStack() as stack:
            stack.enter_context(turn_at(self.config.url, self.shell.seconds))
            address = stack.enter_context(closing(ServiceAddress(self.config.url)))
            port = str(address.port)
            environment = stack.enter_context(self.isolation.open(code, address.url, port=port))
            address.release()
            with_port = environment.with_variables(PORT=port, PYTHONUNBUFFERED="1")
            tracer = stack.enter_context(self._tracer(environment)) if code.traced else None
            tables = stack.enter_context(self._route_tables()) if code.lists_routes else None
            database = self.isolation.database_use(code, environment)
            with uninterrupted():
                note = {
                    "stop": self.config.stop,
                    "tree": str(environment.tree),
                    "port": port,
                    "name": environment.placeholders["run"],
                    "sandboxed": environment.limits is not None,
                }
                self.ledger.put("service", note)
                service = self._start(with_port, tracer, tables)
                running = stack.enter_context(ExitStack())
                running.callback(self._stop, service, with_port)
                self.ledger.put("service", {**note, **orphans.identity(service.pid)})
            deadline = time.monotonic() + self.config.ready_timeout

            def log() -> LogLines:
                return [(0, self.shell.run(self.config.logs, with_port).text)] if self.config.logs else service.log()

            ownership = Ownership(service, address)
            if database:
                running.callback(database.close)

            def wait(limit: float) -> None:
                self._wait(service, address, min(limit, deadline), log)
                ownership.check_when_ready()
                if database:
                    database.watch(service)

            def stop() -> None:
                with ownership.checked_stop():
                    running.close()

            live = Live(
                environment,
                wait=wait,
                log=log,
                death=lambda: self._death(service, address),
                flush_log=service.flush,
                tracer=tracer,
                route_tables=tables.read if tables else list,
                stop=stop,
            )
            if database:
                live = replace(
                    live, insist_on_database=database.insist, ignoring_connections=database.ignoring_connections
                )
            yield live
            stop()

    def _tracer(self, environment: Environment) -> "Tracer":
        from loopd.trace.tracer import Tracer  # noqa: PLC0415

        return Tracer(self.repo.root, environment.tree)

    def _route_tables(self) -> AbstractContextManager["RouteTables"]:
        from loopd.trace.route_tables import listening  # noqa: PLC0415

        return listening()

    def _start(self, environment: Environment, tracer: "Tracer | None", tables: "RouteTables | None") -> Service:
        if tables:  # naming the user's tree loads the probe for Python, even in that tree
            environment = replace(environment, users_tree=self.repo.root).also_writing(tables.folder)
        command, variables = environment.invocation(self.config.start or "", environment.variables)
        variables[orphans.RUN_TAG] = self.shell.run_id
        if environment.tree == self.repo.root:
            variables["PYTHONDONTWRITEBYTECODE"] = "1"
        if tracer:
            variables, environment = tracer.env(variables), environment.also_writing(tracer.folder)
        return Service(command, environment.folder, tables.env(variables) if tables else variables, environment.limits)

    def _stop(self, service: Service, environment: Environment) -> None:
        with uninterrupted():
            try:
                if self.config.stop:
                    self.shell.run(self.config.stop, environment)
            finally:
                service.stop()
            self.ledger.drop("service")

    def _wait(self, service: Service, address: ServiceAddress, deadline: float, log: Callable[[], LogLines]) -> None:
        def complain(problem: str, remedy: str) -> WillNotStart:
            printed = _log_with_cause("".join(text for _, text in log()))
            if re.search("(?i)address already in use|EADDRINUSE|port .* in use", printed):
                remedy = (
                    "Another process holds its port, and loopd leaves that alone. Let it listen on {port} or $PORT."
                )
            return WillNotStart(problem + (f" It printed:\n{printed}" if printed else ""), remedy)

        def watch() -> None:
            address.follow_to_ipv6()
            status = service.status()
            # A command that ends well may have left the service running elsewhere.
            if status is not None and (status != 0 or not (self.config.stop or service.processes())):
                raise complain(
                    f"The service exited with status {status} before it was ready."
                    + no_break_warning(self.config.start or ""),
                    "Try target.start by hand. If it detaches, as `docker compose up -d` does, set target.stop too.",
                )

        try:
            readiness.until_ready(address.url, self.config.ready, self.headers, deadline, watch)
        except readiness.NoAnswer as error:
            ports = _listening_ports(service)
            elsewhere = ports and address.port not in ports
            asked = readiness.join(address.url, self.config.ready)
            raise complain(
                f"{asked} was not ready in {self.config.ready_timeout:g} s: {error}.",
                f"It listens on port {min(ports)} instead. Put {{port}} in target.start, or have it read $PORT."
                if elsewhere
                else "Check target.start and target.ready, or raise target.ready_timeout.",
            ) from None

    def _death(self, service: Service, address: ServiceAddress) -> str | None:
        if status := service.status():
            return f"the service died with status {status}"
        return None if address.is_served() else "the service died"


def _log_with_cause(log: str) -> str:
    """Give the end of a log, after its last exception if what followed has pushed that out."""
    printed, errors = last_lines(log), re.findall(r"(?m)^[\w.]*(?:Error|Exception)\b.*", log)
    return f"{errors[-1]}\n...\n{printed}" if errors and errors[-1].strip() not in printed else printed


def _listening_ports(service: Service) -> set[int]:
    ports: set[int] = set()
    for each in service.processes():
        with suppress(psutil.Error):
            ports |= {link.laddr.port for link in each.net_connections("tcp") if link.status == psutil.CONN_LISTEN}
    return ports
