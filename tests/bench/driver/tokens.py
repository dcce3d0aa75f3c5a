"""Many streams of tokens that come at a model's pace: their CPU, delay and disk."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import ClassVar

from . import builds, servers
from .model import Delays, Sample, Sampler, Trial
from .processes import Running
from .system import HOST, run, taskset

WARM_UP_TOKENS = 5


@dataclass(frozen=True)
class Paced:
    """The server's CPU for each token, with each task's own cost spread over them."""

    unit: ClassVar[str] = "µs of CPU a token"
    more_is_better: ClassVar[bool] = False
    repeatable: ClassVar[bool] = True

    streams: int
    tokens: int

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        with servers.start(trial) as server:
            _read(server, trial, self.streams, WARM_UP_TOKENS)
            yield lambda: _read(server, trial, self.streams, self.tokens)


@dataclass(frozen=True)
class DiskPerToken:
    """What a closed answer takes in our SQLite file, beyond an answer of one token."""

    unit: ClassVar[str] = "bytes a token"
    more_is_better: ClassVar[bool] = False
    repeatable: ClassVar[bool] = False

    streams: int
    tokens: int

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        yield lambda: self._sample(trial)

    def _sample(self, trial: Trial) -> Sample:
        fixed, _ = self._bytes_of_a_task(trial, 1)
        whole, free = self._bytes_of_a_task(trial, self.tokens)
        return Sample(
            (whole - fixed) / (self.tokens - 1),
            note=f"beside {fixed:,.0f} bytes a task; "
            f"{free / 1024:,.0f} KiB of the file are free for reuse",
        )

    def _bytes_of_a_task(self, trial: Trial, tokens: int) -> tuple[float, int]:
        """Also the free bytes that all of the tasks leave in the file."""
        with servers.start(trial) as server:
            before, _ = _used_and_free_bytes(server.store)
            _read(server, trial, self.streams, tokens)
            after, free = _used_and_free_bytes(server.store)
        return (after - before) / self.streams, free


def _used_and_free_bytes(path: str) -> tuple[int, int]:
    query = """SELECT (page_count - freelist_count) * page_size, freelist_count * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    with closing(sqlite3.connect(path)) as database:
        used, free = database.execute(query).fetchone()
    return used, free


def _read(server: Running, trial: Trial, streams: int, tokens: int) -> Sample:
    program = builds.command("stream-load", trial.settings)
    arguments = (f"{HOST}:{server.ports[0]}", str(streams), str(tokens))
    before = server.cpu_seconds()
    printed = run(*taskset(trial.client_cores), *program, *arguments)
    cpu_us = (server.cpu_seconds() - before) * 1e6 / (streams * tokens)

    events, first, longest_first, later, longest_later = map(float, printed.split())
    return Sample(
        cpu_us,
        rss_mib=server.rss_mib(),
        note=f"{events / streams:.0f} events a stream; "
        f"median delay {first:.1f} ms for a first token, {later:.1f} ms for a later one",
        longest_delays=Delays(longest_first, longest_later),
    )
