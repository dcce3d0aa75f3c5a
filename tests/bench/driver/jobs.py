"""The jobs. To add one, add a row to `MAIN`, `MORE` or `EXTRA`."""

import json
from dataclasses import replace
from typing import Any

from .client import HEADERS, TASK, UUID, Request, rpc, send
from .flows import Steps
from .footprint import ColdBuild, Crates, ManySkills
from .grpc import GrpcSend
from .load import COMPLETED, Fill, Load, PileUp, TailLatency
from .model import DBOS, FLOOR, OURS, RESTATE, RIG, Job
from .restart import Restart
from .seed import OneContext
from .sleepers import Sleepers, WakeUp
from .streams import IdleStreams, Stream
from .tokens import DiskPerToken, Paced
from .turns import ModelTurns

RUST = (OURS, "lf", "protocol")
RUST_AND_FLOOR = (*RUST, FLOOR)
DURABLE = (OURS, "protocol")
ENGINES = (OURS, DBOS, RESTATE)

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
MESSAGE = {"messageId": UUID, "role": "ROLE_USER", "parts": [{"text": TEXT}]}
OLD_MESSAGE = MESSAGE | {"role": "user", "parts": [{"kind": "text", "text": TEXT}]}
TYPED = replace(
    SEND,
    request=send(
        "", parts=[{"data": {"text": TEXT, "times": 1}}], metadata={"skillId": "repeat"}
    ),
)
REST = replace(
    SEND, request=Request(json.dumps({"message": MESSAGE}), path="/invoke/message:send")
)
OLD = Load(
    rpc("message/send", message=OLD_MESSAGE),
    expect=('"completed"', *SEND.expect[1:]),
    verify=lambda task: answer(task) == TEXT,
)
SIGNED_IN = replace(
    SEND, request=replace(SEND.request, headers=HEADERS | {"Authorization": "Bearer t"})
)
IN_OWN_CONTEXT = replace(SEND, request=send(TEXT, contextId=UUID))
MILLION = Fill(send(TEXT), 1_000_000)
REMIND = rpc(
    "SendMessage",
    message=MESSAGE | {"metadata": {"skillId": "remind"}},
    configuration={"returnImmediately": True},
)


def waiting(dialogues: int) -> Restart:
    ask = send(TEXT, metadata={"skillId": "confirm"})
    return Restart(Fill(ask, dialogues, "TASK_STATE_INPUT_REQUIRED"))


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
MAIN = (
    Job("tokens", "300 streams of 200 tokens, 20 ms apart, default store",
        Paced(300, 200), RUST, "default"),
    Job("tokens-memory", "The same streams, memory",
        Paced(300, 200), RUST_AND_FLOOR),
    Job("tokens-disk", "The same streams, on disk once closed; a token is 4 bytes",
        DiskPerToken(300, 200), (OURS,), "sqlite"),
    Job("stream", "One stream that yields between chunks, which we join, memory",
        Stream(10_000), RUST_AND_FLOOR, env=streaming(10_000)),
    Job("send-default", "Send 100 B, default store",
        SEND, RUST, "default"),
    Job("send-context", "Send 100 B with a random `contextId`, default store",
        IN_OWN_CONTEXT, RUST, "default"),
    Job("send", "Send 100 B, memory",
        SEND, RUST_AND_FLOOR),
    Job("steps", "Flows of ten steps, SQLite",
        Steps(), ENGINES, "sqlite", pinned=False),
    Job("steps-postgres", "Flows of ten steps, PostgreSQL",
        Steps(), ENGINES, "postgres", pinned=False),
    Job("turn", "Model turn of three tool calls and 100 tokens, default store",
        ModelTurns(), (OURS, RIG), "default"),
    Job("p99-postgres", "p99 of a send, PostgreSQL",
        TailLatency(SEND), DURABLE, "postgres", pinned=False),
    Job("p99-new-postgres", "p99 of a send, new PostgreSQL that has yet to create its WAL",
        TailLatency(SEND), DURABLE, "new-postgres", pinned=False),
)

MORE = (
    Job("send-sdks", "Send 100 B beside the JavaScript and Python SDKs, memory",
        SEND, (OURS, "js", "python")),
    Job("send-grpc", "Send 100 B over gRPC, memory",
        GrpcSend(TEXT), (OURS,), env={"BENCH_GRPC": "1"}),
    Job("send-sqlite", "Send 100 B, SQLite",
        SEND, (*DURABLE, "js"), "sqlite"),
    Job("send-sqlite-1", "Send 100 B, SQLite, one connection",
        replace(SEND, connections=1), (*DURABLE, "js"), "sqlite"),
    Job("send-postgres-2", "Send 100 B, PostgreSQL, two replicas, unpinned",
        SEND, DURABLE, "postgres", pinned=False, replicas=2),
    Job("send-64k", "Send 64 KiB, memory",
        echo(prose(64 * 1024)), RUST_AND_FLOOR, env={"BENCH_TASK_CAPACITY": "1000"}),
    Job("get", "GetTask, memory",
        GET, RUST_AND_FLOOR),
    Job("idle", "Memory with 10,000 idle streams",
        IdleStreams(10_000), RUST_AND_FLOOR, env={"BENCH_OPEN_STREAMS": "10100"}),
    # a2a-protocol-server is left out: by default it forgets all but 10,000 tasks.
    Job("pile", "Memory at 200,000 tasks, default store",
        PileUp(Fill(send(TEXT), 200_000)), (OURS, "lf"), "default"),
    Job("start-sleeping", "Start-up, SQLite with 1,000,000 sleeping flows",
        Restart(Sleepers(REMIND, 1_000_000)), (OURS,), "sqlite"),
    Job("wake", "100,000 of 1,000,000 sleeping flows fall due, SQLite",
        WakeUp(Sleepers(REMIND, 1_000_000, due=100_000), send(TEXT)), (OURS,), "sqlite"),
    Job("crates", "Crates, without a database",
        Crates(), RUST_AND_FLOOR),
    Job("crates-sqlite", "Crates, with SQLite",
        Crates("sqlite"), DURABLE),
)

EXTRA = (
    Job("send-typed", "Send 100 B to a typed skill, memory",
        TYPED, (OURS,)),
    Job("send-rest", "Send 100 B over REST, memory",
        REST, (OURS,)),
    Job("send-0.3", "Send 100 B in A2A 0.3, memory",
        OLD, (OURS,)),
    Job("send-bearer", "Send 100 B signed in, memory",
        SIGNED_IN, (OURS,), env={"A2A_BEARER_TOKEN": "t"}),
    Job("send-unpinned", "Send 100 B, memory, unpinned",
        SEND, RUST_AND_FLOOR, pinned=False),
    Job("send-sqlite-1m", "Send 100 B, SQLite with 1,000,000 tasks",
        replace(SEND, fill=MILLION), (OURS,), "sqlite"),
    Job("get-sqlite", "GetTask, SQLite",
        GET, DURABLE, "sqlite"),
    Job("list", "ListTasks, 50 of 100,000, memory, one connection",
        LIST, RUST, env={"BENCH_TASK_CAPACITY": "200000"}),
    Job("list-sqlite", "ListTasks, 50 of 100,000, SQLite, one connection",
        LIST, DURABLE, "sqlite"),
    Job("pile-1m", "Memory at 1,000,000 tasks, default store",
        PileUp(MILLION), (OURS,), "default"),
    Job("start-100k", "Start-up, SQLite with 100,000 tasks",
        Restart(Fill(send(TEXT), 100_000)), (OURS,), "sqlite"),
    Job("start-1m", "Start-up, SQLite with 1,000,000 tasks",
        Restart(MILLION), (OURS,), "sqlite"),
    Job("start-waiting-1k", "Start-up, PostgreSQL with 1,000 waiting dialogues",
        waiting(1_000), (OURS,), "postgres", pinned=False),
    Job("start-waiting", "Start-up, PostgreSQL with 100,000 waiting dialogues",
        waiting(100_000), (OURS,), "postgres", pinned=False),
    Job("build", "Cold release build, without a database",
        ColdBuild(), RUST_AND_FLOOR),
    Job("build-sqlite", "Cold release build, with SQLite",
        ColdBuild("sqlite"), DURABLE),
    *(Job(f"skills-{count}", f"Debug build of an agent, typed skills: {count}",
          ManySkills(count), (OURS,)) for count in (1, 100, 400)),
)
# fmt: on

GROUPS = {"main": MAIN, "more": MORE, "extra": EXTRA}
JOBS = (*MAIN, *MORE, *EXTRA)
