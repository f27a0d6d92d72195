"""A PostgreSQL server of the benchmark's own, in a temporary folder."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.support.commands import ROOT, NoResult, command, free_port, run, until


@dataclass(frozen=True)
class Postgres:
    """It trusts every role."""

    programs: Path
    port: int

    def url(self, database: str = "postgres", role: str = "admin") -> str:
        return f"postgresql://{role}@127.0.0.1:{self.port}/{database}"

    def query(self, statement: str, database: str = "postgres") -> list[str]:
        return command([self.programs / "psql", "-XqAt", "-c", statement, self.url(database)], ROOT).splitlines()

    def databases(self) -> list[str]:
        return self.query("SELECT datname FROM pg_database ORDER BY 1")


@contextmanager
def postgres() -> Iterator[Postgres]:
    # Debian keeps the programs off PATH.
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        raise NoResult("PostgreSQL's programs are not installed")
    server = Postgres(Path(initdb).resolve().parent, free_port())
    with tempfile.TemporaryDirectory(prefix="postgres-", dir="/tmp") as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.getuid() == 0:  # it refuses to run as root
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        subprocess.run([initdb, "-D", "data", "-U", "admin", "-E", "UTF8", "--no-locale", "-N"], check=True, **options)
        settings = [f"--port={server.port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories=", "-F"]
        with subprocess.Popen([server.programs / "postgres", "-D", "data", *settings], **options) as process:
            try:
                is_ready = [server.programs / "pg_isready", "-d", server.url()]
                until(lambda: not run(is_ready, ROOT).returncode, "PostgreSQL to start")
                yield server
            finally:
                process.send_signal(signal.SIGQUIT)
