"""Checks an agent with the Python SDK 1.x: python_client.py URL [BINDING]."""

import argparse
import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from typing import Any
from uuid import uuid4

import httpx
from a2a import types
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.helpers import new_data_part
from google.protobuf.json_format import MessageToDict

from checks import COMMON_CHECKS, Event
from harness import auth_headers, expect, run_checks


def decode(response: types.StreamResponse) -> Event:
    field = response.WhichOneof("payload")
    return Event(field.replace("_", "-"), MessageToDict(getattr(response, field)))


def request(part: types.Part, **fields) -> types.SendMessageRequest:
    message = types.Message(
        message_id=str(uuid4()), role=types.Role.ROLE_USER, parts=[part], **fields
    )
    return types.SendMessageRequest(message=message)


class SdkAgent:
    speaks_03 = False

    def __init__(
        self,
        http: httpx.AsyncClient,
        card: types.AgentCard,
        binding: str,
        open_channel: Callable[[str], Any] | None = None,
    ) -> None:
        def connect(*, streaming: bool) -> Client:
            config = ClientConfig(
                httpx_client=http,
                grpc_channel_factory=open_channel,
                streaming=streaming,
                supported_protocol_bindings=[binding],
            )
            return ClientFactory(config).create(card)

        self.card = card
        self.binding = binding
        self.blocking = connect(streaming=False)
        self.streaming = connect(streaming=True)

    async def send_part(self, part: types.Part, **fields) -> Event:
        replies = self.blocking.send_message(request(part, **fields))
        [reply] = [decode(reply) async for reply in replies]
        return reply

    async def send(self, text: str, **ids: str | None) -> Event:
        return await self.send_part(types.Part(text=text), **ids)

    async def stream(self, text: str) -> AsyncIterator[Event]:
        async for event in self.streaming.send_message(request(types.Part(text=text))):
            yield decode(event)

    async def subscribe(self, task_id: str) -> AsyncIterator[Event]:
        params = types.SubscribeToTaskRequest(id=task_id)
        async for event in self.streaming.subscribe(params):
            yield decode(event)

    async def get(self, task_id: str) -> Event:
        task = await self.blocking.get_task(types.GetTaskRequest(id=task_id))
        return Event("task", MessageToDict(task))

    async def cancel(self, task_id: str) -> Event:
        task = await self.blocking.cancel_task(types.CancelTaskRequest(id=task_id))
        return Event("task", MessageToDict(task))

    def error_name(self, error: Exception) -> str:
        return type(error).__name__


async def agent_card(agent: SdkAgent) -> None:
    card = agent.card
    offered = [
        (i.protocol_binding, i.protocol_version) for i in card.supported_interfaces
    ]
    assert (agent.binding, "1.0") in offered, offered
    assert card.name and card.skills and card.capabilities.streaming, card


async def list_tasks(agent: SdkAgent) -> None:
    first = await agent.send("first")
    await asyncio.sleep(0.01)  # The order goes by timestamps in milliseconds.
    second = await agent.send("second", context_id=first.context_id)

    params = types.ListTasksRequest(context_id=first.context_id, page_size=1)
    for expected in (second, first):
        page = await agent.blocking.list_tasks(params)
        expect([task.id for task in page.tasks], [expected.task_id])
        expect(page.total_size, 2)
        params.page_token = page.next_page_token
    expect(params.page_token, "")


async def typed_skill(agent: SdkAgent) -> None:
    # Protobuf holds every number as a double, so these may travel as 3.0 and 250.0.
    lines = [{"quantity": 3, "cents": 250}, {"quantity": 2, "cents": 1999}]
    task = await agent.send_part(
        new_data_part({"order": {"lines": lines}}), metadata={"skillId": "total"}
    )
    expect(task.state, "completed")
    [artifact] = task.body["artifacts"]
    expect([p["data"] for p in artifact["parts"] if "data" in p], [{"cents": 4748}])


async def main(url: str, binding: str) -> bool:
    # The timeouts stay at their defaults, as in a client that the SDK makes itself.
    headers = {"A2A-Version": "1.0", **auth_headers()}
    async with httpx.AsyncClient(headers=headers) as http:
        card = await A2ACardResolver(http, url).get_agent_card()
        return await run_checks(
            SdkAgent(http, card, binding),
            [agent_card, *COMMON_CHECKS, list_tasks, typed_skill],
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument(
        "binding", nargs="?", choices=["JSONRPC", "HTTP+JSON"], default="JSONRPC"
    )
    args = parser.parse_args()
    sys.exit(0 if asyncio.run(main(args.url, args.binding)) else 1)
