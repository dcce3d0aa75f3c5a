"""Sends over gRPC, which wrk cannot drive."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from . import builds, servers
from .load import CONNECTIONS
from .model import Sample, Sampler, Trial
from .processes import Running
from .system import HOST, run, taskset

CLIENT_IS_THE_LIMIT = 0.9
"""Below this share of a core, the server was waiting for its load."""


@dataclass(frozen=True)
class GrpcSend:
    """A blocking send of `text`, over and over, from `rust/grpc-load`."""

    unit: ClassVar[str] = "requests/s"
    more_is_better: ClassVar[bool] = True
    repeatable: ClassVar[bool] = True

    text: str

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        with servers.start(trial) as server:
            self._measure(server, trial, seconds=1)
            yield lambda: self._measure(server, trial, trial.settings.seconds)

    def _measure(self, server: Running, trial: Trial, seconds: int) -> Sample:
        program = builds.command("grpc-load", trial.settings)
        address = f"{HOST}:{server.ports[0]}"
        arguments = (address, str(CONNECTIONS), str(seconds), self.text)
        before = server.cpu_seconds()
        printed = run(*taskset(trial.client_cores), *program, *arguments)
        cpu_seconds = server.cpu_seconds() - before

        requests, elapsed, p99_ms = map(float, printed.split())
        is_waiting = cpu_seconds / elapsed < CLIENT_IS_THE_LIMIT
        note = "the client may be the limit" if is_waiting else ""
        cpu_us = cpu_seconds * 1e6 / requests
        return Sample(requests / elapsed, cpu_us, p99_ms, server.rss_mib(), note)
