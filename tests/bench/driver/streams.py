"""Work on server-sent events: chunks per second, and memory per idle stream."""

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import ClassVar

from . import client, servers, system
from .model import BenchError, Sample, Sampler, Trial
from .processes import Running

OPENED_AT_ONCE = 50


@dataclass(frozen=True)
class Stream:
    """One long answer at a time, from a handler that yields between its chunks."""

    unit: ClassVar[str] = "chunks/s"
    more_is_better: ClassVar[bool] = True
    repeatable: ClassVar[bool] = True

    chunks: int

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        with servers.start(trial) as server:
            _stream(server.ports[0], 100)
            yield lambda: self._sample(server, trial)

    def _sample(self, server: Running, trial: Trial) -> Sample:
        runs: list[tuple[float, int]] = []
        before = server.cpu_seconds()
        deadline = time.monotonic() + trial.settings.seconds
        with system.confined(trial.client_cores):
            while time.monotonic() < deadline:
                runs.append(_stream(server.ports[0], self.chunks))
        chunks = self.chunks * len(runs)
        seconds, events = map(sum, zip(*runs, strict=True))
        return Sample(
            chunks / seconds,
            cpu_us=(server.cpu_seconds() - before) * 1e6 / chunks,
            rss_mib=server.rss_mib(),
            note=f"{events / len(runs):,.0f} events a stream",
        )


def _stream(port: int, chunks: int) -> tuple[float, int]:
    """Seconds to receive one stream, and its events. Checking it is not timed."""
    request = client.send(f"stream {chunks}", "SendStreamingMessage")
    start = time.perf_counter()
    raw = client.exchange(port, request)
    seconds = time.perf_counter() - start
    return seconds, check_stream(client.body_of(raw), chunks)


def check_stream(body: bytes, chunks: int) -> int:
    """Count the events of a stream that must deliver `chunks` chunks and complete.

    An event may join adjacent chunks. A closing event may repeat the whole text
    with `append: false`, but does not make up for chunks that never came.
    """
    expected = "".join(f"{index} " for index in range(chunks))
    events = [
        client.result_of(line.removeprefix(b"data:"))
        for line in body.splitlines()
        if line.startswith(b"data:")
    ]
    texts: list[str] = []
    for update in filter(None, (event.get("artifactUpdate") for event in events)):
        text = "".join(part["text"] for part in update["artifact"]["parts"])
        if update.get("append") or not texts:
            texts.append(text)
        elif text != expected:
            raise BenchError(f"the artifact was replaced by {text[:80]!r}")
    if (joined := "".join(texts)) != expected:
        raise BenchError(
            f"streamed the wrong text, {len(joined):,} characters for "
            f"{len(expected):,}; it ended {body[-200:]!r}"
        )
    last = events[-1].get("statusUpdate") or events[-1].get("task") or {}
    if last.get("status", {}).get("state") != "TASK_STATE_COMPLETED":
        raise BenchError(f"the stream ended with {str(events[-1])[:300]}")
    return len(events)


@dataclass(frozen=True)
class IdleStreams:
    """Growth of resident memory for each stream held open on a working task."""

    unit: ClassVar[str] = "KiB/stream"
    more_is_better: ClassVar[bool] = False
    repeatable: ClassVar[bool] = False

    streams: int

    @contextmanager
    def prepare(self, trial: Trial) -> Iterator[Sampler]:
        yield lambda: self._sample(trial)

    def _sample(self, trial: Trial) -> Sample:
        request = client.send("idle", "SendStreamingMessage")
        with ExitStack() as sockets, servers.start(trial) as server:
            port = server.ports[0]
            _stream(port, 100)
            before = server.rss_mib()
            held: list[socket.socket] = []
            while missing := self.streams - len(held):
                batch = [
                    sockets.enter_context(client.begin(port, request))
                    for _ in range(min(missing, OPENED_AT_ONCE))
                ]
                held += map(_once_working, batch)
            time.sleep(1)
            after = server.rss_mib()
            if closed := sum(map(_is_closed, held)):
                raise BenchError(f"closed {closed:,} idle streams")
        return Sample((after - before) * 1024 / self.streams, rss_mib=after)


def _once_working(connection: socket.socket) -> socket.socket:
    received = b""
    while b"TASK_STATE_WORKING" not in received:
        if not (more := connection.recv(4096)):
            raise BenchError(f"an idle stream ended with {received[-300:]!r}")
        received += more
    return connection


def _is_closed(connection: socket.socket) -> bool:
    connection.setblocking(False)
    try:
        while connection.recv(4096):
            pass
    except BlockingIOError:
        return False
    return True
