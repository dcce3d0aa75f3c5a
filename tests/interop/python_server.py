"""Serves the test agent with the Python SDK 1.x: JSON-RPC at /, REST at /rest."""

import argparse

from a2a import helpers
from a2a.server import routes
from a2a.server.agent_execution import RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, AgentInterface, Message, Part, Task
from starlette.applications import Starlette

from serving import CARD_FIELDS, ScriptedExecutor, serve


class Executor(ScriptedExecutor):
    def text_part(self, text: str) -> Part:
        return Part(text=text)

    def direct_message(self, text: str, context_id: str) -> Message:
        return helpers.new_text_message(text, context_id=context_id)

    def new_task(self, message: Message) -> Task:
        return helpers.new_task_from_user_message(message)

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        if dict(context.message.metadata).get("skillId") == "total":
            await self.total(context, event_queue)
        else:
            await super().execute(context, event_queue)

    async def total(self, context: RequestContext, event_queue: EventQueue) -> None:
        [data] = helpers.get_data_parts(context.message.parts)
        cents = sum(line["quantity"] * line["cents"] for line in data["order"]["lines"])
        await event_queue.enqueue_event(self.new_task(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        parts = [helpers.new_data_part({"cents": cents})]
        await task.add_artifact(parts, last_chunk=True)
        await task.complete()


def build_app(url: str, *, with_03: bool) -> Starlette:
    interfaces = [("/", "JSONRPC", "1.0"), ("/rest", "HTTP+JSON", "1.0")]
    if with_03:
        interfaces.append(("/", "JSONRPC", "0.3"))
    card = AgentCard(
        supported_interfaces=[
            AgentInterface(
                url=url + path, protocol_binding=binding, protocol_version=version
            )
            for path, binding, version in interfaces
        ],
        **CARD_FIELDS,
    )
    handler = DefaultRequestHandler(Executor(), InMemoryTaskStore(), card)
    return Starlette(
        routes=[
            *routes.create_agent_card_routes(card),
            *routes.create_jsonrpc_routes(handler, "/", enable_v0_3_compat=with_03),
            *routes.create_rest_routes(handler, path_prefix="/rest"),
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--with-03", action="store_true", help="also speak A2A 0.3")
    args = parser.parse_args()
    serve(lambda url: build_app(url, with_03=args.with_03))
