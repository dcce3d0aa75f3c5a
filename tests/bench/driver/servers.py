"""Starts and stops the server of a trial, on a fresh store."""

import os
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from . import builds, client, postgres, system
from .model import OURS, BenchError, Trial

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
def start(trial: Trial) -> Iterator[Running]:
    with fresh_store(trial) as place, start_on(trial, *place) as server:
        yield server


@contextmanager
def fresh_store(trial: Trial) -> Iterator[tuple[Path, str]]:
    """A folder to run in, and the value of `A2A_STORE`."""
    # Under the target folder, because the system's temporary one may be in RAM.
    with (
        TemporaryDirectory(prefix="run-", dir=trial.settings.target) as folder,
        _store(trial, Path(folder)) as store,
    ):
        yield Path(folder), store


@contextmanager
def start_on(trial: Trial, folder: Path, store: str) -> Iterator[Running]:
    with ExitStack() as stack:
        ports, pids = [], []
        for _ in range(trial.job.replicas):
            ports.append(system.free_port())
            pids.append(stack.enter_context(_replica(trial, folder, store, ports[-1])))
        yield Running(tuple(ports), tuple(pids), store)


@contextmanager
def _store(trial: Trial, folder: Path) -> Iterator[str]:
    store = trial.job.store
    if store in ("postgres", "new-postgres"):
        with postgres.database(is_new=store == "new-postgres") as url:
            yield url
    elif store == "sqlite" or (store == "default" and trial.server == OURS):
        yield str(folder / "tasks.db")
    else:
        yield "memory"


def _replica(
    trial: Trial, folder: Path, store: str, port: int
) -> AbstractContextManager[int]:
    env = {"A2A_ADDR": f"{system.HOST}:{port}", "A2A_STORE": store, **trial.job.env}
    program = builds.command(trial.server, trial.settings)
    return process([*system.taskset(trial.server_cores), *program], folder, env, port)


@contextmanager
def process(
    command: Sequence[str | Path], folder: Path, env: Mapping[str, str], port: int
) -> Iterator[int]:
    """Start a program, wait until it answers HTTP on `port`, and yield its id."""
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
            while not client.answers(port):
                if child.poll() is not None or time.monotonic() > deadline:
                    output = Path(log.name).read_text()
                    raise BenchError(f"did not start:\n{output[-2000:]}")
                time.sleep(0.002)
            yield child.pid
        finally:
            # The store is thrown away, so a graceful stop would only cost time.
            child.kill()
