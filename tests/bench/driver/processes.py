"""Programs that listen on a port, for as long as a job needs them."""

import os
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from . import system
from .model import BenchError

START_SECONDS = 60
INHERITED = ("PATH", "HOME", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class Running:
    """The replicas of one server, which share a store."""

    ports: tuple[int, ...]
    pids: tuple[int, ...]
    store: str

    def cpu_seconds(self) -> float:
        return sum(map(system.cpu_seconds, self.pids))

    def rss_mib(self) -> float:
        return sum(map(system.rss_mib, self.pids))


@contextmanager
def start(
    command: Sequence[str | Path], folder: Path, env: Mapping[str, str], port: int
) -> Iterator[int]:
    """Start a program, wait until it listens on `port`, and yield its id."""
    # So that no setting, key or proxy of the user's reaches a server.
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    with (
        NamedTemporaryFile(suffix=".log", dir=folder) as log,
        subprocess.Popen(
            command, cwd=folder, env={**inherited, **env}, stdout=log, stderr=log
        ) as child,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not system.is_listening(port):
                if child.poll() is not None or time.monotonic() > deadline:
                    output = Path(log.name).read_text()
                    raise BenchError(f"did not start:\n{output[-2000:]}")
                time.sleep(0.002)
            yield child.pid
        finally:
            # The store is thrown away, so a graceful stop would only cost time.
            child.kill()
