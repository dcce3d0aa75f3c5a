"""What a job is, and what measuring one yields."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, Protocol

ROOT = Path(__file__).resolve().parent.parent
OURS = "ours"
FLOOR = "floor"
DBOS = "on-dbos"
RESTATE = "on-restate"
RIG = "on-rig"

Store = Literal["memory", "sqlite", "postgres", "new-postgres", "default"]


class BenchError(Exception):
    """A server or a tool misbehaved, so there is no figure."""


@dataclass(frozen=True)
class Settings:
    """What holds for a whole run."""

    seconds: int
    repeats: int
    python: Path | None
    target: Path
    cores: tuple[int, ...] = tuple(sorted(os.sched_getaffinity(0)))


@dataclass(frozen=True)
class Delays:
    """From a handler's write of a token until its caller has it."""

    first_ms: float
    later_ms: float


@dataclass(frozen=True)
class Sample:
    """One measurement; `value` is in the unit of the job's work."""

    value: float
    cpu_us: float | None = None
    p99_ms: float | None = None
    rss_mib: float | None = None
    note: str = ""
    longest_delays: Delays | None = None


Sampler = Callable[[], Sample]


class Work(Protocol):
    """A kind of measurement."""

    unit: ClassVar[str]
    more_is_better: ClassVar[bool]
    repeatable: ClassVar[bool]

    def prepare(self, trial: Trial) -> AbstractContextManager[Sampler]:
        """Set one server up and yield the function that measures it."""


@dataclass(frozen=True)
class Job:
    """A row of the benchmark. The store `default` is each server's own default."""

    name: str
    title: str
    work: Work
    servers: tuple[str, ...]
    store: Store = "memory"
    env: Mapping[str, str] = field(default_factory=dict)
    replicas: int = 1
    pinned: bool = True


@dataclass(frozen=True)
class Trial:
    """One server in one job."""

    settings: Settings
    job: Job
    server: str

    @property
    def server_cores(self) -> tuple[int, ...]:
        return self.settings.cores[:1] if self.job.pinned else self.settings.cores

    @property
    def client_cores(self) -> tuple[int, ...]:
        return self.settings.cores[-1:] if self.job.pinned else self.settings.cores


@dataclass(frozen=True)
class Outcome:
    """A job's median for each server that did it, and why the others did not."""

    job: Job
    medians: Mapping[str, Sample]
    failures: Mapping[str, str]

    def lead(self) -> tuple[float, str] | None:
        """How many times better ours is than the best peer, and that peer."""
        values = {name: median.value for name, median in self.medians.items()}
        peers = [name for name in values if name not in (OURS, FLOOR)]
        if OURS not in values or not peers or min(values.values()) <= 0:
            return None
        power = 1 if self.job.work.more_is_better else -1
        return min(((values[OURS] / values[peer]) ** power, peer) for peer in peers)
