"""Small dealings with Linux: tools, ports, cores and /proc."""

import os
import shlex
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .model import ROOT, BenchError

HOST = "127.0.0.1"


def say(text: str) -> None:
    """Report progress, keeping standard output for the table."""
    print(text, file=sys.stderr, flush=True)


def run(*command: str | Path, cwd: Path = ROOT, user: str | None = None) -> str:
    """Run a tool to its end and return what it printed."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, cwd=cwd, user=user, capture_output=True, text=True, check=False
        )
    except OSError as error:
        raise BenchError(f"cannot run {words[0]}: {error}") from error
    if done.returncode:
        raise BenchError(f"`{shlex.join(words)}` failed:\n{done.stderr[-4000:]}")
    return done.stdout


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def taskset(cores: Sequence[int]) -> list[str]:
    """The prefix that confines a command to some cores."""
    return ["taskset", "--cpu-list", ",".join(map(str, cores))]


@contextmanager
def confined(cores: Sequence[int]) -> Iterator[None]:
    """Confine the driver itself, for as long as it is the client."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def kill(pid: int) -> None:
    """End a child at once, and leave it for its `Popen` to reap."""
    os.kill(pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)


def cpu_seconds(pid: int) -> float:
    """User and system time of all of a process's threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def rss_mib(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def peak_rss_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 2**10
