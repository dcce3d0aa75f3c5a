"""Starts and stops the server of a trial, on a fresh store."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from . import builds, client, postgres, processes, restate, system
from .model import DBOS, OURS, RESTATE, Trial
from .processes import Running


@contextmanager
def start(trial: Trial) -> Iterator[Running]:
    if trial.server == RESTATE:
        with restate.start(trial) as server:
            yield server
    else:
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
            client.wait_for_answer(ports[-1])
        yield Running(tuple(ports), tuple(pids), store)


@contextmanager
def _store(trial: Trial, folder: Path) -> Iterator[str]:
    store = "postgres" if trial.server == DBOS else trial.job.store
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
    command = [*system.taskset(trial.server_cores), *program]
    return processes.start(command, folder, env, port)
