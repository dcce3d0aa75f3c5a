"""A throwaway PostgreSQL on loopback, with its default durability."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .system import HOST, free_port, run

WAL_SEGMENTS = 24
NEXT_SEGMENT = "SELECT pg_logical_emit_message(true, '', 'x'), pg_switch_wal()"


@contextmanager
def database(*, is_new: bool = False) -> Iterator[str]:
    """Start an empty database and yield its URL.

    A new cluster stalls every commit whenever it has to create a file for its WAL. One
    that has been in service reuses old files, so unless `is_new`, it is given some.
    """
    tools = Path(run("pg_config", "--bindir").strip())
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    port = free_port()
    options = f"-h {HOST} -p {port} -c unix_socket_directories= -c fsync=on"
    if not is_new:
        options += f" -c min_wal_size={16 * WAL_SEGMENTS}MB"
    url = f"postgres://bench@{HOST}:{port}/postgres"
    with TemporaryDirectory(prefix="bench-postgres-") as name:
        folder = Path(name)
        if user:
            shutil.chown(folder, user)

        def tool(program: str, *arguments: str) -> None:
            run(tools / program, "-D", "data", *arguments, cwd=folder, user=user)

        tool("initdb", "-A", "trust", "-U", "bench", "-E", "UTF8", "--no-sync")
        tool("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            if not is_new:
                statements = [NEXT_SEGMENT] * WAL_SEGMENTS + ["CHECKPOINT"]
                run(tools / "psql", "-X", url, *(f"-c{it}" for it in statements))
            yield url
        finally:
            tool("pg_ctl", "-w", "-m", "immediate", "stop")
