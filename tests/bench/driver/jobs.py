"""The jobs. To add one, add a row to `JOBS`."""

from dataclasses import replace
from typing import Any

from .client import TASK, rpc, send
from .footprint import ColdBuild, Crates
from .load import COMPLETED, Fill, Load, PileUp
from .model import FLOOR, OURS, Job
from .seed import OneContext
from .streams import IdleStreams, Stream

RUST = (OURS, "lf", "protocol")
RUST_AND_FLOOR = (*RUST, FLOOR)
DURABLE = (OURS, "protocol")

CONTEXT = "one-context-that-holds-every-task"


def prose(size: int) -> str:
    words = "pack my box with five dozen liquor jugs "
    return (words * (size // len(words) + 1))[:size]


def answer(task: Any) -> str:
    return "".join(part["text"] for part in task["artifacts"][0]["parts"])


def echo(text: str) -> Load:
    """A blocking send of `text`, which must need no escapes in JSON."""
    return Load(
        send(text),
        expect=(COMPLETED, '"artifacts"', f'"{text}"'),
        verify=lambda result: answer(result["task"]) == text,
    )


def streaming(chunks: int) -> dict[str, str]:
    return {"BENCH_STREAM_CHUNKS": str(chunks)}


TEXT = prose(100)
SEND = echo(TEXT)
GET = Load(
    rpc("GetTask", id=TASK),
    expect=SEND.expect,
    verify=lambda task: answer(task) == TEXT,
    fill=Fill(send(TEXT), 1_000),
)
LIST = Load(
    rpc("ListTasks", contextId=CONTEXT, pageSize=50),
    expect=(COMPLETED, CONTEXT, '"nextPageToken"'),
    verify=lambda page: len(page["tasks"]) == 50 and page["totalSize"] >= 100_000,
    connections=1,
    fill=OneContext(send(TEXT, contextId=CONTEXT), 100_000),
)

# fmt: off
JOBS = (
    Job("send", "Send 100 B, memory",
        SEND, (*RUST, "js", "python", FLOOR)),
    Job("send-unpinned", "Send 100 B, memory, unpinned",
        SEND, RUST_AND_FLOOR, pinned=False),
    Job("send-sqlite", "Send 100 B, SQLite",
        SEND, (*DURABLE, "js"), "sqlite"),
    Job("send-sqlite-1", "Send 100 B, SQLite, one connection",
        replace(SEND, connections=1), (*DURABLE, "js"), "sqlite"),
    Job("send-postgres", "Send 100 B, PostgreSQL, unpinned",
        SEND, DURABLE, "postgres", pinned=False),
    Job("send-postgres-2", "Send 100 B, PostgreSQL, two replicas, unpinned",
        SEND, DURABLE, "postgres", pinned=False, replicas=2),
    Job("send-64k", "Send 64 KiB, memory",
        echo(prose(64 * 1024)), RUST_AND_FLOOR, env={"BENCH_TASK_CAPACITY": "1000"}),
    Job("stream", "Stream 10,000 chunks, memory",
        Stream(10_000), RUST_AND_FLOOR, env=streaming(10_000)),
    Job("stream-sqlite", "Stream 10,000 chunks, SQLite",
        Stream(10_000), DURABLE, "sqlite", env=streaming(10_000)),
    Job("stream-100k", "Stream 100,000 chunks, memory",
        Stream(100_000), (OURS,)),
    Job("stream-1m", "Stream 1,000,000 chunks, memory",
        Stream(1_000_000), (OURS,)),
    Job("get", "GetTask, memory",
        GET, RUST_AND_FLOOR),
    Job("get-sqlite", "GetTask, SQLite",
        GET, DURABLE, "sqlite"),
    Job("list", "ListTasks, 50 of 100,000, memory, one connection",
        LIST, RUST, env={"BENCH_TASK_CAPACITY": "200000"}),
    Job("list-sqlite", "ListTasks, 50 of 100,000, SQLite, one connection",
        LIST, DURABLE, "sqlite"),
    Job("idle", "Memory with 10,000 idle streams",
        IdleStreams(10_000), RUST_AND_FLOOR, env={"BENCH_OPEN_STREAMS": "10100"}),
    # a2a-protocol-server is left out: by default it forgets all but 10,000 tasks.
    Job("pile", "Memory at 200,000 tasks, default store",
        PileUp(Fill(send(TEXT), 200_000)), (OURS, "lf"), "default"),
    Job("pile-1m", "Memory at 1,000,000 tasks, default store",
        PileUp(Fill(send(TEXT), 1_000_000)), (OURS,), "default"),
    Job("crates", "Crates, without a database",
        Crates(), RUST_AND_FLOOR),
    Job("crates-sqlite", "Crates, with SQLite",
        Crates("sqlite"), DURABLE),
    Job("build", "Cold release build, without a database",
        ColdBuild(), RUST_AND_FLOOR, by_default=False),
    Job("build-sqlite", "Cold release build, with SQLite",
        ColdBuild("sqlite"), DURABLE, by_default=False),
)
# fmt: on
