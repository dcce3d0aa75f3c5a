"""A throwaway PostgreSQL on loopback, with its default durability."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .system import HOST, free_port, run


@contextmanager
def database() -> Iterator[str]:
    """Start an empty database and yield its URL."""
    tools = Path(run("pg_config", "--bindir").strip())
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    port = free_port()
    options = f"-h {HOST} -p {port} -c unix_socket_directories= -c fsync=on"
    with TemporaryDirectory(prefix="bench-postgres-") as name:
        folder = Path(name)
        if user:
            shutil.chown(folder, user)

        def tool(program: str, *arguments: str) -> None:
            run(tools / program, "-D", "data", *arguments, cwd=folder, user=user)

        tool("initdb", "-A", "trust", "-U", "bench", "-E", "UTF8", "--no-sync")
        tool("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            yield f"postgres://bench@{HOST}:{port}/postgres"
        finally:
            tool("pg_ctl", "-w", "-m", "immediate", "stop")
