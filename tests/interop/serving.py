"""The test agent on the Python SDK, as far as its two generations agree."""

import asyncio
import socket
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from uuid import uuid4

import uvicorn
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.tasks import TaskUpdater
from a2a.types import AgentSkill, Message, Part, Task
from starlette.applications import Starlette

CHUNKS = ["one ", "two ", "three"]
SLOW_SECONDS = 7

CARD_FIELDS = {
    "name": "python-interop",
    "description": "Behaves by the text of the message.",
    "version": "1.0.0",
    "capabilities": {"streaming": True},
    "default_input_modes": ["text/plain"],
    "default_output_modes": ["text/plain"],
    "skills": [
        AgentSkill(id="echo", name="Echo", description="Echoes text.", tags=["echo"])
    ],
}


class ScriptedExecutor(AgentExecutor):
    """Picks a behaviour by the message's text. A subclass builds the SDK's types."""

    def __init__(self) -> None:
        self.texts_by_context: dict[str, list[str]] = defaultdict(list)
        self.hanging: dict[str, TaskUpdater] = {}

    @abstractmethod
    def text_part(self, text: str) -> Part: ...

    @abstractmethod
    def direct_message(self, text: str, context_id: str) -> Message: ...

    @abstractmethod
    def new_task(self, message: Message) -> Task: ...

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        text = context.get_user_input()
        self.texts_by_context[context.context_id].append(text)
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if context.current_task:
            await task.start_work()
            await self.finish(task, f"Weather in {text}")
        elif text == "direct":
            reply = self.direct_message("hello", context.context_id)
            await event_queue.enqueue_event(reply)
        else:
            await event_queue.enqueue_event(self.new_task(context.message))
            await self.start(task, text)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        # In the 0.3 SDK, only the running turn's own queue reaches its open streams.
        running = self.hanging.pop(context.task_id, None)
        task = running or TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.cancel()

    async def start(self, task: TaskUpdater, text: str) -> None:
        match text:
            case "stream":
                artifact_id = str(uuid4())
                for index, chunk in enumerate(CHUNKS):
                    parts = [self.text_part(chunk)]
                    await task.add_artifact(parts, artifact_id, append=index > 0)
                await self.finish(task, "".join(CHUNKS), artifact_id)
            case "ask":
                question = task.new_agent_message([self.text_part("Which city?")])
                await self.ask(task, question)
            case "recall":
                earlier = self.texts_by_context[task.context_id][:-1]
                await self.finish(task, "|".join(earlier))
            case "hang":
                self.hanging[task.task_id] = task
                status = task.new_agent_message([self.text_part("waiting")])
                await task.start_work(status)
                await asyncio.Event().wait()
            case "slow":
                await asyncio.sleep(SLOW_SECONDS)
                await self.finish(task, "finally")
            case "fail":
                await task.failed()
            case _:
                await self.finish(task, text)

    async def ask(self, task: TaskUpdater, question: Message) -> None:
        await task.requires_input(question)

    async def finish(
        self, task: TaskUpdater, text: str, artifact_id: str | None = None
    ) -> None:
        await task.add_artifact([self.text_part(text)], artifact_id, last_chunk=True)
        await task.complete()


def serve(build_app: Callable[[str], Starlette]) -> None:
    """Serves on a free loopback port and prints the base URL once it is listening."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(
            build_app(url), log_level="warning", timeout_graceful_shutdown=1
        )
        print(url, flush=True)
        uvicorn.Server(config).run(sockets=[listener])
