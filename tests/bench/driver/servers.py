"""Starts and stops the server of a trial, on a fresh store."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from . import builds, client, postgres, system
from .model import OURS, BenchError, Trial

START_SECONDS = 60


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
    if store == "postgres":
        with postgres.database() as url:
            yield url
    elif store == "sqlite" or (store == "default" and trial.server == OURS):
        yield str(folder / "tasks.db")
    else:
        yield "memory"


@contextmanager
def _replica(trial: Trial, folder: Path, store: str, port: int) -> Iterator[int]:
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("A2A_", "BENCH_"))
    }
    env |= {"A2A_ADDR": f"{system.HOST}:{port}", "A2A_STORE": store, **trial.job.env}
    command = builds.command(trial.server, trial.settings)
    log = folder / f"{port}.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [*system.taskset(trial.server_cores), *command],
            cwd=folder,
            env=env,
            stdout=output,
            stderr=output,
        ) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not client.serves_card(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchError(f"did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.002)
            yield process.pid
        finally:
            # The store is thrown away, so a graceful stop would only cost time.
            process.kill()
