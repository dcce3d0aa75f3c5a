"""The echo agent on a2a-sdk, the official Python SDK, in memory."""

import asyncio
import os
import re

import uvicorn
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import (
    AgentCapabilities,
    AgentCard,
    AgentInterface,
    Artifact,
    Part,
    Task,
    TaskState,
    TaskStatus,
)
from starlette.applications import Starlette


class Echo(AgentExecutor):
    """Echoes a message, or obeys `stream N` and `idle`."""

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        text = context.get_user_input()
        task = Task(
            id=context.task_id,
            context_id=context.context_id,
            status=TaskStatus(state=TaskState.TASK_STATE_WORKING),
            history=[context.message] if context.message else [],
        )
        if text == "idle":
            await event_queue.enqueue_event(task)
            await asyncio.Event().wait()
        elif match := re.fullmatch(r"stream (\d+)", text):
            await event_queue.enqueue_event(task)
            updater = TaskUpdater(event_queue, task.id, task.context_id)
            count = int(match[1])
            for index in range(count):
                await updater.add_artifact(
                    [Part(text=f"{index} ")],
                    artifact_id="answer",
                    append=index > 0,
                    last_chunk=index + 1 == count,
                )
            await updater.complete()
        else:
            # One event with the finished task is this SDK's cheapest answer.
            task.status.state = TaskState.TASK_STATE_COMPLETED
            task.artifacts.append(
                Artifact(artifact_id="answer", parts=[Part(text=text)])
            )
            await event_queue.enqueue_event(task)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise NotImplementedError("the benchmark cancels nothing")


def main() -> None:
    addr = os.environ.get("A2A_ADDR", "127.0.0.1:8080")
    interface = AgentInterface(
        url=f"http://{addr}/invoke", protocol_binding="JSONRPC", protocol_version="1.0"
    )
    card = AgentCard(
        name="echo",
        description="Repeats what it hears",
        version="1.0.0",
        supported_interfaces=[interface],
        capabilities=AgentCapabilities(streaming=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
    )
    handler = DefaultRequestHandler(Echo(), InMemoryTaskStore(), card)
    routes = create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/invoke")
    host, port = addr.split(":")
    uvicorn.run(
        Starlette(routes=routes), host=host, port=int(port), log_level="warning"
    )


if __name__ == "__main__":
    main()
