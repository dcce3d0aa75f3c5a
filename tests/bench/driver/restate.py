"""Restate's server, in front of a service. It keeps a log of its own, with a full sync."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from . import builds, client, processes
from .model import BenchError, Trial
from .processes import Running
from .system import HOST, free_port, taskset

SETTINGS = {
    "RESTATE_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "1",
    # On two cores, its default of 24 takes about three times the CPU for each step.
    "RESTATE_DEFAULT_NUM_PARTITIONS": "1",
}


@contextmanager
def start(trial: Trial) -> Iterator[Running]:
    service, ingress, admin, node = (free_port() for _ in range(4))
    cores = taskset(trial.server_cores)
    service_command = [*cores, *builds.command(trial.server, trial.settings)]
    service_env = {"A2A_ADDR": f"{HOST}:{service}"}
    server_command = [*cores, str(builds.restate_server(trial.settings)), "--no-logo"]
    server_command += ["--listen-mode", "tcp", "--bind-ip", HOST]
    server_command += ["--advertised-host", HOST, "--bind-port", str(node)]
    server_env = SETTINGS | {
        "RESTATE_INGRESS__BIND_PORT": str(ingress),
        "RESTATE_ADMIN__BIND_PORT": str(admin),
    }
    with TemporaryDirectory(prefix="run-", dir=trial.settings.target) as name:
        folder = Path(name)
        with (
            processes.start(service_command, folder, service_env, service) as handler,
            processes.start(server_command, folder, server_env, admin) as server,
        ):
            deployment = json.dumps({"uri": f"http://{HOST}:{service}"})
            _retry(admin, client.Request(deployment, path="/deployments"))
            _retry(ingress, client.Request("", headers={}, path="/Flow/steps"))
            yield Running((ingress,), (server, handler), name)


def _retry(port: int, request: client.Request) -> None:
    """Its ports open before it can serve."""
    deadline = time.monotonic() + processes.START_SECONDS
    while True:
        try:
            client.body_of(client.exchange(port, request))
            return
        except (BenchError, OSError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.1)
