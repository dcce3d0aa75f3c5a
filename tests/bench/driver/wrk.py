"""Runs wrk with load.lua, and refuses a run in which any reply was wrong."""

import re
import secrets
import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from tempfile import NamedTemporaryFile

from .client import Request
from .model import BenchError
from .system import HOST, taskset

SCRIPT = Path(__file__).with_name("load.lua")


@dataclass(frozen=True)
class Report:
    requests: int
    per_second: float
    p99_ms: float
    busy: float
    """The share of a core that wrk itself used."""


@dataclass(frozen=True)
class Wrk:
    """Load for one server, with the connections divided among its replicas."""

    requests: Sequence[Request]
    expect: Sequence[str]
    connections: int
    ports: Sequence[int]
    cores: Sequence[int]

    def run(self, seconds: int, limit: int = 0) -> Report:
        """Stop after `seconds`, or sooner once `limit` replies have come."""
        share = -(-limit // len(self.ports))
        with ExitStack() as stack:
            processes = [
                stack.enter_context(self._start(port, seconds, share))
                for port in self.ports
            ]
            parts = [_report(_output(process)) for process in processes]
        return Report(
            requests=sum(part.requests for part in parts),
            per_second=sum(part.per_second for part in parts),
            p99_ms=max(part.p99_ms for part in parts),
            busy=sum(part.busy for part in parts),
        )

    @contextmanager
    def _start(self, port: int, seconds: int, limit: int) -> Iterator[Popen[str]]:
        with NamedTemporaryFile(suffix=".lua") as plan:
            plan.write(self._plan(port, limit))
            plan.flush()
            command = [
                *taskset(self.cores),
                "wrk",
                "--threads=1",
                f"--connections={max(1, self.connections // len(self.ports))}",
                f"--duration={seconds}s",
                "--timeout=30s",
                f"--script={SCRIPT}",
                f"http://{HOST}:{port}",
                plan.name,
            ]
            with Popen(command, stdout=PIPE, stderr=STDOUT, errors="replace") as wrk:
                try:
                    yield wrk
                finally:
                    wrk.kill()

    def _plan(self, port: int, limit: int) -> bytes:
        requests = b",".join(_table(request.pieces(port)) for request in self.requests)
        expect = _table(text.encode() for text in self.expect)
        values = (requests, expect, limit, secrets.randbits(52))
        return b"return {requests = {%b}, expect = %b, limit = %d, seed = %d}" % values


def _table(strings: Iterable[bytes]) -> bytes:
    """A Lua list of strings."""
    escaped = (
        re.sub(rb'[\0-\x1f"\\]', lambda match: b"\\%03d" % match[0][0], string)
        for string in strings
    )
    return b"{%b}" % b",".join(b'"%b"' % string for string in escaped)


def _output(process: Popen[str]) -> str:
    lines = []
    for line in process.stdout or ():
        lines.append(line)
        if line == "limit\n":
            process.send_signal(signal.SIGINT)
    return "".join(lines)


def _report(output: str) -> Report:
    line = re.search(r"^result (.*)", output, re.MULTILINE)
    if not line:
        raise BenchError(f"wrk gave no result:\n{output}")
    *numbers, first_wrong = line[1].split(" ", 6)
    requests, micros, p99_micros, cpu_seconds, broken, wrong = map(float, numbers)
    if wrong:
        raise BenchError(f"{wrong:.0f} of {requests:.0f} replies wrong: {first_wrong}")
    if broken or not requests:
        raise BenchError(f"{broken:.0f} socket errors, {requests:.0f} replies")
    seconds = micros / 1e6
    return Report(
        int(requests), requests / seconds, p99_micros / 1e3, cpu_seconds / seconds
    )
