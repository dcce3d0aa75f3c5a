"""Serves the test agent with the Python SDK 0.3: JSON-RPC at /."""

from a2a import utils
from a2a.server.apps import A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Message, Part, Task, TextPart
from starlette.applications import Starlette

from serving import CARD_FIELDS, ScriptedExecutor, serve


class Executor(ScriptedExecutor):
    def text_part(self, text: str) -> Part:
        return Part(root=TextPart(text=text))

    def direct_message(self, text: str, context_id: str) -> Message:
        return utils.new_agent_text_message(text, context_id)

    def new_task(self, message: Message) -> Task:
        return utils.new_task(message)

    async def ask(self, task: TaskUpdater, question: Message) -> None:
        await task.requires_input(question, final=True)


def build_app(url: str) -> Starlette:
    card = AgentCard(url=f"{url}/", **CARD_FIELDS)
    handler = DefaultRequestHandler(Executor(), InMemoryTaskStore())
    return A2AStarletteApplication(card, handler).build()


if __name__ == "__main__":
    serve(build_app)
