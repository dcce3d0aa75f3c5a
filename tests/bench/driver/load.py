"""Work that wrk drives: requests per second, and memory as tasks pile up."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from . import client, servers
from .client import TASK, Request
from .model import BenchError, Sample, Sampler, Trial
from .processes import Running
from .wrk import Wrk

COMPLETED = "TASK_STATE_COMPLETED"
CONNECTIONS = 64
WARM_UP_REQUESTS = 5_000
FILL_SECONDS = 600
TASKS_TO_READ = 1_000
WRK_IS_BUSY = 0.9


@dataclass(frozen=True)
class Fill:
    """Tasks to create, each by a request that leaves one in `state`."""

    request: Request
    tasks: int
    state: str = COMPLETED

    def into(self, server: Running, trial: Trial) -> Sample:
        """Create the tasks; the sample's value is the rate."""
        wrk = Wrk(
            [self.request], [self.state], CONNECTIONS, server.ports, trial.client_cores
        )
        return _measure(server, wrk, FILL_SECONDS, self.tasks)


@dataclass(frozen=True)
class Load:
    """One request, over and over.

    Every reply must have status 200 and hold each string of `expect`. One reply
    is also parsed and shown to `verify`. If the request names `TASK`, it goes
    round a thousand tasks made by `fill.request`.
    """

    unit: ClassVar[str] = "requests/s"
    more_is_better: ClassVar[bool] = True
    repeatable: ClassVar[bool] = True

    request: Request
    expect: tuple[str, ...]
    verify: Callable[[Any], bool] | None = None
    connections: int = CONNECTIONS
    fill: Fill | None = None

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        with servers.start(trial) as server:
            if self.fill:
                self.fill.into(server, trial)
            requests = self._requests(server.ports[0])
            if self.verify:
                result = client.call(server.ports[0], requests[0])
                if not self.verify(result):
                    raise BenchError(f"wrong reply: {str(result)[:300]}")
            cores = trial.client_cores
            wrk = Wrk(requests, self.expect, self.connections, server.ports, cores)
            wrk.run(1, WARM_UP_REQUESTS)
            yield lambda: _measure(server, wrk, trial.settings.seconds)

    def _requests(self, port: int) -> list[Request]:
        if not self.fill or TASK not in self.request.body + self.request.path:
            return [self.request]
        sent = (client.call(port, self.fill.request) for _ in range(TASKS_TO_READ))
        return [self.request.about(result["task"]["id"]) for result in sent]


@dataclass(frozen=True)
class TailLatency:
    """The p99 of a load, which runs as fast as the server answers."""

    unit: ClassVar[str] = "ms"
    more_is_better: ClassVar[bool] = False
    repeatable: ClassVar[bool] = True

    load: Load

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        def sample() -> Sample:
            sent = measure()
            note = f"at {sent.value:,.0f} requests/s"
            return replace(sent, value=sent.p99_ms or 0, note=note)

        with self.load.prepare(trial) as measure:
            yield sample


@dataclass(frozen=True)
class PileUp:
    """Resident memory once many tasks have finished."""

    unit: ClassVar[str] = "MiB"
    more_is_better: ClassVar[bool] = False
    repeatable: ClassVar[bool] = False

    fill: Fill

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        def sample() -> Sample:
            with servers.start(trial) as server:
                sent = self.fill.into(server, trial)
                note = f"filled at {sent.value:,.0f}/s"
                return Sample(server.rss_mib(), sent.cpu_us, sent.p99_ms, note=note)

        yield sample


def _measure(server: Running, wrk: Wrk, seconds: int, limit: int = 0) -> Sample:
    before = server.cpu_seconds()
    report = wrk.run(seconds, limit)
    cpu_us = (server.cpu_seconds() - before) * 1e6 / report.requests
    if report.requests < limit:
        raise BenchError(f"answered {report.requests:,} of {limit:,} in {seconds} s")
    note = "wrk may be the limit" if report.busy > WRK_IS_BUSY else ""
    return Sample(report.per_second, cpu_us, report.p99_ms, server.rss_mib(), note)
