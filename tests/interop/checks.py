"""What a client of either protocol generation must be able to do with the agent."""

from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass
from typing import Any, Protocol
from uuid import uuid4

from harness import expect

Json = dict[str, Any]

WHOLE_ANSWER = "one two three"


def text_of(holder: Json) -> str:
    return "".join(part.get("text", "") for part in holder.get("parts", []))


@dataclass
class Event:
    """A task, message or update that an SDK decoded, as JSON of either generation."""

    kind: str  # "task", "message", "status-update" or "artifact-update"
    body: Json

    @property
    def task_id(self) -> str:
        return self.body["id" if self.kind == "task" else "taskId"]

    @property
    def context_id(self) -> str:
        return self.body["contextId"]

    @property
    def state(self) -> str:
        """The state in its 0.3 spelling; empty for an event without a status."""
        state = self.body.get("status", {}).get("state", "")
        return state.removeprefix("TASK_STATE_").lower().replace("_", "-")

    @property
    def status_text(self) -> str:
        return text_of(self.body.get("status", {}).get("message", {}))

    @property
    def answers(self) -> list[str]:
        return [text_of(artifact) for artifact in self.body.get("artifacts", [])]


class Agent(Protocol):
    """The agent under test, as one SDK reaches it."""

    speaks_03: bool

    async def send(
        self, text: str, *, context_id: str | None = None, task_id: str | None = None
    ) -> Event: ...

    def stream(self, text: str) -> AsyncIterator[Event]: ...

    def subscribe(self, task_id: str) -> AsyncIterator[Event]: ...

    async def get(self, task_id: str) -> Event: ...

    async def cancel(self, task_id: str) -> Event: ...

    def error_name(self, error: Exception) -> str:
        """The name of the protocol error that the SDK recognised."""


async def collect(events: AsyncIterator[Event]) -> list[Event]:
    return [event async for event in events]


def expect_answer(task: Event, answer: str) -> None:
    expect((task.kind, task.state, task.answers), ("task", "completed", [answer]))


async def expect_error(agent: Agent, call: Awaitable[object], name: str) -> None:
    try:
        result = await call
    except Exception as error:
        if agent.error_name(error) != name:
            raise
    else:
        raise AssertionError(f"expected {name}, got {result!r}")


async def blocking_send(agent: Agent) -> None:
    text = "Grüße, 世界 🌍\nsecond line"
    expect_answer(await agent.send(text), text)


async def streamed_answer(agent: Agent) -> None:
    events = await collect(agent.stream("stream"))
    expect(events[0].kind, "task")
    expect(events[-1].state, "completed")

    updates = [event.body for event in events if event.kind == "artifact-update"]
    expect(len({update["artifact"]["artifactId"] for update in updates}), 1)
    *chunks, close = updates
    expect("".join(text_of(chunk["artifact"]) for chunk in chunks), WHOLE_ANSWER)
    expect(text_of(close["artifact"]), "" if agent.speaks_03 else WHOLE_ANSWER)
    expect(
        [(u.get("append", False), u.get("lastChunk", False)) for u in updates],
        [(False, False), *[(True, False)] * (len(chunks) - 1), (agent.speaks_03, True)],
    )
    expect_answer(await agent.get(events[0].task_id), WHOLE_ANSWER)


async def conversation(agent: Agent) -> None:
    context_id = (await agent.send("alpha")).context_id
    await agent.send("beta", context_id=context_id)
    recalled = await agent.send("recall", context_id=context_id)
    expect_answer(recalled, "alpha|beta")
    expect(recalled.context_id, context_id)


async def question(agent: Agent) -> None:
    blocking = await agent.send("ask")
    streamed = (await collect(agent.stream("ask")))[-1]
    for asked in (blocking, streamed):
        expect((asked.state, asked.status_text), ("input-required", "Which city?"))
        done = await agent.send(
            "Oslo", context_id=asked.context_id, task_id=asked.task_id
        )
        expect_answer(done, "Weather in Oslo")
        expect(done.task_id, asked.task_id)


async def direct_message(agent: Agent) -> None:
    reply = await agent.send("direct")
    expect((reply.kind, text_of(reply.body)), ("message", "hello"))


async def direct_message_streamed(agent: Agent) -> None:
    last = (await collect(agent.stream("direct")))[-1]
    expect((last.state, last.status_text), ("completed", "hello"))


async def failure(agent: Agent) -> None:
    expect((await agent.send("fail")).state, "failed")


async def get_task(agent: Agent) -> None:
    task = await agent.get((await agent.send("keep this")).task_id)
    expect_answer(task, "keep this")
    expect(text_of(task.body["history"][0]), "keep this")


async def subscribe_and_cancel(agent: Agent) -> None:
    sent = agent.stream("hang")
    event = await anext(sent)
    while event.status_text != "waiting":
        event = await anext(sent)

    subscription = agent.subscribe(event.task_id)
    snapshot = await anext(subscription)
    expect((snapshot.kind, snapshot.state), ("task", "working"))

    expect((await agent.cancel(event.task_id)).state, "canceled")
    for stream in (sent, subscription):
        expect((await collect(stream))[-1].state, "canceled")
    expect((await agent.get(event.task_id)).state, "canceled")


async def typed_errors(agent: Agent) -> None:
    missing = str(uuid4())
    await expect_error(agent, agent.get(missing), "TaskNotFoundError")
    await expect_error(agent, agent.cancel(missing), "TaskNotFoundError")
    await expect_error(agent, agent.send("hi", task_id=missing), "TaskNotFoundError")
    done = await agent.send("done")
    await expect_error(agent, agent.cancel(done.task_id), "TaskNotCancelableError")


async def typed_stream_error(agent: Agent) -> None:
    subscription = collect(agent.subscribe(str(uuid4())))
    await expect_error(agent, subscription, "TaskNotFoundError")


# The agent is silent for longer than httpx waits by default, so the next two pass
# only if the server keeps the connection busy.
async def slow_blocking(agent: Agent) -> None:
    expect_answer(await agent.send("slow"), "finally")


async def slow_streamed(agent: Agent) -> None:
    events = await collect(agent.stream("slow"))
    expect(events[-1].state, "completed")
    updates = [event.body for event in events if event.kind == "artifact-update"]
    expect(text_of(updates[-1]["artifact"]), "finally")


COMMON_CHECKS = [
    blocking_send,
    streamed_answer,
    conversation,
    question,
    direct_message,
    direct_message_streamed,
    failure,
    get_task,
    subscribe_and_cancel,
    typed_errors,
    typed_stream_error,
    slow_blocking,
    slow_streamed,
]
